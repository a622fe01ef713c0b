#include "daemon/gateway/settings.h"

#include <fcntl.h>
#include <ini.h>
#include <sys/un.h>

#include "common/io.h"
#include "common/parse.h"
#include "common/snapshot-name.h"

#define BLANKS " \t"
#define FILE_MAX MIB
#define DEADLINE_MAX (NSEC_PER_SEC * 24 * 3600)

/* Each returns NULL, or what it expected in place of value. */
static const char *set_path(void *field, const char *value)
{
	return snprintf(field, PATH_MAX, "%s", value) < PATH_MAX ? NULL : "a shorter path";
}

static const char *set_socket(void *field, const char *value)
{
	return strlen(value) < sizeof((struct sockaddr_un){0}.sun_path) ? set_path(field, value)
									: "a path of at most 107 bytes";
}

static const char *set_listen(void *field, const char *value)
{
	uint64_t port;

	if (parse_u64(value, &port) < 0 || port > UINT16_MAX)
		return address_parse(value, field) < 0 ? "PORT, ADDRESS:PORT or [IPV6]:PORT" : NULL;
	*(struct address *)field = (struct address){.port = port};
	return NULL;
}

static const char *set_deadline(void *field, const char *value)
{
	uint64_t *deadline = field;

	return parse_duration(value, deadline) < 0 || !*deadline || *deadline > DEADLINE_MAX
		       ? "a time above 0 and up to 24h, such as 10s"
		       : NULL;
}

static const char *add_name(void *field, const char *value)
{
	struct client_names *list = field;

	if (list->count == CLIENT_NAMES_MAX || strlen(value) >= CLIENT_NAME_SIZE)
		return "at most 64 names of at most 255 bytes";
	snprintf(list->names[list->count++], CLIENT_NAME_SIZE, "%s", value);
	return NULL;
}

#define FIELD(member) offsetof(struct settings, member), sizeof(((struct settings *)NULL)->member)

static const struct key {
	const char *name;
	const char *(*set)(void *field, const char *value);
	size_t offset, size;
} keys[] = {
	{"Listen", set_listen, FIELD(listen)},
	{"Socket", set_socket, FIELD(socket)},
	{"Certificate", set_path, FIELD(certificate)},
	{"Key", set_path, FIELD(key)},
	{"ClientCA", set_path, FIELD(client_ca)},
	{"CRL", set_path, FIELD(crl)},
	{"AllowClient", add_name, FIELD(allowed)},
	{"MetricsClient", add_name, FIELD(metrics_only)},
	{"RequestTimeout", set_deadline, FIELD(deadlines.request)},
	{"AnswerTimeout", set_deadline, FIELD(deadlines.answer)},
};

struct loader {
	struct settings settings, defaults;
	const char *rest; /* of the file */
	int line, failed_line;
	struct error *error;
};

static void set_defaults(struct settings *settings)
{
	const char *credentials = getenv("CREDENTIALS_DIRECTORY");

	*settings = (struct settings){
		.listen.port = DEFAULT_PORT,
		.socket = DEFAULT_SOCKET,
		.certificate = SETTINGS_FOLDER "/gateway.crt",
		.client_ca = SETTINGS_FOLDER "/ca.crt",
		.deadlines = {.request = 10 * NSEC_PER_SEC, .answer = 600 * NSEC_PER_SEC},
	};
	snprintf(settings->key, sizeof(settings->key), "%s/gateway.key",
		 credentials ? credentials : SETTINGS_FOLDER);
}

static int set_key(struct loader *loader, const char *name, const char *value)
{
	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
		char *field = (char *)&loader->settings + key->offset;
		const char *expected;

		if (strcasecmp(name, key->name) != 0)
			continue;
		if (!*value)
			memcpy(field, (char *)&loader->defaults + key->offset, key->size);
		else if ((expected = key->set(field, value)))
			return error_set(loader->error, -EINVAL, "%s: expected %s, not \"%.64s\"", key->name,
					 expected, value);
		return 0;
	}
	return error_set(loader->error, -EINVAL, "%.64s: unknown key", name);
}

/* inih would split a long line, and take an indented one for a continuation. */
static char *next_line(char *out, int size, void *context)
{
	struct loader *loader = context;
	const char *line = loader->rest + strspn(loader->rest, BLANKS);
	size_t length = strcspn(line, "\r\n");

	if (!*line || loader->failed_line)
		return NULL;
	loader->rest = line + length + (startswith(line + length, "\r\n") ? 2 : line[length] != '\0');
	loader->line++;
	if (strchr("#;", *line))
		length = 0;
	if (length >= (size_t)size - 2) {
		error_format(loader->error, -EINVAL, false, "longer than %d bytes", size - 3);
		loader->failed_line = loader->line;
		return NULL;
	}
	snprintf(out, size, "%.*s\n", (int)length, line);
	return out;
}

/* Drops the quotes around a value, or else a comment after it, as in lookbackd.conf. */
static char *bare_value(char *value)
{
	char *end = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;

	if (end && strchr("#", end[1 + strspn(end + 1, BLANKS)])) {
		*end = '\0';
		return value + 1;
	}
	for (end = value; *end && *end != '#'; end += strspn(end, BLANKS)) {
		end += strcspn(end, BLANKS);
		if (end[strspn(end, BLANKS)] == '#')
			break;
	}
	*end = '\0';
	return value;
}

static int on_key(void *context, const char *section, const char *name, const char *value)
{
	struct loader *loader = context;
	CLEANUP(freep) char *copy = strdup(value);
	int r;

	if (!copy)
		r = error_set(loader->error, -ENOMEM, "%m");
	else if (*section && strcasecmp(section, "Gateway") != 0)
		r = error_set(loader->error, -EINVAL, "[%s]: unknown section; expected [Gateway]", section);
	else
		r = set_key(loader, name, bare_value(copy));
	if (r < 0)
		loader->failed_line = loader->line;
	return r >= 0;
}

static int load_file(struct loader *loader, const char *path)
{
	CLEANUP(buffer_done) struct buffer content = {0};
	int r = read_file_at(AT_FDCWD, path, FILE_MAX, &content);

	if (r < 0)
		return error_set(loader->error, r, "cannot read %s: %m", path);
	if (memchr(content.data, '\0', content.size))
		return error_set(loader->error, -EINVAL, "%s: has NUL bytes; save it as UTF-8", path);
	loader->rest = (const char *)content.data;

	int bad_line = ini_parse_stream(next_line, loader, on_key, loader);

	if (bad_line && bad_line != loader->failed_line)
		return error_set(loader->error, -EINVAL, "%s:%d: expected KEY=VALUE", path, bad_line);
	if (loader->failed_line)
		return error_wrap(loader->error, -EINVAL, "%s:%d", path, loader->failed_line);
	return 0;
}

static int apply_override(struct loader *loader, const char *override)
{
	size_t length = strcspn(override, "=");
	char name[64];

	if (!override[length])
		return error_set(loader->error, -EINVAL, "%.64s: expected KEY=VALUE", override);
	snprintf(name, sizeof(name), "%.*s", (int)length, override);
	return set_key(loader, name, override + length + 1);
}

int settings_load(const struct settings_origin *origin, struct settings *settings, struct error *error)
{
	struct loader loader = {.error = error};

	set_defaults(&loader.defaults);
	loader.settings = loader.defaults;

	int r = load_file(&loader, origin->path ? origin->path : SETTINGS_DEFAULT_PATH);

	if (r < 0 && (origin->path || r != -ENOENT))
		return r;
	for (size_t i = 0; i < origin->override_count; i++)
		if ((r = apply_override(&loader, origin->overrides[i])) < 0)
			return error_wrap(error, r, "--set");
	*settings = loader.settings;
	return 0;
}
