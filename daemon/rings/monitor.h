/* The thread that calls a source's monitor() for each of its CPUs. */
#pragma once

#include "daemon/rings/source.h"
#include "daemon/sys/background-job.h"

/* All zeros is a stopped one. */
struct ring_monitor {
	const struct source_ops *ops;
	const struct source *source;
	struct source_cpu *cpus;
	size_t cpu_count;
	struct background_job job;
	int epoll_fd, stop_fd;
	_Atomic bool stopping;
};

/* Borrows the open CPUs until it is stopped. Does nothing for a source without monitor(). */
int ring_monitor_start(struct ring_monitor *monitor, const struct source_ops *ops,
		       const struct source *source, struct source_cpu *cpus, size_t cpu_count);
void ring_monitor_stop(struct ring_monitor *monitor);
