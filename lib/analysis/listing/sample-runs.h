/* Several CPUs' samples, to be read side by side. What does not fit in memory waits in a temporary file. */
#pragma once

#include "lib/model/recording.h"

struct sample_run {
	int cpu;
	struct perf_sample
		sample; /* as of the last sample_runs_advance(), without registers or stack bytes */
	struct buffer bytes;
	size_t at;
	uint64_t position, end; /* of what is still in the file */
};

/* Starts with the first three fields set, and `fd` at -1. */
struct sample_runs {
	size_t budget; /* the bytes that may still stay in memory */
	int fd;
	struct error *error;
	uint64_t file_size;
	struct sample_run *items;
	size_t count, capacity;
};

/* Copies a CPU's samples to a new run. */
int sample_runs_add(struct sample_runs *runs, const struct recording_cpu *cpu);
/* Goes to a run's first or next sample. Returns 1, 0 if there is none, or a negative errno. */
int sample_runs_advance(struct sample_runs *runs, size_t index);
void sample_runs_done(struct sample_runs *runs);
