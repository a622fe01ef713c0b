/* evhttp on a Unix socket, within bounds, with one request to a connection. One server to a process. */
#pragma once

#include <event2/event.h>
#include <event2/http.h>
#include <jansson.h>

#include "common/error.h"

enum { HTTP_INSUFFICIENT_STORAGE = 507 };

struct server_handler {
	void (*request)(struct evhttp_request *http, void *context);
	/* A request of this connection that is still being answered has lost its client. */
	void (*closed)(struct evhttp_connection *connection, void *context);
	void *context;
};

struct server;

int server_new(struct event_base *base, const char *path, const struct server_handler *handler,
	       struct server **server, struct error *error);
/* Sends what it can of the answers given, and removes the socket. Calls the handler no more. */
void server_free(struct server *server);

/* Both end the request, also if its client has left. reply_json() takes over the body, which may be NULL. */
void reply_json(struct evhttp_request *http, int status, json_t *body);
void reply_error(struct evhttp_request *http, int status, const char *format, ...) PRINTF_LIKE(3, 4);
