/*
 * A ring that wakes its reader on every record costs the writing task an interrupt each time, a twentieth of
 * a fork and exec. So the sideband ring does not, and this small one beside it gets the same records and
 * does. Nobody reads it: in a storm it fills up and falls silent, without a system call that could wait for a
 * CPU.
 */
#pragma once

#include "daemon/sys/perf-ring.h"

/* What one takes, in bytes. */
uint64_t doorbell_memory(void);
/* For the records of this machine-wide event on one CPU. It is closed with perf_ring_close(). */
int doorbell_open(struct perf_ring *bell, struct perf_event_attr attr, int cpu);
/* Lets it ring again. Does nothing to one that is not open. */
void doorbell_reset(struct perf_ring *bell);
