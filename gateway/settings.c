#include "gateway/settings.h"

#include "common/base/parse.h"
#include "common/format/snapshot-name.h"
#include "common/ini/words.h"

#define EVERYONE "*"

static int read_listen(const struct key *key UNUSED, const char *text, void *field, struct error *error)
{
	uint64_t port = DEFAULT_PORT;

	if (!*text || (parse_u64(text, &port) >= 0 && port <= UINT16_MAX))
		*(struct address *)field = (struct address){.port = port};
	else if (!text[strspn(text, "0123456789")] || address_parse(text, field) < 0)
		return error_set(error, -EINVAL, "expected PORT, ADDRESS:PORT or [IPV6]:PORT");
	return 0;
}

static bool has_name(const struct client_names *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcasecmp(list->names[i], name) == 0)
			return true;
	return false;
}

static bool is_dns_name(const char *name)
{
	return !name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_")];
}

static int read_name(const struct key *key UNUSED, const char *text, void *field, struct error *error)
{
	struct client_names *list = field;
	struct words words;
	const char *name = words.text;

	if (!*text)
		return 0;
	if (words_split(text, &words, error) < 0)
		return -EINVAL;
	if (words.count > 1 || (!strchr("\"'", *text) && strpbrk(name, ",;")))
		return error_set(error, -EINVAL,
				 "expected one name: repeat the key for more, and quote one that has a blank "
				 "or a comma");
	/* X509_check_host() takes a leading dot for all of a domain. */
	if (!*name || *name == '.' || (strpbrk(name, "*=\n") && !streq(name, EVERYONE)))
		return error_set(error, -EINVAL, "expected a whole common name or DNS name, such as alice");
	if (list->count == CLIENT_NAMES_MAX || strlen(name) >= CLIENT_NAME_SIZE)
		return error_set(error, -EINVAL, "expected at most %d names of at most %d bytes",
				 CLIENT_NAMES_MAX, CLIENT_NAME_SIZE - 1);
	memcpy(list->names[list->count++], name, strlen(name) + 1);
	return 0;
}

#define AT(member) .offset = offsetof(struct settings, member)
#define GUARD(member) AT(member), .given = offsetof(struct settings, given.member), .guard = true

static const struct key keys[] = {
	{"Listen", "", read_listen, GUARD(listen)},
	{"Socket", DEFAULT_SOCKET, read_path, AT(socket), .max = SOCKET_PATH_MAX},
	{"Certificate", SETTINGS_FOLDER "/gateway.crt", read_path, AT(certificate), .max = PATH_MAX - 1},
	{"Key", "", read_path, AT(key), .max = PATH_MAX - 1},
	{"ClientCA", SETTINGS_FOLDER "/ca.crt", read_path, GUARD(client_ca), .max = PATH_MAX - 1},
	{"CRL", "", read_path, AT(crl), .guard = true, .max = PATH_MAX - 1},
	{"AllowClient", "", read_name, GUARD(allowed), .list = true, .verbatim = true},
	{"MetricsClient", "", read_name, AT(metrics_only), .guard = true, .list = true, .verbatim = true},
	{"RequestTimeout", "10s", read_duration, AT(deadlines.request), .min = NSEC_PER_MSEC, .max = DAY},
	{"AnswerTimeout", "10min", read_duration, AT(deadlines.answer), .min = NSEC_PER_MSEC, .max = DAY},
	{0},
};

static int check_names(const struct settings *settings, struct error *error)
{
	const struct client_names *metrics_only = &settings->metrics_only;

	if (settings->allows_all && settings->allowed.count > 1)
		return error_set(error, -EINVAL,
				 "AllowClient=* serves every client: remove it, or the names");
	if (has_name(metrics_only, EVERYONE))
		return error_set(error, -EINVAL, "MetricsClient=*: expected a client's name");
	/* Here a name that matches nobody leaves its client with everything. */
	for (size_t i = 0; settings->allows_all && i < metrics_only->count; i++)
		if (!is_dns_name(metrics_only->names[i]))
			return error_set(error, -EINVAL,
					 "MetricsClient=%s: with AllowClient=*, expected only letters, "
					 "digits and . - _",
					 metrics_only->names[i]);
	return 0;
}

/* A file that was cut short or half written must not open the gateway. */
static int check_guards_stay(const struct settings *old, const struct settings *now, struct error *error)
{
	const char *gone = NULL;

	if (old->given.listen && !now->given.listen && *old->listen.host)
		gone = "Listen";
	if (!now->given.client_ca && !streq(old->client_ca, now->client_ca))
		gone = "ClientCA";
	for (size_t i = 0; i < old->metrics_only.count; i++) {
		const char *name = old->metrics_only.names[i];

		if (!has_name(&now->metrics_only, name) &&
		    (now->allows_all || (has_name(&old->allowed, name) && has_name(&now->allowed, name))))
			gone = "MetricsClient";
	}
	if (now->allows_all && !now->given.allowed && !old->allows_all && old->given.allowed)
		gone = "AllowClient";
	return gone ? error_set(error, -EINVAL,
				"%s= is gone, which could admit more clients; that takes a restart", gone)
		    : 0;
}

int settings_load(const struct config_origin *origin, const struct settings *old, struct settings *settings,
		  struct error *error)
{
	static const struct ini_schema schema = {.default_path = SETTINGS_DEFAULT_PATH,
						 .section = "Gateway",
						 .keys = keys,
						 .guards_access = true};
	const char *credentials = getenv("CREDENTIALS_DIRECTORY");
	struct settings loaded = {0};

	keys_set_defaults(keys, &loaded);

	int r = ini_load(&schema, origin, old && old->given.file, &loaded, error);

	if (r < 0)
		return r;
	loaded.given.file = r > 0;
	loaded.allows_all =
		has_name(&loaded.allowed, EVERYONE) || !(loaded.allowed.count + loaded.metrics_only.count);
	if (!*loaded.key)
		snprintf(loaded.key, sizeof(loaded.key), "%s/gateway.key",
			 credentials ? credentials : SETTINGS_FOLDER);
	if ((r = check_names(&loaded, error)) < 0 ||
	    (old && (r = check_guards_stay(old, &loaded, error)) < 0))
		return r;
	*settings = loaded;
	return 0;
}
