/* The part of a recording that a query chooses, as a snapshot of its own. */
#pragma once

#include "common/format/snapshot-parts.h"
#include "lib/analysis/reader.h"

#define TRIM_ALONE 1U /* keeps no trace in which another task ran too, and no other task's id */

/* Fills empty parts. Returns 0 or a negative errno, with `error` if there is more to say. */
int trim_recording(struct reader *reader, const struct query *query, unsigned flags,
		   struct snapshot_parts *parts, struct error *error);

/* For the steps of trimming. */

struct trim {
	struct reader *reader;
	const struct query *query;
	unsigned flags;
	struct snapshot_parts *parts;
	uint64_t first, last; /* the times that what was kept lies between; first > last if nothing was */
	struct error *error;
};

/* Adds what is chosen of a CPU's streams. */
int trim_cpu(struct trim *trim, const struct recording_cpu *cpu);

/* A wait's end is known only from all the switches of all CPUs. */
static inline bool trim_keeps_waits(const struct query *query)
{
	return !query->cpus;
}

static inline bool trim_keeps_cause(const struct query *query)
{
	const struct manifest *manifest = &query->recording->manifest;
	const struct perf_sample cause = manifest_cause_sample(manifest);
	struct task_name name;

	return manifest->cause.has_task && !query->cpus && query_has_sample(query, &cause, &name);
}
