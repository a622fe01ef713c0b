/*
 * Where no events are wanted from inside a call, a call site remembers the last few runs of outcomes that led
 * from it to its return. When such a run comes again, all of the call is passed at once.
 */
#pragma once

#include "lib/trace/outline.h"
#include "lib/trace/pt/fast-path-state.h"

HOT bool takes_memos(const struct fast_path *f)
{
	return f->writing == WRITES_NOTHING || f->writing == WRITES_OUTLINE;
}

HOT bool is_before_sample(struct fast_path *f, uint64_t time)
{
	struct walker *w = f->w;

	if (unlikely(time >= w->next_sample))
		w->next_sample = next_sample_time(w->cpu, f->range[-1].time);
	return time < w->next_sample;
}

/* The call has been pushed. One that an outline must keep spoils the memos of its callers too. */
HOT void begin_memo(struct fast_path *f, const struct block *callee)
{
	struct walker *w = f->w;
	struct return_address *entry = last_call(w);

	if (callee->entrance || !f->newest || !f->block->has_memos) {
		f->plain_calls = 0;
		return;
	}
	entry->bits = f->bits;
	entry->ends = f->ends;
	entry->gathered = f->gathered;
	entry->instructions = (uint32_t)f->instructions;
	entry->branches = (uint32_t)f->branches;
	entry->budget = (uint32_t)w->budget;
	if (f->writing == WRITES_OUTLINE) {
		entry->range = f->range;
		entry->next_sample = is_before_sample(f, f->time) ? w->next_sample : 0;
	}
	f->plain_calls = MIN(f->plain_calls + 1, RETURN_STACK_SIZE);
}

/* The open range starts afresh, as after a return. */
HOT void leave_out_call(struct fast_path *f)
{
	f->range->start = f->block->offset + f->bias;
	f->range_instructions = f->instructions;
	f->w->left_out_at = f->time;
}

/* The call has been popped. Its outcomes are known only if all had been gathered when it was made. */
HOT void end_memo(struct fast_path *f)
{
	const struct walker *w = f->w;
	const struct return_address *entry = &w->returns[w->return_top % RETURN_STACK_SIZE];
	unsigned known = outcomes_in(entry->ends);
	unsigned count = f->gathered - entry->gathered + known - outcomes_in(f->ends);
	uint32_t instructions = (uint32_t)f->instructions - entry->instructions;

	f->plain_calls--;
	/* An outline keeps the last event of a chunk, and without further outcomes this may be it. */
	if (f->writing == WRITES_OUTLINE && f->ends && f->time < entry->next_sample) {
		f->range = entry->range;
		leave_out_call(f);
	}
	if (count >= known || instructions > UINT16_MAX) {
		f->plain_calls = f->writing == WRITES_NOTHING && count >= 64 ? 0 : f->plain_calls;
		return;
	}

	struct call_memo *memos = ((struct call_block *)entry->call)->memos;

	for (size_t i = MEMOS_KEPT - 1; i > 0; i--)
		memos[i] = memos[i - 1];
	memos[0] = (struct call_memo){(entry->bits >> (63 - count) | 1) << (63 - count),
				      (uint16_t)instructions, (uint16_t)(f->branches - entry->branches),
				      (uint16_t)(entry->budget - w->budget)};
}

/*
 * Returns false if no memo fits, or if the walk through the call would have done more than count: met a
 * sample or changed code, run out of budget, or pushed an older call off the return stack.
 */
HOT bool pass_memo(struct fast_path *f)
{
	struct walker *w = f->w;
	const struct call_memo *memos = ((const struct call_block *)f->block)->memos, *memo = NULL;
	struct block *next = f->block->next[EDGE_ONWARD];

	if (!f->newest)
		return false;
	if (!(uint32_t)f->ends)
		gather_more(f);
		/* One fits if it first differs from the outcomes at its closing 1, or later. */
#pragma GCC unroll 4
	for (const struct call_memo *c = memos; c < memos + MEMOS_KEPT; c++)
		memo = (c->outcomes ^ f->bits) >> 1 < (c->outcomes & -c->outcomes) ? c : memo;
	if (!memo)
		return false;

	unsigned count = 63 - (unsigned)__builtin_ctzll(memo->outcomes);
	uint64_t passed = f->ends >> (64 - count);
	const struct trace_event *last = f->event + count_ones(passed >> 1);

	if (unlikely(!(f->ends << count) || memo->blocks > w->budget ||
		     w->place.code.region.span.until <= w->horizon ||
		     w->return_count + count > RETURN_STACK_SIZE ||
		     (f->writing == WRITES_OUTLINE && !is_before_sample(f, last->time))))
		return false;
	w->budget -= memo->blocks;
	f->bits <<= count;
	f->ends <<= count;
	f->instructions += memo->instructions;
	f->branches += memo->branches;
	f->block = next;
	if (f->writing == WRITES_OUTLINE) {
		f->time = last->time;
		f->event = last + (passed & 1);
		leave_out_call(f);
	}
	return true;
}
