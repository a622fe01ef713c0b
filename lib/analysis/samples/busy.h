/* Which samples count towards shares of CPU time, and what each weighs. */
#pragma once

#include "lib/analysis/reader.h"

struct busy_sample {
	const struct perf_sample *sample;
	struct task_name task;
	uint64_t weight;
	struct frame frames[FRAMES_MAX];
	size_t frame_count;
};

/* Returns 0, or a negative errno to stop. What it is given lasts only until it returns. */
typedef int busy_visitor(void *context, const struct busy_sample *busy);

/* Visits the CPU's samples that pass the query, are not idle, and lie in coverage_of_shares(). */
int busy_samples_visit(struct reader *reader, const struct query *query, const struct recording_cpu *cpu,
		       busy_visitor *visit, void *context);

#define SHARES_SPAN(query) SPAN_TEXT((query)->recording, coverage_of_shares(query))
