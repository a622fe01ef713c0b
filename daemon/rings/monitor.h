/* The thread that calls a source's tend() for each of its CPUs. */
#pragma once

#include "daemon/rings/source.h"
#include "daemon/sys/background-job.h"

/* All zeros is a stopped one. */
struct tender {
	const struct source_ops *ops;
	const struct source *source;
	struct source_cpu *cpus;
	size_t cpu_count;
	struct chore chore;
	int epoll_fd, stop_fd;
	_Atomic bool stopping;
};

/* Borrows the open CPUs until it is stopped. Does nothing for a source without tend(). */
int tender_start(struct tender *tender, const struct source_ops *ops, const struct source *source,
		 struct source_cpu *cpus, size_t cpu_count);
void tender_stop(struct tender *tender);
