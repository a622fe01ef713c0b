/* The kernel's list of trace events, and kprobes that are added to it. */
#pragma once

#include <linux/perf_event.h>

#include "common/base/error.h"

/* Returns a descriptor of its root. */
int tracefs_open(struct error *error);

/* The most that the kernel allows. A return probe of the kprobe PMU follows only max(10, 2 * CPUs) calls. */
enum { RETURN_PROBE_CALLS = 4096 };

/* A kretprobe in kprobe_events. All zeros until it is defined. */
struct return_probe {
	char name[24];
};

/* Sets the event to open. One that a killed daemon left for the same owner and function is replaced. */
int return_probe_define(struct return_probe *probe, const char *owner, const char *function,
			struct perf_event_attr *event, struct error *error);
/* The calls that it could not follow. */
uint64_t return_probe_missed(const struct return_probe *probe);
/* Once its events are closed. It is needed after a failure too. */
void return_probe_remove(struct return_probe *probe);
