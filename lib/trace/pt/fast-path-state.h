/* What a sprint keeps in registers, and how outcomes get there. For pt-sprint.c, where all of it is inlined.
 */
#pragma once

#include "lib/trace/pt/walker.h"

#define HOT static ALWAYS_INLINE

enum writing { WRITES_NOTHING, WRITES_OUTLINE, WRITES_THINLY, WRITES_ALL };

/* The part of a walker that changes with each block, apart from it so that it can stay in registers. */
struct sprint {
	struct walker *w;
	enum writing writing;
	struct block *block;
	const struct step *step;   /* of the next branch */
	uint64_t bits;             /* the outcomes of several steps, from the top */
	uint64_t ends;             /* marks the last branch of each of those steps */
	const struct step *newest; /* the last of them */
	uint32_t gathered;         /* how many outcomes have been put there so far */
	unsigned plain_calls;      /* on top of the return stack, whose courses can be noted */
	uint64_t bias;
	uint64_t time; /* of the last outcome or address */
	uint64_t instructions, branches;
	struct flow_event *event; /* the open range, whose start is filled in */
	uint64_t range_instructions;
};

HOT struct return_address *last_call(struct walker *w)
{
	return &w->returns[(w->return_top - 1) % RETURN_STACK_SIZE];
}

HOT void use_outcome(struct sprint *s)
{
	if (s->writing != WRITES_NOTHING) {
		s->time = s->step->time;
		s->step += s->ends >> 63;
	}
	s->bits <<= 1;
	s->ends <<= 1;
}

/* Plain x86-64 has no instruction for it, and the builtin is then a call. */
HOT unsigned count_ones(uint64_t word)
{
	word -= word >> 1 & 0x5555555555555555;
	word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
	return (unsigned)(((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}

/* Where nothing is written no time is needed, and the step is worked out only when the outcomes are left. */
HOT void catch_up(struct sprint *s)
{
	if (s->writing == WRITES_NOTHING)
		s->step = (s->newest ?: s->step) + 1 - (s->ends ? count_ones(s->ends) : 0);
}

HOT unsigned outcomes_in(uint64_t ends)
{
	return ends ? 64 - (unsigned)__builtin_ctzll(ends) : 0;
}

/* Where one step ends and the next begins is chance, and a branch for that would be mispredicted. */
HOT void gather_more(struct sprint *s)
{
	const struct step *step = s->newest, *end = s->w->steps_end;
	uint64_t deadline = s->w->deadline;
	unsigned room = (unsigned)__builtin_ctzll(s->ends);

	s->gathered += room;
	while (step->time < deadline && step + 1 < end && step[1].kind == STEP_BITS &&
	       step[1].count - 1U < room) {
		room -= (++step)->count;
		s->bits |= step->bits << room;
		s->ends |= 1ULL << room;
	}
	s->gathered -= room;
	s->newest = step;
}

HOT void gather_outcomes(struct sprint *s, unsigned left)
{
	s->bits = s->step->bits << (64 - left);
	s->ends = 1ULL << (64 - left);
	s->gathered += left;
	s->newest = s->step;
	gather_more(s);
}
