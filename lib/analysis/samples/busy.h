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

/* Visits the CPU's samples that pass the query, are not idle, and are not from before shares_since(). */
int busy_samples_visit(struct reader *reader, const struct query *query, const struct recording_cpu *cpu,
		       busy_visitor *visit, void *context);

/*
 * From when on samples count towards shares. One CPU's ring may reach much further back than another's, and
 * its tasks would seem the busier for it. Whoever asks for a time or a task gets all the samples of that.
 */
uint64_t shares_since(const struct query *query);
/* " since -31 s", or "" if no sample is too old. Returns out. */
const char *shares_since_text(char out[static 48], const struct query *query);
#define SHARES_SINCE(query) shares_since_text((char[48]){0}, (query))
