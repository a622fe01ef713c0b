/*
 * What the fast path keeps in registers, and how outcomes get there. For fast-path.c, where all of it is
 * inlined.
 */
#pragma once

#include "lib/trace/pt/walker.h"

#define HOT static ALWAYS_INLINE

enum writing {
	WRITES_NOTHING, /* but counts */
	WRITES_OUTLINE, /* as thinly, less the calls that it can tell an outline would leave out */
	WRITES_THINLY,  /* a direct jump to the inside of a function ends no range */
	WRITES_ALL,
};

/*
 * The part of a walker that changes with each block, apart from it so that it can stay in registers. With the
 * TNT packets "TN" and "NNT" to come, `bits` is 10001000... and `ends` is 01001000...; a branch shifts both
 * left, and none is left when `ends` is 0.
 */
struct fast_path {
	struct walker *w;
	enum writing writing;
	struct block *block;
	const struct trace_event *event;  /* of the next branch */
	uint64_t bits;                    /* the outcomes of several trace events, from the top */
	uint64_t ends;                    /* marks the last branch of each of those trace events */
	const struct trace_event *newest; /* the last of them; NULL while it follows an EVENT_TARGET */
	uint32_t gathered;                /* how many outcomes have been put there so far */
	unsigned plain_calls;             /* on top of the return stack, whose memos can be noted */
	uint64_t bias;
	uint64_t time; /* of the last outcome or address */
	uint64_t instructions, branches;
	struct flow_event *range; /* the open range, whose start is filled in */
	uint64_t range_instructions;
};

HOT struct return_address *last_call(struct walker *w)
{
	return &w->returns[(w->return_top - 1) % RETURN_STACK_SIZE];
}

HOT void use_outcome(struct fast_path *f)
{
	if (f->writing != WRITES_NOTHING) {
		f->time = f->event->time;
		f->event += f->ends >> 63;
	}
	f->bits <<= 1;
	f->ends <<= 1;
}

/* Plain x86-64 has no instruction for it, and the builtin is then a call. */
HOT unsigned count_ones(uint64_t word)
{
	word -= word >> 1 & 0x5555555555555555;
	word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
	return (unsigned)(((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}

/*
 * Where nothing is written no time is needed, and the trace event is worked out only when the outcomes are
 * left.
 */
HOT void catch_up(struct fast_path *f)
{
	if (f->writing == WRITES_NOTHING)
		f->event = (f->newest ?: f->event) + 1 - (f->ends ? count_ones(f->ends) : 0);
}

HOT unsigned outcomes_in(uint64_t ends)
{
	return ends ? 64 - (unsigned)__builtin_ctzll(ends) : 0;
}

/* Where one trace event ends and the next begins is chance, and a branch for that would be mispredicted. */
HOT void gather_more(struct fast_path *f)
{
	const struct trace_event *event = f->newest, *end = f->w->events_end;
	uint64_t deadline = f->w->deadline;
	unsigned room = (unsigned)__builtin_ctzll(f->ends);

	f->gathered += room;
	while (event->time < deadline && event + 1 < end && event[1].kind == EVENT_BITS &&
	       event[1].count - 1U < room) {
		room -= (++event)->count;
		f->bits |= event->bits << room;
		f->ends |= 1ULL << room;
	}
	f->gathered -= room;
	f->newest = event;
}

HOT void gather_outcomes(struct fast_path *f, unsigned left)
{
	f->bits = f->event->bits << (64 - left);
	f->ends = 1ULL << (64 - left);
	f->gathered += left;
	f->newest = f->event;
	gather_more(f);
}
