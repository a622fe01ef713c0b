/* Samples, weighed by thread name and call chain. */
#pragma once

#include "client/commands/reading.h"
#include "common/base/hashmap.h"

enum { STACK_TEXT_MAX = 2048 };

struct hot_stack {
	struct perf_sample sample; /* one of them */
	uint64_t count, weight;
	const char *text; /* "COMM  STACK", safe to print */
	uint64_t chain[];
};

struct hot_stacks {
	struct hot_stack **stacks; /* once sorted, the hottest first */
	size_t count, capacity;
	struct hashmap index;
	uint64_t busy, weight; /* of the samples that were not idle, which are all that it counts */
};

/*
 * From when on samples count towards shares. One CPU's ring may reach much further back than another's, and
 * its tasks would seem the busier for it. Whoever asks for a time or a task gets all the samples of that.
 */
uint64_t shares_since(const struct reading *reading);
/* " since -31 s", or "" if no sample is too old. Returns out. */
const char *shares_since_text(char out[static 48], const struct reading *reading);
#define SHARES_SINCE(reading) shares_since_text((char[48]){0}, (reading))
/* The weight of a sample that counts, and its task. 0 for one that is idle, too old, or filtered out. */
uint64_t busy_weight(const struct reading *reading, uint64_t since, const struct recording_cpu *cpu,
		     const struct perf_sample *sample, struct task_name *name);

/* Adds the samples that pass the filters to what starts as zeros. */
int hot_stacks_count(const struct reading *reading, const struct recording_cpu *cpu, struct hot_stacks *hot);
void hot_stacks_sort(struct hot_stacks *hot);
void hot_stacks_done(struct hot_stacks *hot);

/* "main > parse > strlen": a sample's innermost frames, safe to print. Returns out. */
const char *stack_text(const struct reading *reading, const struct perf_sample *sample,
		       char out[static STACK_TEXT_MAX]);
/* The same, without the outer frames that do not fit. */
const char *stack_text_within(const struct reading *reading, const struct perf_sample *sample, size_t columns,
			      char out[static STACK_TEXT_MAX]);
/* symbolize_sample(), up to where the chain goes astray. */
size_t sound_frames(const struct reading *reading, const struct perf_sample *sample,
		    struct frame frames[static FRAMES_MAX]);
