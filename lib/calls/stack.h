/*
 * A thread's stack of calls, and their times. A stack that starts in the middle of things has callers that
 * only later returns reveal. The first pass notes them, and later replays put them underneath from the
 * start. The rules never look beneath the `floor`, so that every replay decides alike.
 */
#pragma once

#include "lib/calls/checkpoint.h"
#include "lib/calls/continuity.h"
#include "lib/calls/survivors.h"

/* Beyond these, a stack starts afresh. */
enum { DEPTH_MAX = 8192, PARKED_MAX = 256 };

/* How far a call through the PLT has got. */
enum resolution { RESOLUTION_NONE, RESOLUTION_PENDING, RESOLUTION_RUNNING };

struct stack_frame {
	struct call call; /* until it is left, its three times hold the thread's totals at its start */
	struct stack_frame *below;
	uint64_t return_address; /* 0 for a tail call, and where it is not known */
	uint64_t landing;        /* where its last setjmp() returned to */
	bool hidden;             /* a stub, or something that a stub called */
	bool shown;              /* a query's visitor has entered it */
	uint8_t resolution;
	uint32_t saved; /* among the checkpoints' frames; 0 if none holds it */
};

struct caller {
	const struct function *function;
	uint64_t address,
		mapped_at;  /* if a return revealed it: where that went, and since when that was code */
	uint64_t stands_at; /* the site of its callee; 0 if not known */
	uint8_t flags, kind;
};

/* One unbroken life of a stack. */
struct lineage {
	struct caller *callers; /* innermost first: where it started, then each that was revealed, sampled or
				   inherited */
	size_t count, capacity;
	bool rooted; /* the outermost has no caller */

	/* A sample's call chain, from the next caller on. */
	const struct perf_sample *sample;
	size_t next_in_chain;

	struct crossing crossing; /* the gap that it follows */
	size_t cut_floor;         /* its last floor, among the survivors' frames; else 0 */
};

/* The stack of a context that swapcontext() left. It does not change, so checkpoints share it. */
struct parked {
	size_t references;
	uint64_t resume_at;
	size_t lineage, revealed;
	size_t count;
	struct stack_frame frames[]; /* outermost first, the floor too */
};

struct replay;

struct stack {
	struct thread thread;
	struct replay *replay;
	struct stack_frame *top, *floor; /* NULL if there is no stack */
	size_t height;                   /* from the floor up */
	size_t lineage, revealed;        /* the floor is that lineage's callers[revealed] */
	uint64_t now, position;
	uint64_t site; /* for a call without a return address, while the rules follow its branch */
	uint64_t off_cpu, interrupted, idle; /* since it was opened */
	bool adrift;                         /* tracing resumed somewhere inside the top's callees */
	bool leaving_handler; /* a signal handler has returned, so the next system call restores its context
			       */
	struct parked **parked;
	size_t parked_count, parked_capacity;

	uint64_t running_since, stopped_at;

	/* For the first pass, which must make up for the callers that it does not know yet. */
	struct stack_opening opening;
	struct handlers handlers;
	uint32_t saved_floor;
};

struct listed_gap {
	uint64_t time;
	struct gap gap;
	int cpu;
};

/* What outlasts one thread's stack. */
struct replay {
	struct recording *recording;
	struct functions functions;
	const struct call_visitor *visitor; /* may be NULL */
	bool learning;                      /* in the first pass */
	struct lineage *lineages;
	size_t lineage_count, lineage_capacity, next_lineage;
	struct survivors survivors;
	struct stack_frame *spare;
	struct continuity continuity;
	struct saved_stacks saved;
	struct listed_gap *gaps; /* for an index, in the order of the first pass */
	size_t gap_count, gap_capacity;
	bool lists_gaps, keeps_recorder;
	bool outlined; /* the first pass was of an outline */
	uint64_t findings,
		first_findings; /* stacks opened and callers revealed: in this replay, and in the first */
	int result;             /* the first failure */
};

static inline uint64_t lineage_site(const struct lineage *lineage, size_t index)
{
	return index + 1 < lineage->count ? lineage->callers[index + 1].stands_at : 0;
}

static inline void replay_note(struct replay *replay, int result)
{
	if (unlikely(result < 0) && replay->result == 0)
		replay->result = result;
}

#define VISIT(replay, callback, ...)                                                                         \
	do {                                                                                                 \
		const struct call_visitor *visitor_ = (replay)->visitor;                                     \
		if (visitor_ && visitor_->callback && (replay)->result == 0)                                 \
			replay_note(replay, visitor_->callback(visitor_->context, __VA_ARGS__));             \
	} while (0)

/* Ends the stack, if there is one, with every call unfinished. */
void stack_close(struct stack *stack);
/* Likewise, and starts another in this function. `entered` says that it has just been. */
void stack_open(struct stack *stack, const struct function *function, bool entered);
/* The floor has returned to an address in this function. */
void stack_reveal(struct stack *stack, const struct function *function, uint64_t address);
void stack_push(struct stack *stack, const struct function *function, enum call_kind kind, unsigned flags,
		uint64_t return_address);
/* Leaves every call above this one, which is the floor or higher. */
void stack_unwind_to(struct stack *stack, const struct stack_frame *frame);
/* Leaves every call down to the floor, and that too: nothing that is traced lies beneath. */
void stack_finish(struct stack *stack);

/* For checkpoints, which build stacks and take them down by what they have saved. */

/* Puts a copy of a frame on top, unseen by the visitor. */
void stack_put_frame(struct stack *stack, const struct stack_frame *model);
/* Enters the callers of the stack's lineage from the outermost down to callers[innermost]. */
void stack_enter_callers(struct stack *stack, size_t innermost, unsigned flags);
/* Names the kernel's entry that a call lies in, or is, as if it had called these. The call may be NULL. */
void call_name_entry(struct call *call, struct handlers handlers);
void stack_leave_top(struct stack *stack, unsigned flags);
void stack_forget_parked(struct stack *stack);
void parked_release(struct parked *parked);

/* Since when the code at an address of the thread has been mapped; 0 if none is. */
uint64_t stack_mapped_at(const struct stack *stack, uint64_t address);

/* Keeps the stack beneath the top for the return that it waits for, and closes it. */
void stack_park(struct stack *stack);
/* Takes up the one of the `count` oldest parked stacks that waits for this return, if it is clear which. */
bool stack_resume(struct stack *stack, uint64_t address, size_t count);

/* Learns the callers of the floor from a sample of this instant, if that can be lined up with the stack. */
void stack_take_sample(struct stack *stack, const struct perf_sample *sample);
/* After the first pass: adds the callers that only samples show. */
void lineages_complete(struct replay *replay);

bool lineage_add_caller(struct replay *replay, struct lineage *lineage, struct caller caller);
/* As calls_add_callers(). */
int lineage_add_callers(const struct replay *replay, struct call_copies *copies);

/* Makes it as it was before its thread first ran. */
void stack_reset(struct stack *stack);
void replay_done(struct replay *replay);
