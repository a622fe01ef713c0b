/* Answers the requests that read the store, without ever making the loop wait for the disk. */
#pragma once

#include "daemon/api/server.h"
#include "daemon/snapshot/store.h"

struct files;

int files_new(struct event_base *base, struct store *store, struct files **files);
/* Call it before the server is freed. */
void files_free(struct files *files);

void files_list(struct files *files, struct evhttp_request *http);
void files_send(struct files *files, struct evhttp_request *http, const char *name);
/* Takes over *fd, unless it refuses the request. */
void files_send_peek(struct files *files, struct evhttp_request *http, int *fd, uint64_t size);
bool files_are_sending_peek(const struct files *files);
void files_connection_closed(struct files *files, struct evhttp_connection *connection);
