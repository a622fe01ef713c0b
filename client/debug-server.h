/* Debug files from the debuginfod servers that DEBUGINFOD_URLS names. For one thread. */
#pragma once

#include "common/object.h"

/* All zeros is one that has not been used yet. */
struct debug_server {
	struct debuginfod_client *client;
	bool given_up; /* after one failure, so that a dead server is waited for only once */
};

/* Gives the path of a copy, to free(). -ENOENT if no server is named or none has the file. */
int debug_server_fetch(struct debug_server *server, const struct object_info *info, char **path,
		       struct error *error);
void debug_server_done(struct debug_server *server);
