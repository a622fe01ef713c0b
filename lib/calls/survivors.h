/*
 * The callers that outlive a gap. Where only code is missing the packets go on, and a call cannot end without
 * one: a TIP to its caller, or a taken outcome if it was made since the last PSB. The first pass notes the
 * stack at such a gap and its packets. Once the callers of that stack are known too, those that no packet can
 * have ended are put beneath the stack that follows.
 */
#pragma once

#include "lib/calls/functions.h"

struct stack;
struct replay;
struct lineage;

/* A stack that a gap cut, and the packets of that gap. */
struct crossing {
	size_t top; /* in `frames`; 0 if nothing can have survived */
	size_t first_clue, clue_count;
	uint64_t end; /* the address at which the flow was found again */
};

struct survivors {
	struct cut_frame *frames; /* the first stands for none */
	size_t frame_count, frame_capacity;
	struct clue *clues;
	size_t clue_count, clue_capacity;
	struct crossing pending; /* of the thread that is being replayed */
};

/* These four do something only in the first pass. The first comes just before the stack is closed. */
void survivors_enter_gap(struct stack *stack);
void survivors_note(struct stack *stack, const struct unfollowed *packets);
/* The stack has been opened anew where the gap ends. */
void survivors_leave_gap(struct stack *stack, uint64_t address);
/* Anything may have happened in the gap, if there is one. */
void survivors_forget(struct replay *replay);

/* After lineages_complete(): adds the survivors to the lineages that no sample has completed. */
void survivors_inherit(struct replay *replay);
void survivors_done(struct survivors *survivors);
