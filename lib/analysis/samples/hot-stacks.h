/* Busy samples, weighed by thread name, task_tag() and innermost frames. */
#pragma once

#include "lib/analysis/profile.h"

enum { STACK_TEXT_MAX = 2048 };

struct hot_stack {
	const struct perf_sample *sample; /* the first of them */
	uint64_t count, weight;
	char *text; /* "COMM TAG  STACK", safe to print */
};

/* All zeros is an empty one. It must not be moved. */
struct hot_stacks {
	struct profile profile;   /* its root has the count and the weight of all */
	struct hot_stack *stacks; /* once finished; the hottest first */
	size_t count, capacity;
};

int hot_stacks_add_cpu(struct reader *reader, const struct query *query, const struct recording_cpu *cpu,
		       struct hot_stacks *hot);
int hot_stacks_finish(struct reader *reader, struct hot_stacks *hot);
void hot_stacks_done(struct hot_stacks *hot);

/* The innermost frames, with the inlined ones, and one more if there are more. Returns their count. */
size_t hot_stack_frames(struct reader *reader, const struct perf_sample *sample,
			struct frame frames[static FRAMES_MAX]);
/* How many of the innermost frames tell one hot stack from another. */
size_t hot_stack_depth(const struct frame *frames, size_t count);
/* "... > parse > strlen": the innermost `shown` frames, at most hot_stack_depth(). Returns out. */
const char *hot_stack_text(const struct frame *frames, size_t count, size_t shown,
			   char out[static STACK_TEXT_MAX]);
