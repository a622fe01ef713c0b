/* Each thread's nested calls. All lines are gathered first, since a call's duration comes before its callees.
 */
#pragma once

#include "lib/analysis/calls/tree-lines.h"
#include "lib/analysis/reader.h"

/* All zeros keeps every call. */
struct tree_options {
	unsigned depth;        /* only this many levels, of those that the others leave */
	uint64_t min_duration; /* of calls and waits */
	bool without_user, without_kernel;
	void (*after_spill)(void); /* lines have gone to a file, and their memory has been freed */
};

/* The tree of one thread. It has at least one line. */
struct tree_section {
	const struct task_name
		*name; /* NULL for gaps that belong to no thread that is shown; those come last */
	bool callers_unknown;
	struct tree_lines *lines;
};

struct call_tree {
	struct tree_section *sections;
	size_t count;

	struct tree_store store;
	struct tree_thread *threads;
	size_t thread_count;
	struct tree_lines other_gaps;
	struct calls *own_calls; /* if it did not use the reader's */
};

int call_tree_make(struct reader *reader, const struct query *query, const struct tree_options *options,
		   struct call_tree **result, struct error *error);
void call_tree_free(struct call_tree *tree);
DEFINE_CLEANUP(struct call_tree *, call_tree_free)
