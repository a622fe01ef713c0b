/* Where a function trigger's probes go: on a kernel function, or on one in a program's file. */
#pragma once

#include <linux/perf_event.h>

#include "daemon/code/probes/plan.h"
#include "daemon/config/triggers.h"
#include "daemon/triggers/probed-file.h"

struct probe {
	const struct trigger_config *config;
	struct probed_file file;
	struct probe_plan plan;
	struct perf_event_attr entry, kernel_return; /* they point into the settings or the file */
};

/* probe_done() is needed after a failure too, and only once the events are closed. */
int probe_find(struct probe *probe, const struct trigger_config *config, struct error *error);
void probe_done(struct probe *probe);
struct perf_event_attr probe_event(const struct probe *probe, const struct probe_site *site);
/* Says why the kernel refused an event, where the code tells, and returns the code. */
int probe_explain(const struct probe *probe, int code, struct error *error);

/* Makes an epoll descriptor readable whenever probe_check() may fail. */
int probe_watch(const struct probe *probe, int epoll_fd, struct error *error);
/* Fails if the events must be closed at once. */
int probe_check(const struct probe *probe, struct error *error);
/* Whether the program has been replaced or removed. */
bool probe_is_stale(const struct probe *probe);
