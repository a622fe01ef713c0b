/* A watcher waits for one kind of event. It is a table of functions, and knows nothing of limits or threads.
 */
#pragma once

#include <poll.h>

#include "daemon/config/triggers.h"
#include "daemon/rings/trace-stop.h"
#include "daemon/snapshot/snapshot.h"
#include "daemon/triggers/rate-limit.h"

/* The start of each kind's own structure. */
struct watcher {
	const struct watcher_ops *ops;
	const struct trigger_config *config; /* outlives the watcher */
	struct pollfd poll;                  /* revents is that of the last wait */
	uint64_t look_at;                    /* if not 0, next is called by then, whatever poll says */
	struct error caveat;                 /* what it cannot see, if open has something to say */
	pid_t command;                       /* if not 0, only this process and its descendants are watched */
	bool may_stop;                       /* a hit could stop the trace, so gates are of use */
	int gates[STOP_KINDS];               /* those that open has made, and close will close; else -1 */
};

struct watcher_ops {
	size_t size; /* of that structure, which starts as zeros */
	/* Sets poll. Events from before the call are not reported. -ENOMEDIUM if this machine has none such.
	 */
	int (*open)(struct watcher *watcher, struct error *error);
	/* Also after open has failed. */
	void (*close)(struct watcher *watcher);
	/* Returns 1 and sets the hit's time, detail, cause and origin; 0 if there is none for now. Never
	 * waits. */
	int (*next)(struct watcher *watcher, struct trigger *hit, struct error *error);
	/* Optional: whether it must be opened again. Asked now and then, and may change the caveat. */
	bool (*is_stale)(struct watcher *watcher);
	/*
	 * Of one that tells whose each event is. One program's flood must neither put that to rest nor close
	 * its gates, so it sees to it that events which the verdict's limits would refuse stop no trace.
	 */
	void (*hold_back)(struct watcher *watcher, const struct event_origin *origin,
			  const struct rate_verdict *verdict);
	bool per_cpu; /* it must be opened again when a CPU has come */
};

extern const struct watcher_ops kernel_log_watcher, process_crash_watcher, page_fault_watcher,
	tracepoint_watcher, call_watcher, slow_call_watcher, pressure_watcher, hung_task_watcher,
	oom_kill_watcher, service_failure_watcher;
