/* The cycle counters, on machines that have several kinds of core too. */
#pragma once

#include <linux/perf_event.h>

#include "common/base/parse.h"

enum { CORE_KINDS_MAX = 8 };

/* The CPUs that share a PMU. */
struct core_kind {
	struct cpu_mask cpus;
	uint64_t config; /* for PERF_TYPE_HARDWARE */
};

/* The last has every CPU, for those that no other has. */
struct core_kinds {
	struct core_kind list[CORE_KINDS_MAX];
	size_t count;
};

/* `pmus` is sysfs's folder of event sources. */
void core_kinds_read(const char *pmus, struct core_kinds *kinds);
size_t core_kind_of(const struct core_kinds *kinds, int cpu);

/* Cycles a second, as counted while this thread spins for a moment. 0 if none can be counted. */
uint64_t cycles_measure_rate(void);
/* The CPU's highest, as cpufreq has it; 0 if it does not say. */
uint64_t cycles_top_rate(int cpu);
