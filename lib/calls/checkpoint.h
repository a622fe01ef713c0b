/*
 * A thread's stack at some point of the first pass, from which a query can go on. Checkpoints share the
 * frames that they have in common. The first pass adds to each frame how its call ended, so that a query
 * which stops at a checkpoint can still leave every call as a whole replay does.
 */
#pragma once

#include "lib/calls/calls.h"

struct stack;
struct replay;

/* Where a stack was opened, which is where the calls of its lineage start. */
struct stack_opening {
	uint64_t time, position;
	int cpu;
};

/* Those that ran with no entry of the kernel beneath them so far, and would have named one. Or NULL. */
struct handlers {
	const struct function *syscall, *event;
};

/* What a call takes from its thread when it is left. */
struct thread_state {
	uint64_t now, off_cpu, interrupted, idle;
	uint64_t named_at;
	int32_t pid;
	int16_t cpu;
	bool adrift, leaving_handler;
};

/* All zeros is an empty one. The first of each list stands for none. */
struct saved_stacks {
	struct saved_frame *frames;
	size_t frame_count, frame_capacity;
	struct checkpoint *checkpoints;
	size_t checkpoint_count, checkpoint_capacity;
	struct closing *closings;
	size_t closing_count, closing_capacity;
	size_t size; /* of the frames and the checkpoints, in bytes */

	uint32_t *chain; /* of the checkpoint that is being restored */
	size_t chain_capacity;
};

/* The first pass. Failures go to the replay. */

/* Returns its number, from 1. */
uint32_t checkpoint_take(struct stack *stack);
/* The top is a saved frame, and is about to be left. */
void save_end_of_top(struct stack *stack, unsigned flags);
/* The top is the new floor, in place of one that was saved. */
void save_revealed_floor(struct stack *stack);
/* The stack has just been closed, and may turn out to have had more callers. */
void save_closing(struct stack *stack);
/* Once all lineages are complete: enters and leaves those callers. The stacks are by thread. */
void visit_late_callers(struct replay *replay, struct stack **stacks);

/* Queries. */

/* The replay has come to this checkpoint by itself, so the ends of its calls are known from now on. */
void checkpoint_reach(struct stack *stack, uint32_t number);
/* Whether that is so of every call that the query has shown. */
bool checkpoint_knows_ends(const struct stack *stack);
/* If it is: leaves the calls that end before the checkpoint, and makes the stack what it was there. */
void checkpoint_restore(struct stack *stack, uint32_t number);
/* Likewise: leaves all calls. */
void checkpoint_leave_all(struct stack *stack);

void saved_stacks_done(struct saved_stacks *saved);
