/*
 * Where no events are wanted from inside a call, a call site remembers the last few runs of outcomes that led
 * from it to its return. When such a run comes again, all of the call is passed at once.
 */
#pragma once

#include "lib/trace/outline.h"
#include "lib/trace/pt/fast-path-state.h"

HOT bool takes_memos(const struct fast_path *s)
{
	return s->writing == WRITES_NOTHING || s->writing == WRITES_OUTLINE;
}

HOT bool is_before_sample(struct fast_path *s, uint64_t time)
{
	struct walker *w = s->w;

	if (unlikely(time >= w->next_sample))
		w->next_sample = next_sample_time(w->cpu, s->range[-1].time);
	return time < w->next_sample;
}

/* The call has been pushed. One that an outline must keep spoils the memos of its callers too. */
HOT void begin_memo(struct fast_path *s, const struct block *callee)
{
	struct walker *w = s->w;
	struct return_address *entry = last_call(w);

	if (callee->entrance || !s->newest || !s->block->has_memos) {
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
		entry->range = s->range;
		entry->next_sample = is_before_sample(s, s->time) ? w->next_sample : 0;
	}
	s->plain_calls = MIN(s->plain_calls + 1, RETURN_STACK_SIZE);
}

/* The open range starts afresh, as after a return. */
HOT void leave_out_call(struct fast_path *s)
{
	s->range->start = s->block->offset + s->bias;
	s->range_instructions = s->instructions;
	s->w->left_out_at = s->time;
}

/* The call has been popped. Its outcomes are known only if all had been gathered when it was made. */
HOT void end_memo(struct fast_path *s)
{
	const struct walker *w = s->w;
	const struct return_address *entry = &w->returns[w->return_top % RETURN_STACK_SIZE];
	unsigned known = outcomes_in(entry->ends);
	unsigned count = s->gathered - entry->gathered + known - outcomes_in(s->ends);
	uint32_t instructions = (uint32_t)s->instructions - entry->instructions;

	s->plain_calls--;
	/* An outline keeps the last event of a chunk, and without further outcomes this may be it. */
	if (s->writing == WRITES_OUTLINE && s->ends && s->time < entry->next_sample) {
		s->range = entry->range;
		leave_out_call(s);
	}
	if (count >= known || instructions > UINT16_MAX) {
		s->plain_calls = s->writing == WRITES_NOTHING && count >= 64 ? 0 : s->plain_calls;
		return;
	}

	struct call_memo *memos = ((struct call_block *)entry->call)->memos;

	for (size_t i = MEMOS_KEPT - 1; i > 0; i--)
		memos[i] = memos[i - 1];
	memos[0] = (struct call_memo){(entry->bits >> (63 - count) | 1) << (63 - count),
				      (uint16_t)instructions, (uint16_t)(s->branches - entry->branches),
				      (uint16_t)(entry->budget - w->budget)};
}

/*
 * Returns false if no memo fits, or if the walk through the call would have done more than count: met a
 * sample or changed code, run out of budget, or pushed an older call off the return stack.
 */
HOT bool pass_memo(struct fast_path *s)
{
	struct walker *w = s->w;
	const struct call_memo *memos = ((const struct call_block *)s->block)->memos, *memo = NULL;
	struct block *next = s->block->next[EDGE_ONWARD];

	if (!s->newest)
		return false;
	if (!(uint32_t)s->ends)
		gather_more(s);
		/* One fits if it first differs from the outcomes at its closing 1, or later. */
#pragma GCC unroll 4
	for (const struct call_memo *c = memos; c < memos + MEMOS_KEPT; c++)
		memo = (c->outcomes ^ s->bits) >> 1 < (c->outcomes & -c->outcomes) ? c : memo;
	if (!memo)
		return false;

	unsigned count = 63 - (unsigned)__builtin_ctzll(memo->outcomes);
	uint64_t passed = s->ends >> (64 - count);
	const struct trace_event *last = s->event + count_ones(passed >> 1);

	if (unlikely(!(s->ends << count) || memo->blocks > w->budget ||
		     w->place.code.region.span.until <= w->horizon ||
		     w->return_count + count > RETURN_STACK_SIZE ||
		     (s->writing == WRITES_OUTLINE && !is_before_sample(s, last->time))))
		return false;
	w->budget -= memo->blocks;
	s->bits <<= count;
	s->ends <<= count;
	s->instructions += memo->instructions;
	s->branches += memo->branches;
	s->block = next;
	if (s->writing == WRITES_OUTLINE) {
		s->time = last->time;
		s->event = last + (passed & 1);
		leave_out_call(s);
	}
	return true;
}
