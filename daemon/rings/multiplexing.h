/*
 * Notices when the kernel gives the sampler's counter to other users of the PMU. A pinned event would keep
 * it, but then a group that needs every counter could never run.
 */
#pragma once

#include "common/format/journal/history.h"
#include "common/format/manifest.h"

struct source;
struct source_cpu;

struct counter_times {
	uint64_t enabled, running;
};

/* Of one CPU's event. It starts as zeros. */
struct multiplexing {
	struct counter_times seen; /* at the last look */
	uint64_t missed; /* ns in which it did not count; 0 again once the ring has only later samples */
	uint64_t seen_at, since; /* when that was, and since when time has been missed */
	uint64_t time, head;     /* when that last grew, and the ring's head then */
	bool starved;            /* it has not counted at all of late */
};

/* For a command's event it may block, as a source's monitor() may. */
void multiplexing_look(const struct source *source, struct source_cpu *cpu);
/* These never block. */
/* When samples are missing from the ring; `from` is 0 if none are. */
struct time_span multiplexing_span(const struct source_cpu *cpu);
bool multiplexing_starves(const struct source_cpu *cpu);
int multiplexing_warn(const struct source *source, struct source_cpu *cpus, size_t count,
		      struct manifest *manifest);
