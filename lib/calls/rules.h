/* What each kind of branch does to a stack. docs/call-rules.md gives the reasons. */
#pragma once

#include "lib/calls/stack.h"

/* The branch of a range that leads nowhere in the trace. */
struct departure {
	uint64_t next; /* the address behind it */
	uint8_t branch;
};

/* Makes sure that there is a stack, for execution that is at this address. */
void follow_presence(struct stack *stack, uint64_t address);
/* A range that has a stack, and a branch with both ends in the trace. */
void follow_branch(struct stack *stack, const struct flow_event *range);
/* The branch left the trace, for `to` if that is not 0. */
void follow_departure(struct stack *stack, const struct departure *departure, uint64_t to);
/* Execution came into the trace here, with nothing missed that is ever traced. */
void follow_arrival(struct stack *stack, uint64_t address);
/* Whether what runs at this address only passes a branch on. There is a stack. */
bool runs_in_thunk(struct stack *stack, uint64_t address);
