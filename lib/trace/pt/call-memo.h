/*
 * Where no events are wanted from inside a call, a call site remembers the last few runs of outcomes that led
 * from it to its return. When such a run comes again, all of the call is passed in one step.
 */
#pragma once

#include "lib/trace/outline.h"
#include "lib/trace/pt/fast-path-state.h"

HOT bool takes_courses(const struct sprint *s)
{
	return s->writing == WRITES_NOTHING || s->writing == WRITES_OUTLINE;
}

HOT bool is_before_sample(struct sprint *s, uint64_t time)
{
	struct walker *w = s->w;

	if (unlikely(time >= w->next_sample))
		w->next_sample = next_sample_time(w->cpu, s->event[-1].time);
	return time < w->next_sample;
}

/* The call has been pushed. One that an outline must keep spoils the courses of its callers too. */
HOT void begin_course(struct sprint *s, const struct block *callee)
{
	struct walker *w = s->w;
	struct return_address *entry = last_call(w);

	if (callee->entrance || !s->newest || !s->block->has_courses) {
		s->plain_calls = 0;
		return;
	}
	entry->bits = s->bits;
	entry->ends = s->ends;
	entry->gathered = s->gathered;
	entry->instructions = (uint32_t)s->instructions;
	entry->branches = (uint32_t)s->branches;
	entry->budget = (uint32_t)w->budget;
	if (s->writing == WRITES_OUTLINE) {
		entry->event = s->event;
		entry->next_sample = is_before_sample(s, s->time) ? w->next_sample : 0;
	}
	s->plain_calls = MIN(s->plain_calls + 1, RETURN_STACK_SIZE);
}

/* The open range starts afresh, as after a return. */
HOT void leave_out_call(struct sprint *s)
{
	s->event->start = s->block->offset + s->bias;
	s->range_instructions = s->instructions;
	s->w->left_out_at = s->time;
}

/* The call has been popped. Its outcomes are known only if all had been gathered when it was made. */
HOT void end_course(struct sprint *s)
{
	const struct walker *w = s->w;
	const struct return_address *entry = &w->returns[w->return_top % RETURN_STACK_SIZE];
	unsigned known = outcomes_in(entry->ends);
	unsigned count = s->gathered - entry->gathered + known - outcomes_in(s->ends);
	uint32_t instructions = (uint32_t)s->instructions - entry->instructions;

	s->plain_calls--;
	/* An outline keeps the last event of a chunk, and without further outcomes this may be it. */
	if (s->writing == WRITES_OUTLINE && s->ends && s->time < entry->next_sample) {
		s->event = entry->event;
		leave_out_call(s);
	}
	if (count >= known || instructions > UINT16_MAX) {
		s->plain_calls = s->writing == WRITES_NOTHING && count >= 64 ? 0 : s->plain_calls;
		return;
	}

	struct course *courses = ((struct call_block *)entry->call)->courses;

	for (size_t i = COURSES_KEPT - 1; i > 0; i--)
		courses[i] = courses[i - 1];
	courses[0] = (struct course){(entry->bits >> (63 - count) | 1) << (63 - count),
				     (uint16_t)instructions, (uint16_t)(s->branches - entry->branches),
				     (uint16_t)(entry->budget - w->budget)};
}

/*
 * Returns false if no course fits, or if the walk through the call would have done more than count: met a
 * sample or changed code, run out of budget, or pushed an older call off the return stack.
 */
HOT bool pass_course(struct sprint *s)
{
	struct walker *w = s->w;
	const struct course *courses = ((const struct call_block *)s->block)->courses, *course = NULL;
	struct block *next = s->block->next[EDGE_ONWARD];

	if (!s->newest)
		return false;
	if (!(uint32_t)s->ends)
		gather_more(s);
		/* One fits if it first differs from the outcomes at its closing 1, or later. */
#pragma GCC unroll 4
	for (const struct course *c = courses; c < courses + COURSES_KEPT; c++)
		course = (c->outcomes ^ s->bits) >> 1 < (c->outcomes & -c->outcomes) ? c : course;
	if (!course)
		return false;

	unsigned count = 63 - (unsigned)__builtin_ctzll(course->outcomes);
	uint64_t passed = s->ends >> (64 - count);
	const struct step *last = s->step + count_ones(passed >> 1);

	if (unlikely(!(s->ends << count) || course->blocks > w->budget ||
		     w->place.code.region.span.until <= w->horizon ||
		     w->return_count + count > RETURN_STACK_SIZE ||
		     (s->writing == WRITES_OUTLINE && !is_before_sample(s, last->time))))
		return false;
	w->budget -= course->blocks;
	s->bits <<= count;
	s->ends <<= count;
	s->instructions += course->instructions;
	s->branches += course->branches;
	s->block = next;
	if (s->writing == WRITES_OUTLINE) {
		s->time = last->time;
		s->step = last + (passed & 1);
		leave_out_call(s);
	}
	return true;
}
