/*
 * Stands between a replay and its visitor, and adds the inlined functions to every stack as calls. The
 * visitor sees copies of the real calls. docs/call-rules.md says where an inlined call begins and ends.
 */
#pragma once

#include "lib/calls/blocks.h"
#include "lib/calls/functions.h"

struct inliner {
	struct call_visitor filter; /* for the replay */
	const struct call_visitor *visitor;
	const struct query *query;
	struct functions *functions;
	struct blocks blocks;
	struct inlining_thread *threads;
	size_t thread_count;
	struct shadow *spare;
};

/* It must not be moved afterwards. */
int inliner_init(struct inliner *inliner, struct functions *functions, size_t thread_count,
		 const struct query *query, const struct call_visitor *visitor);
void inliner_done(struct inliner *inliner);
