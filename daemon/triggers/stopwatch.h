/* Two BPF programs that time each call of a function in the kernel, so that only a slow one wakes the daemon.
 */
#pragma once

#include "common/error.h"

/* What comes out of the ring. Times are CLOCK_MONOTONIC's. */
struct slow_call {
	uint64_t start, end;
	uint32_t tid, pid, cpu, unused;
};

/* Descriptors. */
struct stopwatch {
	int starts, ring, on_entry, on_exit;
};

#define STOPWATCH_INIT ((struct stopwatch){-1, -1, -1, -1})

/* threshold is in ns. stopwatch_done() is needed after a failure too. */
int stopwatch_load(struct stopwatch *stopwatch, uint64_t threshold, struct error *error);
void stopwatch_done(struct stopwatch *stopwatch);
