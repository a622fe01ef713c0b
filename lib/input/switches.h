/* Works out who ran on a CPU, and when, from the kernel's records. */
#pragma once

#include "lib/model/recording.h"

/* The whole records of a stream, oldest first. */
struct record_run {
	const struct perf_layout *layout;
	const void *records;
	size_t size;
	size_t loaded; /* of its blob */
	bool wrapped;  /* older ones are missing */
	bool cut;      /* newer ones are missing */
};

/* Replaces cpu->switches. The CPU's samples and tracks must have been read. Returns 0 or -ENOMEM. */
int switches_build(const struct recording *recording, struct recording_cpu *cpu,
		   const struct record_run *switches, const struct record_run *events);
/*
 * Drops the waits that were none: those of the idle task, of one that was preempted, and of one that is gone.
 * With `find_thinning`, a task that went to sleep and left no stack makes a hole. Returns 0 or -ENOMEM.
 */
int switches_sift_waits(struct recording_cpu *cpu, const struct record_run *switches, bool find_thinning);
