/* A perf event on every online CPU, each occurrence of which comes with its task and stack. */
#pragma once

#include "daemon/sys/perf-ring.h"
#include "daemon/triggers/watcher.h"

/* For a trigger that has had to watch a tracepoint without a BPF program of its own. */
#define PERF_EVENT_CAVEAT "it stops no trace, and another tool's BPF program can hide its events"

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
/* For what a BPF program sends with bpf/report.h. Its payload is the sample's raw part, aligned to 4. */
int event_rings_open_reports(struct event_rings *rings, struct watcher *watcher, int reports,
			     struct error *error);
void event_rings_close(struct event_rings *rings, struct watcher *watcher);
/* Returns false if there is none. Sets the hit's time and cause; the sample lasts until the next call. */
bool event_rings_next(struct event_rings *rings, struct perf_sample *sample, struct trigger *hit);

/* Sets its time and cause. */
void hit_from_sample(struct trigger *hit, const struct perf_sample *sample);
/* Writes "nginx/124", or "pid 124" if it has gone, and returns out. */
const char *cause_task_text(char out[static 96], const struct trigger_cause *cause);
#define CAUSE_TASK(cause) cause_task_text((char[96]){0}, (cause))
