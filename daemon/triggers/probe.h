/* Where a function trigger's probes go: on a kernel function, or on one in a program's file. */
#pragma once

#include <linux/perf_event.h>

#include "daemon/code/probes/plan.h"
#include "daemon/sys/tracefs.h"
#include "daemon/triggers/probed-file.h"
#include "daemon/triggers/watcher.h"

#define PROBE_NEEDS "probing a function takes BPF and Linux 5.15"

struct probe {
	const struct trigger_config *config;
	struct probed_file file;
	struct probe_plan plan;
	struct perf_event_attr entry, kernel_return; /* they point into the settings or the file */
	struct return_probe wide_return;
	int links[PROBE_SITES_MAX];
	size_t link_count;
};

/* probe_done() is needed after a failure too. */
int probe_find(struct probe *probe, const struct trigger_config *config, struct error *error);
void probe_done(struct probe *probe);
/*
 * Runs the program at each site, with the site's roles as its cookie. Sets the watcher's caveat, and makes
 * its epoll descriptor readable whenever probe_check() may fail.
 */
int probe_attach(struct probe *probe, int program, struct watcher *watcher, struct error *error);

/* Fails if the probes must be removed at once. */
int probe_check(const struct probe *probe, struct error *error);
/* Whether the program has been replaced or removed. */
bool probe_is_stale(const struct probe *probe);
