/* Samples, counted by thread name and call chain. */
#pragma once

#include "client/views/view.h"
#include "common/hashmap.h"

enum { STACK_TEXT_MAX = 2048 };

struct hot_stack {
	struct perf_sample sample; /* one of them */
	uint64_t count;
	const char *text; /* "COMM  STACK", safe to print */
	uint64_t chain[];
};

struct hot_stacks {
	struct hot_stack **stacks; /* once sorted, the hottest first */
	size_t count, capacity;
	struct hashmap index;
	uint64_t busy; /* samples that were not idle, which are all that it counts */
};

/* Adds the samples that pass the filters to what starts as zeros. */
int hot_stacks_count(const struct view *view, const struct recording_cpu *cpu, struct hot_stacks *hot);
void hot_stacks_sort(struct hot_stacks *hot);
void hot_stacks_done(struct hot_stacks *hot);

/* "main > parse > strlen": a sample's innermost frames, safe to print. Returns out. */
const char *stack_text(const struct view *view, const struct perf_sample *sample,
		       char out[static STACK_TEXT_MAX]);
/* The same, without the outer frames that do not fit. */
const char *stack_text_within(const struct view *view, const struct perf_sample *sample, size_t columns,
			      char out[static STACK_TEXT_MAX]);
/* symbolize_sample(), up to where the chain goes astray. */
size_t sound_frames(const struct view *view, const struct perf_sample *sample,
		    struct frame frames[static FRAMES_MAX]);
