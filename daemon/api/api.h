/* The control API: HTTP and JSON on a Unix socket (docs/api.md). All of it runs on the event loop. */
#pragma once

#include <event2/event.h>
#include <jansson.h>

#include "daemon/snapshot/peek.h"
#include "daemon/snapshot/store.h"

/* A client that waits for its answer. */
struct api_request;

/* The texts last only for the call. */
struct api_trigger {
	const char *reason; /* the client's, or "request" */
	const char *detail; /* "request from curl/124, uid 0" */
	uint64_t size;      /* bytes for each CPU; 0 for all there is */
	struct peek peek;
};

struct api_recorder {
	/*
	 * Returns a new object, to which the API adds "version", "pid" and "store". The client's summary
	 * shows these, where present; all else appears under --json:
	 *   recording (boolean), source, why (there is no hardware trace), sampler, sample_frequency, trace
	 *   ("both"), scope, ring_size, memory ({used, max}), cpus (a list of objects with cpu and state),
	 *   snapshots ({taken, failed, last_error}), warnings (a list of texts).
	 */
	json_t *(*status)(void *context);
	/*
	 * Queues a snapshot. After 0 the recorder owes the request one api_answer() or api_fail(), even if
	 * the client has left; after a failure, none. -EAGAIN is a rate limit, and -EBUSY and -ESHUTDOWN mean
	 * "try again later" too.
	 */
	int (*snapshot)(void *context, const struct api_trigger *trigger, struct api_request *request,
			struct error *error);
	/* Likewise, with api_answer_status(). duration is in ns, and 0 for no end. */
	int (*pause)(void *context, bool paused, uint64_t duration, struct api_request *request,
		     struct error *error);
	void *context;
};

struct api;

/* Listens at path, creating its folder. -EADDRINUSE if it is served already. SIGPIPE must be ignored. */
int api_new(struct event_base *base, const char *path, struct store *store,
	    const struct api_recorder *recorder, struct api **api, struct error *error);
/*
 * Sends the answers already given, removes the socket, and frees the requests still owed. Call it outside
 * the loop's callbacks, before the store and the event base are freed.
 */
void api_free(struct api *api);
DEFINE_CLEANUP(struct api *, api_free)

/* Each frees the request. */
void api_answer_status(struct api_request *request);
void api_answer(struct api_request *request, const struct stored_file *file);
void api_fail(struct api_request *request, int code, const char *text);
