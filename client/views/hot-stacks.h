/* Samples, counted by thread name and call chain. */
#pragma once

#include "client/views/view.h"

enum { STACK_TEXT_MAX = 2048 };

struct hot_stack {
	const struct perf_sample *sample; /* one of them */
	uint64_t count;
	char text[]; /* "COMM  STACK", safe to print */
};

struct hot_stacks {
	struct hot_stack **stacks; /* the hottest first */
	size_t count, capacity;
	uint64_t busy; /* samples that were not idle, which are all that it counts */
};

/* Of the samples that pass the filters. hot_stacks_done() is needed after a failure too. */
int hot_stacks_count(const struct view *view, struct hot_stacks *hot);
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
