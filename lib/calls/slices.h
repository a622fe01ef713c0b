/* The parts of the CPUs' flows in which one call ran, exact to the event. */
#pragma once

#include "lib/calls/calls.h"

struct chunk_start {
	struct flow_position place;
	uint64_t position; /* the sum of flow_event_length() so far */
};

struct flow_slice {
	size_t cpu_index;
	struct task_id task;
	const struct chunk_start *start, *end; /* it lies between these */
	uint64_t from, until; /* positions: it has the events after the one, up to the other */
	bool with_branch;     /* and the branch of the event at `from` */
};

struct kept_event {
	size_t cpu_index;
	struct flow_event event;
};

/* All zeros is one without slices. */
struct call_flow {
	const struct recording *recording;
	struct flow *flow;
	struct flow_slice *slices;
	size_t count, capacity;

	size_t begun;                        /* how many slices have been */
	const struct flow_event *next, *end; /* of the flow's batch */
	uint64_t position;
	struct flow_event opening[2];

	/* An inlined call begins and ends within ranges, so it has copies of its parts in place of slices. */
	struct kept_event *kept;
	size_t kept_count, kept_capacity, next_kept;
};

int call_flow_add(struct call_flow *flow, const struct flow_slice *slice);
/* A visitor's `execute`. */
int call_flow_keep(void *context, struct thread *thread, const struct executed_range *executed);
