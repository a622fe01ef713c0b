#include "client/commands/locate.h"

#include "client/control/request.h"

static int copy_path(const char *found, char **path)
{
	*path = strdup(found);
	return *path ? 0 : -ENOMEM;
}

/* Without a name, the newest. */
static int ask_daemon(const char *socket, const char *name, char **path, struct error *error)
{
	json_auto_t *answer = NULL;
	const char *found = NULL;
	int r = request_get(socket, "/v1/snapshots", &answer, error);

	if (r < 0)
		return r;

	const json_t *snapshots = json_object_get(answer, "snapshots");

	for (size_t i = 0; i < json_array_size(snapshots); i++)
		if (!name || streq(member_text(json_array_get(snapshots, i), "name", ""), name))
			found = member_text(json_array_get(snapshots, i), "path", NULL);
	if (found)
		return copy_path(found, path);
	return error_set(error, -ENOENT, "%s",
			 name ? "the daemon's store has none of that name"
			      : "the daemon has no snapshot yet; `lookback snapshot` takes one");
}

static int find_newest(const struct cli *cli, char **path, struct error *error)
{
	if (cli->socket)
		return ask_daemon(cli->socket, NULL, path, error);

	int r = snapshot_newest(DEFAULT_STORE, path);

	if (r == -ENOENT)
		return error_set(error, r,
				 "no snapshot in " DEFAULT_STORE
				 "; name a FILE, or take one with `lookback snapshot`");
	return r < 0 ? error_set(error, r, "cannot look for snapshots in " DEFAULT_STORE ": %m") : 0;
}

/* Any failure but absence is for whoever opens the file to report. */
static bool is_absent(const char *path)
{
	return access(path, F_OK) < 0 && errno == ENOENT;
}

/* The default store needs no daemon. Where else the store is, only the daemon knows. */
static int find_listed(const struct cli *cli, char **path, struct error *error)
{
	char stored[sizeof(DEFAULT_STORE "/") + SNAPSHOT_NAME_SIZE];

	snprintf(stored, sizeof(stored), DEFAULT_STORE "/%s", cli->argument);
	if (!cli->socket && !is_absent(stored))
		return copy_path(stored, path);

	int r = ask_daemon(cli_socket(cli), cli->argument, path, error);

	return r < 0 ? error_wrap(error, r, "%s: no such file here%s", cli->argument,
				  cli->socket ? "" : " or in " DEFAULT_STORE)
		     : 0;
}

int locate_input(const struct cli *cli, char **path, struct error *error)
{
	if (!cli->argument)
		return find_newest(cli, path, error);
	if (snapshot_name_parse(cli->argument, &(struct snapshot_name){0}) && is_absent(cli->argument))
		return find_listed(cli, path, error);
	return copy_path(cli->argument, path);
}
