#include "client/views/newest.h"

#include "client/control/request.h"

static int ask_daemon(const char *socket, char **path, struct error *error)
{
	json_auto_t *answer = NULL;
	int r = request_get(socket, "/v1/snapshots", &answer, error);

	if (r < 0)
		return r;

	const json_t *snapshots = json_object_get(answer, "snapshots");
	const char *newest =
		member_text(json_array_get(snapshots, json_array_size(snapshots) - 1), "path", NULL);

	if (!newest)
		return error_set(error, -ENOENT,
				 "the daemon has no snapshot yet; `lookback snapshot` takes one");
	*path = strdup(newest);
	return *path ? 0 : -ENOMEM;
}

int newest_snapshot(const struct cli *cli, char **path, struct error *error)
{
	if (cli->socket)
		return ask_daemon(cli->socket, path, error);

	int r = snapshot_newest(DEFAULT_STORE, path);

	if (r == -ENOENT)
		return error_set(error, r,
				 "no snapshot in " DEFAULT_STORE
				 "; name a FILE, or take one with `lookback snapshot`");
	return r < 0 ? error_set(error, r, "cannot look for snapshots in " DEFAULT_STORE ": %m") : 0;
}
