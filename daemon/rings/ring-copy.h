/* The copy of one ring: taken quickly, into memory that is ready, and put in order afterwards. */
#pragma once

#include "daemon/sys/perf-ring.h"

/* A task, a soft interrupt, an interrupt and an NMI may each be in the middle of a record. */
enum { WRITERS_IN_FLIGHT = 4 };

struct ring_copy {
	uint8_t *memory;
	size_t capacity; /* the ring's size */
	bool spare;

	bool backward; /* memory is a backward ring, valid for so many bytes from head */
	uint64_t head;
	uint64_t taken_at; /* a backward ring's copy has every record until then */
	size_t valid;
	struct perf_layout layout;
	size_t older; /* else it is trace, and so many bytes are from before the last wrap, if there was one
		       */

	/* Of a ring that this one has replaced. It goes before this one's own, while there is room. */
	struct {
		struct buffer records;
		const uint8_t *trace_end; /* in memory, or in that of the copy which a spare stands in for */
		size_t trace_size;
		bool wrapped;
	} kept;

	/* Once settled: oldest first, inside memory. */
	uint8_t *data;
	size_t size;
	bool wrapped, trimmed;
};

/* Allocates on this NUMA node if it can, and faults every page in. */
int ring_copy_init(struct ring_copy *copy, size_t capacity, int node);
/*
 * Stands in, once, for a copy whose memory a snapshot still has, and borrows what that has kept. Its pages
 * are faulted in as they are written.
 */
int ring_copy_init_spare(struct ring_copy *spare, const struct ring_copy *copy);
void ring_copy_done(struct ring_copy *copy);

/* Copies a trace ring that was stopped with its head here. */
void ring_copy_trace(struct ring_copy *copy, const uint8_t *ring, uint64_t head);
/* Copies a trace ring whose head is not known, as it lies. */
void ring_copy_unfrozen(struct ring_copy *copy, const uint8_t *ring);
/* Copies a backward ring while the kernel writes records of at most record_max bytes to it. */
void ring_copy_records(struct ring_copy *copy, const struct perf_ring *ring, size_t record_max);

/* Sets data, size and wrapped. Call it once for each copy taken. */
int ring_copy_settle(struct ring_copy *copy);
/* Keeps what a settled copy holds, as the past of the next ring that is copied to it. */
int ring_copy_keep(struct ring_copy *copy);
/* Drops the oldest bytes, or whole records, of a settled copy until at most limit bytes are left. */
void ring_copy_trim(struct ring_copy *copy, uint64_t limit);
