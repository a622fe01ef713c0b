/* A perf event on every online CPU, each occurrence of which comes with its task and stack. */
#pragma once

#include "daemon/sys/perf-ring.h"
#include "daemon/triggers/watcher.h"

/* All zeros until it is opened. */
struct event_rings {
	struct perf_ring *rings;
	size_t count, capacity;
	struct perf_layout layout;
	uint64_t record[(UINT16_MAX + 1) / sizeof(uint64_t)];
};

/* attr says only which event. filter may be empty. Sets the watcher's poll. */
int event_rings_open(struct event_rings *rings, struct watcher *watcher, struct perf_event_attr attr,
		     const char *filter, struct error *error);
void event_rings_close(struct event_rings *rings, struct watcher *watcher);
/* Returns false if there is none. Sets the hit's time and cause; the sample lasts until the next call. */
bool event_rings_next(struct event_rings *rings, struct perf_sample *sample, struct trigger *hit);

/* Writes "nginx/124", or "pid 124" if it has gone, and returns out. */
const char *cause_task_text(char out[static 96], const struct trigger_cause *cause);
#define CAUSE_TASK(cause) cause_task_text((char[96]){0}, (cause))
