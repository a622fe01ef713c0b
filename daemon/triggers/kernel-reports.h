/*
 * Probes that see an oops or a warning begin. They stop the trace, and tell whose report it is. The log
 * itself wakes its readers only once the CPU takes interrupts again, after the console has had every line.
 */
#pragma once

#include "daemon/triggers/bpf/kernel-report.h"
#include "daemon/triggers/watcher.h"

enum { KERNEL_REPORTS_MAX = 16 };

/* All zeros until it is opened. */
struct kernel_reports {
	struct kernel_report_bpf *object;
	struct ring_buffer *ring;
	int probes[2];
	struct kernel_report recent[KERNEL_REPORTS_MAX];
	size_t count; /* since the last line that matched */
};

/* Sets the watcher's gate, and has its poll follow the reports as well as the log. */
int kernel_reports_open(struct kernel_reports *reports, struct watcher *watcher, bool of_warnings);
void kernel_reports_close(struct kernel_reports *reports);
/* When to look in the log for a line that is on its way; 0 if none is. */
uint64_t kernel_reports_await(struct kernel_reports *reports);
/* Gives the hit of a line its task and CPU, unless more than one was reporting. */
void kernel_reports_attribute(struct kernel_reports *reports, struct trigger *hit);
