/* Pieces of work that are taken and delivered in order, and done side by side in between. */
#pragma once

#include "common/base/util.h"

enum { PIPELINE_THREADS_MAX = 4, PIPELINE_SLOTS = 2 * PIPELINE_THREADS_MAX };

/* A piece keeps its slot from take() to deliver(). Of those two, only one runs at a time. */
struct pipeline_ops {
	int (*take)(void *context, size_t slot);                /* 1, or 0 if none is left */
	int (*work)(void *context, size_t slot, size_t thread); /* below PIPELINE_THREADS_MAX */
	int (*deliver)(void *context, size_t slot);
};

/* `threads` is as for choose_threads(). Returns 0 or the first error, after which nothing is delivered. */
int pipeline_run(unsigned threads, const struct pipeline_ops *ops, void *context);
