#include "client/debug-server.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>

/* Loaded on first use: it brings a second HTTP and TLS stack, which would slow every command's start. */
#define LIBRARY "libdebuginfod.so.1"

static __typeof__(debuginfod_begin) *begin;
static __typeof__(debuginfod_find_debuginfo) *find_debuginfo;
static __typeof__(debuginfod_end) *end;

static int start_client(struct debug_server *server, struct error *error)
{
	void *library = dlopen(LIBRARY, RTLD_NOW);

	if (!library || !(begin = dlsym(library, "debuginfod_begin")) ||
	    !(find_debuginfo = dlsym(library, "debuginfod_find_debuginfo")) ||
	    !(end = dlsym(library, "debuginfod_end")))
		return error_set(error, -ELIBACC, "%s", dlerror());
	server->client = begin();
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
	r = find_debuginfo(server->client, info->build_id, info->build_id_size, path);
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
		end(server->client);
	*server = (struct debug_server){0};
}
