/*
 * One loop serves every command. It is compiled once for each enum writing, so that what a reader does not
 * need costs nothing. The traps:
 *
 * - How far it gets depends on the edges and memos that this thread has learnt, and so on which chunks it
 *   happened to decode. The events must not. So it does only what walk.c would do the same way, and stops
 *   before anything else: a new edge, patched code, a task switch, the deadline.
 * - Time goes to mispredicted branches and cache misses, not to instructions. What depends on the traced
 *   program's outcomes is therefore computed, and not branched on.
 * - A range is written before it is known to end, and the start of the next one behind it. So two flow events
 *   must be free at all times, and the one at chunk->count holds rubbish.
 * - A store through a flow event may alias anything, since it has bytes. What is read for each block is
 *   copied into struct fast_path, whose address must not escape to a function that is not inlined.
 * - The walker is stale meanwhile, but for its place, budget, anchor and return stack.
 */
#include "lib/trace/pt/fast-path.h"

#include <assert.h>

#include "lib/trace/pt/call-memo.h"

/* Runs the block and goes to the next. Whether that is a branch, and ends the range, is hard to predict. */
HOT void run(struct fast_path *f, struct block *next, unsigned taken, unsigned ends_range)
{
	const struct block *block = f->block;
	uint64_t bias = f->bias;

	f->instructions += block->instructions;
	f->branches += taken;
	f->block = next;
	if (f->writing == WRITES_NOTHING || (f->writing != WRITES_ALL && !ends_range))
		return;

	struct flow_event *range = f->range;

	if (f->writing == WRITES_OUTLINE && unlikely(next->entrance & FLOW_TO_SETJMP))
		f->plain_calls = 0;
	range->time = f->time;
	range->from = block->offset + block->size - block->last_size + bias;
	range->to = range[1].start = next->offset + bias;
	range->instructions = (uint32_t)(f->instructions - f->range_instructions);
	range->kind = FLOW_RANGE;
	range->branch = block->kind;
	range->size = block->last_size;
	range->flags = next->entrance;
	/* Unless the range ends here, the next block overwrites all of this but its start. */
	f->range_instructions += range->instructions & -ends_range;
	f->range += ends_range;
}

HOT unsigned ends_range(const struct fast_path *f, const struct block *next)
{
	return f->writing == WRITES_ALL || !(next->entrance & FLOW_TO_INSIDE);
}

HOT void push_return(struct fast_path *f)
{
	struct walker *w = f->w;
	struct return_address *entry = &w->returns[w->return_top++ % RETURN_STACK_SIZE];

	entry->address = f->block->offset + f->block->size + w->place.code.bias;
	entry->call = f->block;
	entry->section = w->place.section;
	w->return_count += w->return_count < RETURN_STACK_SIZE;
}

/* The block that a call returns to, if it is known and in this place. */
HOT struct block *return_site(const struct return_address *entry, const struct code_place *place)
{
	if (entry->section != place->section ||
	    entry->call->offset + entry->call->size + place->code.bias != entry->address)
		return NULL;
	return entry->call->next[EDGE_ONWARD];
}

HOT void pop_return(struct fast_path *f)
{
	f->w->return_top -= f->w->return_count > 0;
	f->w->return_count -= f->w->return_count > 0;
}

/*
 * The place of an address outside the current one, if going there needs nothing but a change of place: both
 * hold for all of the segment, and are the same process's.
 */
HOT const struct code_place *place_next_door(const struct fast_path *f, uint64_t address)
{
	struct walker *w = f->w;
	const struct code_place *place = &w->places[*walker_place_hint(w, address)];
	const struct region *region = &place->code.region;

	return address && place->section && !place->section->mode && place->pid == w->place.pid &&
			       code_region_holds(&place->code, address, w->time) &&
			       MIN(region->span.until, w->place.code.region.span.until) > w->horizon &&
			       !(region->mapping->map->flags & MAP_FLAG_MUTABLE)
		       ? place
		       : NULL;
}

/* The range that has just ended led there. */
HOT void arrive_in(struct fast_path *f, const struct code_place *place)
{
	f->w->place = *place;
	f->bias = place->code.bias;
	if (f->writing != WRITES_NOTHING)
		f->range[-1].to = f->range->start = f->block->offset + f->bias;
}

/* Each of these returns false, having changed nothing, if the case is not a common one. */

HOT bool pass_direct(struct fast_path *f)
{
	const struct block *block = f->block;
	struct block *next = block->next[EDGE_TAKEN];

	if (unlikely(!next || !f->w->budget))
		return false;
	/* A call to the next instruction only fetches its address, and the CPU does not track it. */
	if (block->kind == BRANCH_CALL && block->target != block->offset + block->size) {
		if (takes_memos(f) && block->has_memos && pass_memo(f))
			return true;
		push_return(f);
		if (takes_memos(f))
			begin_memo(f, next);
	} else if (block->kind == BRANCH_CALL) {
		f->plain_calls = 0;
	}
	f->w->budget--;
	run(f, next, 1, block->kind == BRANCH_CALL || ends_range(f, next));
	return true;
}

HOT bool pass_conditional(struct fast_path *f)
{
	unsigned taken = f->bits >> 63;
	struct block *next = f->block->next[taken];

	if (unlikely(!next))
		return false;
	use_outcome(f);
	run(f, next, taken, taken & ends_range(f, next));
	return true;
}

HOT bool pass_compressed_return(struct fast_path *f)
{
	struct walker *w = f->w;
	const struct return_address *entry = last_call(w);
	const struct code_place *place = &w->place;

	if (unlikely(!w->return_count || !(f->bits >> 63) || !w->recording->manifest.pt.return_compression))
		return false;
	if (entry->section != place->section && !(place = place_next_door(f, entry->address)))
		return false;

	struct block *next = return_site(entry, place);

	if (unlikely(!next))
		return false;
	pop_return(f);
	use_outcome(f);
	run(f, next, 1, 1);
	if (place != &w->place)
		arrive_in(f, place);
	if (takes_memos(f) && f->plain_calls)
		end_memo(f);
	return true;
}

HOT bool pass_indirect(struct fast_path *f)
{
	struct walker *w = f->w;
	const struct trace_event *event = f->event;
	const struct code_place *place = &w->place;
	struct block *block = f->block, *next = NULL;

	if ((block->kind != BRANCH_RETURN && block->kind != BRANCH_INDIRECT_CALL &&
	     block->kind != BRANCH_INDIRECT_JUMP) ||
	    (event->flags & EVENT_IN_GUEST) || event->mode || event->time >= w->deadline)
		return false;
	if (event->ip - f->bias - place->section->start >= place->section->size &&
	    !(place = place_next_door(f, event->ip)))
		return false;

	uint64_t offset = event->ip - place->code.bias;

	/* Two guesses save the lookup, but only the packet is to be believed: a retpoline returns elsewhere.
	 */
	if (block->kind == BRANCH_RETURN && w->return_count)
		next = return_site(last_call(w), place);
	else if (place == &w->place)
		next = block->next[EDGE_TAKEN];
	if (!next || next->offset != offset)
		next = hashmap_get(&place->section->blocks, offset);
	if (unlikely(!next))
		return false;
	/* A memo holds outcomes and no address, and a mismatch takes events back to the anchor, which moves
	 * here. */
	f->plain_calls = 0;
	if (block->kind == BRANCH_INDIRECT_CALL)
		push_return(f);
	else if (block->kind == BRANCH_RETURN)
		pop_return(f);
	use_outcome(f);
	run(f, next, 1, 1);
	if (place != &w->place)
		arrive_in(f, place);
	else
		block->next[EDGE_TAKEN] = next;
	w->anchor = (struct progress){f->range ? (size_t)(f->range - w->chunk->events) : w->chunk->count,
				      f->instructions, f->branches, w->state.switch_index, event->ip};
	return true;
}

HOT bool pass_outside(struct fast_path *f)
{
	struct walker *w = f->w;
	uint64_t address = f->block->offset + f->bias;
	const struct code_place *place = place_next_door(f, address);
	struct block *next = place ? hashmap_get(&place->section->blocks, address - place->code.bias) : NULL;

	if (unlikely(!next || !w->budget))
		return false;
	/* A memo must hold whenever, and in whichever process, its call is made. */
	if (place->pid != KERNEL_PID || place->code.region.span.from > w->place.code.region.span.from ||
	    place->code.region.span.until < w->place.code.region.span.until)
		f->plain_calls = 0;
	w->budget--;
	w->place = *place;
	f->bias = place->code.bias;
	f->block = next;
	return true;
}

HOT bool pass(struct fast_path *f, bool has_bits)
{
	unsigned kind = f->block->kind;

	if (__builtin_expect_with_probability(kind == BRANCH_CONDITIONAL, true, 0.7))
		return has_bits && pass_conditional(f);
	if (kind == BRANCH_JUMP || kind == BRANCH_CALL)
		return pass_direct(f);
	if (unlikely(kind == BLOCK_OUTSIDE))
		return pass_outside(f);
	return has_bits ? kind == BRANCH_RETURN && pass_compressed_return(f) : pass_indirect(f);
}

HOT unsigned run_fast_path(struct walker *w, unsigned left, enum writing writing)
{
	bool counting = writing == WRITES_NOTHING;
	struct flow_chunk *chunk = w->chunk;
	const struct flow_event *last = counting ? NULL : chunk->events + chunk->capacity - 1;
	struct fast_path f = {
		.w = w,
		.writing = writing,
		.bias = w->place.code.bias,
		.block = w->block,
		.event = w->event,
		.time = left < event_branches(w->event) ? w->event->time : w->time,
		.instructions = chunk->totals.instructions,
		.branches = chunk->totals.branches,
		.range = counting ? NULL : chunk->events + chunk->count,
		.range_instructions = w->range_instructions,
	};

	if (!counting)
		f.range->start = w->range_start;
	for (;;) {
		if (f.event->kind == EVENT_BITS) {
			gather_outcomes(&f, left);
			while ((counting || f.range < last) && pass(&f, true) && f.ends)
				;
		} else {
			f.ends = 1ULL << 63;
			f.newest = NULL;
			while ((counting || f.range < last) && pass(&f, false) && f.ends)
				;
		}
		catch_up(&f);
		if (f.ends || f.event == w->events_end || f.event[-1].time >= w->deadline ||
		    !(left = event_branches(f.event)))
			break;
	}
	if (f.event > w->event)
		w->time = f.event[-1].time;
	/* Between two trace events, it is the caller who goes on to the next. */
	f.event -= !f.ends;
	w->block = f.block;
	w->event = f.event;
	chunk->totals.instructions = f.instructions;
	chunk->totals.branches = f.branches;
	if (!counting) {
		chunk->count = (size_t)(f.range - chunk->events);
		w->range_start = f.range->start;
		w->range_instructions = f.range_instructions;
	}
	return f.ends ? (unsigned)__builtin_clzll(f.ends) + 1 : 0;
}

unsigned walk_fast_path(struct walker *w, unsigned left)
{
	assert(left && left <= event_branches(w->event));
	if (!w->place.section || w->place.section->mode)
		return left;
	if (w->skip_ranges)
		return run_fast_path(w, left, WRITES_NOTHING);
	if (w->chunk->count + 1 >= w->chunk->capacity)
		return left;
	if (!w->thinning || !w->graph.knows_functions)
		return run_fast_path(w, left, WRITES_ALL);
	return w->chunk->outlined ? run_fast_path(w, left, WRITES_OUTLINE)
				  : run_fast_path(w, left, WRITES_THINLY);
}
