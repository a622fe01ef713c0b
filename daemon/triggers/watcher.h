/* A watcher waits for one kind of event. It is a table of functions, and knows nothing of limits or threads.
 */
#pragma once

#include <poll.h>

#include "daemon/config/triggers.h"
#include "daemon/snapshot/snapshot.h"

/* The start of each kind's own structure. */
struct watcher {
	const struct watcher_ops *ops;
	const struct trigger_config *config; /* outlives the watcher */
	struct pollfd poll;                  /* revents is that of the last wait */
	struct error caveat;                 /* what it cannot see, if open has something to say */
};

struct watcher_ops {
	size_t size; /* of that structure, which starts as zeros */
	/* Sets poll. Events from before the call are not reported. */
	int (*open)(struct watcher *watcher, struct error *error);
	/* Also after open has failed. */
	void (*close)(struct watcher *watcher);
	/* Returns 1 and sets the hit's time, detail, cause and origin; 0 if there is none for now. Never
	 * waits. */
	int (*next)(struct watcher *watcher, struct trigger *hit, struct error *error);
	/* Optional: whether it must be opened again. Asked now and then. */
	bool (*is_stale)(struct watcher *watcher);
	bool per_cpu;    /* it must be opened again when a CPU has come */
	bool per_origin; /* it tells whose each event is, so one program's flood must not put it to rest */
};

extern const struct watcher_ops kernel_log_watcher, process_crash_watcher, tracepoint_watcher, call_watcher,
	slow_call_watcher, pressure_watcher;
