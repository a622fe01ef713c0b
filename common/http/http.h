/* evhttp within bounds, with one request to a connection. One server to a process. */
#pragma once

#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <jansson.h>

#include "common/base/error.h"

/* In it the gateway tells the daemon on whose behalf it asks. */
#define CLIENT_HEADER "Lookback-Client"

enum { HTTP_TOO_MANY_REQUESTS = 429, HTTP_INSUFFICIENT_STORAGE = 507 };

/* In nanoseconds. A connection that misses one is closed, and its request is freed. */
struct http_deadlines {
	uint64_t request; /* from the connection to the request's last byte */
	uint64_t answer;  /* from there to the answer's last byte */
};

struct server_handler {
	void (*request)(struct evhttp_request *http, void *context);
	/* A request of this connection that is still being answered has lost its client. */
	void (*closed)(struct evhttp_connection *connection, void *context);
	/* A trouble of the server's own, for the log. */
	void (*warn)(const char *text, void *context);
	/* Optional: a new connection's buffers, without a descriptor yet. */
	struct bufferevent *(*new_buffers)(struct event_base *base, void *context);
	/*
	 * Optional and borrowed, for a socket that strangers can reach. With it, a full server also makes
	 * room by dropping a connection that has sent no request yet.
	 */
	const struct http_deadlines *deadlines;
	void *context;
};

struct http_server;

/* Takes over *fd, a listening socket that does not block, unless it fails first. */
int http_server_new(struct event_base *base, int *fd, size_t connections_max,
		    const struct server_handler *handler, struct http_server **server);
/* On plain buffers, sends what it can of the answers given. Calls the handler no more. */
void http_server_free(struct http_server *server);

/* NULL if libevent knows the words for this status. */
const char *status_phrase(int status);
/* Both end the request, also if its client has left. reply_json() takes over the body, which may be NULL. */
void reply_json(struct evhttp_request *http, int status, json_t *body);
void reply_error(struct evhttp_request *http, int status, const char *format, ...) PRINTF_LIKE(3, 4);
