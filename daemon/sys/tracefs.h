/* The kernel's list of trace events, and kprobes that are added to it. */
#pragma once

#include <linux/perf_event.h>

#include "common/base/error.h"

/* Returns a descriptor of its root. */
int tracefs_open(struct error *error);

/*
 * One kprobe for the events of all CPUs. The kprobe PMU would make one for each: every call would run them
 * all, and each would take a grace period to remove. All zeros until it is defined.
 */
struct shared_kprobe {
	char name[32];
};

/* Sets the event to open. One that a killed daemon left for the same owner and function is replaced. */
int shared_kprobe_define(struct shared_kprobe *kprobe, const char *owner, const char *function,
			 struct perf_event_attr *event, struct error *error);
/* Once its events are closed. It is needed after a failure too. */
void shared_kprobe_remove(struct shared_kprobe *kprobe);
