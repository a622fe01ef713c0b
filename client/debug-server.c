#include "client/debug-server.h"

#include <elfutils/debuginfod.h>

#include "client/library.h"

#define FUNCTIONS(F) F(debuginfod_, begin) F(debuginfod_, find_debuginfo) F(debuginfod_, end)

static struct {
	FUNCTIONS(LIBRARY_POINTER)
} debuginfod;

static int start_client(struct debug_server *server, struct error *error)
{
	static const char *const names[] = {FUNCTIONS(LIBRARY_NAME) NULL};
	int r = library_load("libdebuginfod", 1, names, &debuginfod, error);

	if (r < 0)
		return r;
	server->client = debuginfod.begin();
	return server->client ? 0 : error_set(error, -ENOMEM, "%m");
}

int debug_server_fetch(struct debug_server *server, const struct object_info *info, char **path,
		       struct error *error)
{
	const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);

	if (!urls || !*urls || server->given_up)
		return -ENOENT;

	int r = server->client ? 0 : start_client(server, error);

	if (r < 0) {
		server->given_up = true;
		return r;
	}
	r = debuginfod.find_debuginfo(server->client, info->build_id, info->build_id_size, path);
	if (r >= 0) {
		close(r);
		return 0;
	}
	server->given_up = r != -ENOENT;
	return error_set(error, r, "%m");
}

void debug_server_done(struct debug_server *server)
{
	if (server->client)
		debuginfod.end(server->client);
	*server = (struct debug_server){0};
}
