/*
 * Stands between a replay and its visitor, and lets through what a query covers. A call is shown, with its
 * callers, at the first instant of it that is covered. So the visitor cannot tell where the replay began.
 */
#pragma once

#include "lib/calls/stack.h"

struct scope {
	struct call_visitor filter; /* for the replay */
	const struct call_visitor *visitor;
	const struct query *query;
	size_t gaps; /* how many the replay has come to, covered or not */

	/* Of query->call. */
	struct call *root, *root_parent; /* while it is shown */
	const struct thread *root_thread;
	bool root_is_cut, root_left;
	uint64_t root_left_at; /* the position */

	/* The last answer of query_has_task(). */
	struct task_id task;
	struct time_span named;
	bool has_task;

	struct call **unshown;
	size_t unshown_capacity;
};

/* It must not be moved afterwards. */
void scope_init(struct scope *scope, const struct query *query, const struct call_visitor *visitor);
/* Whether nothing more of this thread can be covered. */
bool scope_is_past(const struct scope *scope, const struct stack *stack);
void scope_done(struct scope *scope);
