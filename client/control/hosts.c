#include "client/control/hosts.h"

#include <sys/stat.h>

#define SYSTEM_FOLDER SYSCONFDIR "/lookback"

enum { HOSTS_MAX = 1024 };

static int add_host(struct host_list *list, const char *text, size_t length, struct error *error)
{
	struct snapshot_name safe;
	struct host host;

	for (; length && *text == ' '; length--)
		text++;
	while (length && text[length - 1] == ' ')
		length--;
	snprintf(host.name, sizeof(host.name), "%.*s", (int)length, text);
	if (length >= sizeof(host.name) || address_parse(host.name, &host.address) < 0 || !host.address.port)
		return error_set(error, -EINVAL, "'%s' is not HOST, HOST:PORT or [IPV6]:PORT", host.name);
	snapshot_name_init(&safe, host.name, 0, 0, NULL);
	memcpy(host.label, safe.host, sizeof(host.label));
	for (size_t i = 0; i < list->count; i++) {
		const struct host *other = &list->hosts[i];

		if (strcasecmp(other->address.host, host.address.host) == 0 &&
		    other->address.port == host.address.port)
			return error_set(error, -EINVAL, "%s is named twice", host.name);
		/* Names that differ only past the limit, or in their punctuation. */
		if (strcasecmp(other->label, host.label) == 0)
			snprintf(host.label, sizeof(host.label), "%.56s_%u", safe.host,
				 (uint16_t)(list->count + 1));
	}
	if (list->count == HOSTS_MAX)
		return error_set(error, -E2BIG, "more than %d hosts", HOSTS_MAX);
	if (ARRAY_RESERVE(list->hosts, list->capacity, list->count + 1) < 0)
		return error_set(error, -ENOMEM, "%m");
	list->hosts[list->count++] = host;
	return 0;
}

int host_list_parse(const char *text, struct host_list *list, struct error *error)
{
	CLEANUP(host_list_done) struct host_list parsed = {0};

	do {
		size_t length = strcspn(text, ",");
		int r = add_host(&parsed, text, length, error);

		if (r < 0)
			return r;
		text += length;
	} while (*text++);
	*list = parsed;
	parsed.hosts = NULL;
	return 0;
}

void host_list_done(struct host_list *list)
{
	free(list->hosts);
	*list = (struct host_list){0};
}

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static bool find_users_file(char path[static PATH_MAX], const char *file)
{
	if (variable("XDG_CONFIG_HOME"))
		snprintf(path, PATH_MAX, "%s/lookback/%s", variable("XDG_CONFIG_HOME"), file);
	else if (variable("HOME"))
		snprintf(path, PATH_MAX, "%s/.config/lookback/%s", variable("HOME"), file);
	else
		return false;
	/* A link that leads nowhere must not give way to the machine's, which may trust others. */
	return lstat(path, &(struct stat){0}) == 0;
}

static int find_file(char path[static PATH_MAX], const char *given, const char *option, const char *name,
		     const char *file, struct error *error)
{
	if (!given)
		given = variable(name);
	if (given)
		snprintf(path, PATH_MAX, "%s", given);
	else if (find_users_file(path, file))
		given = path;
	else
		snprintf(path, PATH_MAX, SYSTEM_FOLDER "/%s", file);
	if (access(path, R_OK) == 0)
		return 0;
	if (given || errno != ENOENT)
		return error_set(error, negative_errno(), "cannot read %s: %m", path);
	return error_set(error, -ENOENT,
			 "--host needs %s FILE, or $%s, or %s in ~/.config/lookback or " SYSTEM_FOLDER,
			 option, name, file);
}

int credentials_find(const struct remote_options *options, struct credentials *credentials,
		     struct error *error)
{
	struct credentials found;
	int r = find_file(found.certificate, options->certificate, "--cert", "LOOKBACK_CERT", "client.crt",
			  error);

	if (r >= 0)
		r = find_file(found.key, options->key, "--key", "LOOKBACK_KEY", "client.key", error);
	if (r >= 0)
		r = find_file(found.ca, options->ca, "--ca", "LOOKBACK_CA", "ca.crt", error);
	if (r >= 0)
		*credentials = found;
	return r;
}
