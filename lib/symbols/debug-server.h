/* Debug files from the debuginfod servers that DEBUGINFOD_URLS names. For one thread. */
#pragma once

#include "common/format/object.h"

/* All zeros is one that has not been used yet. */
struct debug_server {
	struct debuginfod_client *client;
	bool given_up; /* after one failure, so that a dead server is waited for only once */
	bool announced;
	uint64_t waited; /* in all requests so far */
	uint64_t wasted; /* in those that gave no file */
};

/*
 * Gives the path of a copy, to free(): of the debug file, or of one of its sources. -ENOENT if no server is
 * named or none has the file, and -ETIME if they are too slow. Says once through `warn` that it is waiting.
 */
int debug_server_fetch(struct debug_server *server, const struct object_info *info, const char *source,
		       void (*warn)(const char *format, ...) PRINTF_LIKE(1, 2), char **path,
		       struct error *error);
void debug_server_done(struct debug_server *server);
