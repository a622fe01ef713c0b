/* Puts a client's request to the daemon, and passes the answer on no faster than the client takes it. */
#pragma once

#include <sys/queue.h>

#include "common/http/http.h"

/* The requests under way. All zeros is none. */
LIST_HEAD(forwards, forward);

/* The texts last only for the call. */
struct errand {
	const char *socket, *path;
	const char *subject, *address; /* of the client */
	bool post;                     /* with the client's body */
	bool download;                 /* counts against the limits on those */
	int silence_seconds; /* how long the daemon may keep us waiting; 0 for as long as it takes */
	/* If set, it answers the client, from the daemon's JSON. That is NULL after any failure. */
	void (*convert)(struct evhttp_request *http, const json_t *answer, void *context);
	void *context;
};

/* Sees to it that http is answered, whatever happens. */
void forward_start(struct forwards *forwards, struct evhttp_request *http, const struct errand *errand);
void forwards_connection_closed(struct forwards *forwards, struct evhttp_connection *connection);

typedef bool forward_check(struct evhttp_connection *client, const struct errand *errand, void *context);
/* Closes the connections of those that fail the check. Their errands have no texts any more. */
void forwards_review(struct forwards *forwards, forward_check *may_go_on, void *context);
/* Abandons them all. Call it before the server is freed. */
void forwards_done(struct forwards *forwards);
