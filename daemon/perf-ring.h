/* One perf event on one CPU, with its mapped rings. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "common/error.h"

/* What the events watch. */
struct scope {
	pid_t command; /* if not 0, only this process and its descendants, from its exec on */
	int cgroup_fd; /* if not -1, only this cgroup */
};

struct perf_ring {
	int fd;
	struct perf_event_mmap_page *page;
	const uint8_t *data, *aux;
	size_t data_size, aux_size;
};

/*
 * Opens the event, on the perf clock and with TID, TIME, CPU and IDENTIFIER in every record; attr is
 * updated to what was used. Maps data_size bytes, overwriting if attr->write_backward is set and to be
 * drained if not, and aux_size bytes (may be 0) of overwriting AUX; both are powers of two. The event is
 * left disabled. The error names the limit or privilege that is lacking; -ENOBUFS means that smaller
 * rings might fit the limit on locked memory.
 */
int perf_ring_open(struct perf_ring *ring, struct perf_event_attr *attr, const struct scope *scope, int cpu,
		   size_t data_size, size_t aux_size, struct error *error);
int perf_ring_enable(struct perf_ring *ring);
int perf_ring_disable(struct perf_ring *ring);
/* Does nothing to a ring that is all zeros or closed already. */
void perf_ring_close(struct perf_ring *ring);
