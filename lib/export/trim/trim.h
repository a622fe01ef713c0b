/* `lookback trim`: the part of a recording that the filters choose, as a snapshot of its own. */
#pragma once

#include "common/format/snapshot-writer.h"
#include "lib/export/other-tasks.h"

/* Fills empty parts. Returns 0 or a negative errno, with reading->error if there is more to say. */
int trim_view(struct reading *reading, struct snapshot_parts *parts);

/* For the steps of trimming. */

struct trim {
	struct reading *reading;
	struct snapshot_parts *parts;
	uint64_t first, last; /* the times that what was kept lies between; first > last if nothing was */
};

/* Adds what is chosen of a CPU's streams. */
int trim_cpu(struct trim *trim, const struct recording_cpu *cpu);

/* A wait's end is known only from all the switches of all CPUs. */
static inline bool trim_keeps_waits(const struct reading *reading)
{
	return !reading->cli->filter.by_cpu;
}

static inline bool trim_keeps_cause(const struct reading *reading)
{
	const struct manifest *manifest = &reading->recording->manifest;
	const struct perf_sample cause = manifest_cause_sample(manifest);
	struct task_name name;

	return manifest->cause.has_task && !reading->cli->filter.by_cpu &&
	       query_has_sample(&reading->query, &cause, &name);
}
