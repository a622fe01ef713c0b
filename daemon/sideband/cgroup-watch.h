/*
 * Follows each thread's cgroup and namespace ids. perf's own records cannot: PERF_RECORD_CGROUP tells only of
 * a mkdir, PERF_SAMPLE_CGROUP only of the task that runs, and PERF_RECORD_NAMESPACES has no ids. A short task
 * is gone before /proc can be read. So BPF programs write a struct cgroup_event to the sideband rings at each
 * fork and each move, and another lists the tasks that are there already.
 */
#pragma once

#include <pthread.h>

#include "daemon/sideband/kernel-layout.h"

enum cgroup_program { CGROUP_AT_MOVE, CGROUP_AT_EXEC, CGROUP_AT_FORK, CGROUP_SCAN, CGROUP_PROGRAMS };

struct cgroup_watch {
	int outputs; /* see bpf-outputs.h */
	int scratch; /* a BPF map in which each program builds its event, which is too large for its stack */
	int links[CGROUP_PROGRAMS];
	pthread_mutex_t scan_lock; /* a scan can be preempted, so two would share their scratch */
};

#define CGROUP_WATCH_INIT                                                                                    \
	{                                                                                                    \
		-1, -1, {-1, -1, -1, -1}, PTHREAD_MUTEX_INITIALIZER                                          \
	}

/* -EXDEV in a PID namespace, where perf's records have other ids than the kernel's structures. */
int cgroup_watch_open(struct cgroup_watch *watch);
/* Once `outputs` has all CPUs. */
int cgroup_watch_start(struct cgroup_watch *watch, const struct kernel_layout *layout);
/* Calls visit with journal records for some threads at a time, until it has had all or returns false. */
int cgroup_watch_scan(struct cgroup_watch *watch, bool (*visit)(void *context, struct buffer *records),
		      void *context);
void cgroup_watch_close(struct cgroup_watch *watch);
