/* One perf event on one CPU, with its mapped rings. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "common/format/perf-record.h"
#include "common/format/ring-mark.h"

/* What the events watch. */
struct scope {
	pid_t command; /* if not 0, only this process and its descendants, from its exec on */
	int cgroup_fd; /* if not -1, only this cgroup */
	bool vacant;   /* nothing, since the cgroup does not exist */
};

struct perf_ring {
	int fd;
	struct perf_event_mmap_page *page;
	const uint8_t *data, *aux;
	size_t data_size, aux_size;
	struct perf_layout layout;
	struct perf_event_attr attr;
	bool vacant;            /* its event only holds the ring, and is never enabled */
	struct ring_mark *mark; /* NULL until it is marked */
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
/*
 * Replaces the event by one with ring->attr, which is left disabled, and writes on where the old one stopped.
 * Not for a ring with AUX: its PMU takes no second event, and the first lasts as long as the mapping.
 */
int perf_ring_reopen(struct perf_ring *ring, const struct scope *scope, int cpu, struct error *error);
/* Opens one more event that writes to the ring, and returns its descriptor. */
int perf_ring_add_event(const struct perf_ring *ring, struct perf_event_attr attr, const struct scope *scope,
			int cpu, struct error *error);
/* Copies a record out, to room for 64 KiB, and returns its size. */
size_t perf_ring_read(const struct perf_ring *ring, uint64_t position, void *out);
/* The same for the oldest of a ring that is drained, which is then freed. Returns false if there is none. */
bool perf_ring_take(struct perf_ring *ring, void *out);
/* Whether the kernel would open the event: 0 or a negative errno. */
int perf_event_try(struct perf_event_attr attr, const struct scope *scope, int cpu);
int perf_ring_enable(struct perf_ring *ring);
int perf_ring_disable(struct perf_ring *ring);
/* Writes the template's identity, with the ring's own sizes, and its description. It may be called again. */
int perf_ring_mark(struct perf_ring *ring, const struct ring_mark *template);
/* Both do nothing to a ring without a mark. */
void perf_ring_mark_pause(struct perf_ring *ring, uint64_t from);
void perf_ring_mark_resumption(struct perf_ring *ring, uint64_t time);

/* Does nothing to a ring that is all zeros or closed already. */
void perf_ring_close(struct perf_ring *ring);
