#include "lib/trace/pt/fast-path.h"

#include "lib/trace/pt/call-memo.h"

/* Runs the block and goes to the next. Whether that is a branch, and ends the range, is hard to predict. */
HOT void run(struct fast_path *s, struct block *next, unsigned taken, unsigned ends_range)
{
	const struct block *block = s->block;
	uint64_t bias = s->bias;

	s->instructions += block->instructions;
	s->branches += taken;
	s->block = next;
	if (s->writing == WRITES_NOTHING || (s->writing != WRITES_ALL && !ends_range))
		return;

	struct flow_event *range = s->range;

	if (s->writing == WRITES_OUTLINE && unlikely(next->entrance & FLOW_TO_SETJMP))
		s->plain_calls = 0;
	range->time = s->time;
	range->from = block->offset + block->size - block->last_size + bias;
	range->to = range[1].start = next->offset + bias;
	range->instructions = (uint32_t)(s->instructions - s->range_instructions);
	range->kind = FLOW_RANGE;
	range->branch = block->kind;
	range->size = block->last_size;
	range->flags = next->entrance;
	s->range_instructions += range->instructions & -ends_range;
	s->range += ends_range;
}

HOT unsigned ends_range(const struct fast_path *s, const struct block *next)
{
	return s->writing == WRITES_ALL || !(next->entrance & FLOW_TO_INSIDE);
}

HOT void push_return(struct fast_path *s)
{
	struct walker *w = s->w;
	struct return_address *entry = &w->returns[w->return_top++ % RETURN_STACK_SIZE];

	entry->address = s->block->offset + s->block->size + w->place.code.bias;
	entry->call = s->block;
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

HOT void pop_return(struct fast_path *s)
{
	s->w->return_top -= s->w->return_count > 0;
	s->w->return_count -= s->w->return_count > 0;
}

/*
 * The place of an address outside the current one, if going there needs nothing but a change of place: both
 * hold for all of the segment, and are the same process's.
 */
HOT const struct code_place *place_next_door(const struct fast_path *s, uint64_t address)
{
	struct walker *w = s->w;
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
HOT void arrive_in(struct fast_path *s, const struct code_place *place)
{
	s->w->place = *place;
	s->bias = place->code.bias;
	if (s->writing != WRITES_NOTHING)
		s->range[-1].to = s->range->start = s->block->offset + s->bias;
}

/* Each of these returns false, having changed nothing, if the case is not a common one. */

HOT bool pass_direct(struct fast_path *s)
{
	const struct block *block = s->block;
	struct block *next = block->next[EDGE_TAKEN];

	if (unlikely(!next || !s->w->budget))
		return false;
	if (block->kind == BRANCH_CALL && block->target != block->offset + block->size) {
		if (takes_memos(s) && block->has_memos && pass_memo(s))
			return true;
		push_return(s);
		if (takes_memos(s))
			begin_memo(s, next);
	} else if (block->kind == BRANCH_CALL) {
		s->plain_calls = 0;
	}
	s->w->budget--;
	run(s, next, 1, block->kind == BRANCH_CALL || ends_range(s, next));
	return true;
}

HOT bool pass_conditional(struct fast_path *s)
{
	unsigned taken = s->bits >> 63;
	struct block *next = s->block->next[taken];

	if (unlikely(!next))
		return false;
	use_outcome(s);
	run(s, next, taken, taken & ends_range(s, next));
	return true;
}

HOT bool pass_compressed_return(struct fast_path *s)
{
	struct walker *w = s->w;
	const struct return_address *entry = last_call(w);
	const struct code_place *place = &w->place;

	if (unlikely(!w->return_count || !(s->bits >> 63) || !w->recording->manifest.pt.return_compression))
		return false;
	if (entry->section != place->section && !(place = place_next_door(s, entry->address)))
		return false;

	struct block *next = return_site(entry, place);

	if (unlikely(!next))
		return false;
	pop_return(s);
	use_outcome(s);
	run(s, next, 1, 1);
	if (place != &w->place)
		arrive_in(s, place);
	if (takes_memos(s) && s->plain_calls)
		end_memo(s);
	return true;
}

HOT bool pass_indirect(struct fast_path *s)
{
	struct walker *w = s->w;
	const struct trace_event *event = s->event;
	const struct code_place *place = &w->place;
	struct block *block = s->block, *next = NULL;

	if ((block->kind != BRANCH_RETURN && block->kind != BRANCH_INDIRECT_CALL &&
	     block->kind != BRANCH_INDIRECT_JUMP) ||
	    (event->flags & EVENT_IN_GUEST) || event->mode || event->time >= w->deadline)
		return false;
	if (event->ip - s->bias - place->section->start >= place->section->size &&
	    !(place = place_next_door(s, event->ip)))
		return false;

	uint64_t offset = event->ip - place->code.bias;

	if (block->kind == BRANCH_RETURN && w->return_count)
		next = return_site(last_call(w), place);
	else if (place == &w->place)
		next = block->next[EDGE_TAKEN];
	if (!next || next->offset != offset)
		next = hashmap_get(&place->section->blocks, offset);
	if (unlikely(!next))
		return false;
	s->plain_calls = 0;
	if (block->kind == BRANCH_INDIRECT_CALL)
		push_return(s);
	else if (block->kind == BRANCH_RETURN)
		pop_return(s);
	use_outcome(s);
	run(s, next, 1, 1);
	if (place != &w->place)
		arrive_in(s, place);
	else
		block->next[EDGE_TAKEN] = next;
	w->anchor = (struct progress){s->range ? (size_t)(s->range - w->chunk->events) : w->chunk->count,
				      s->instructions, s->branches, w->state.switch_index, event->ip};
	return true;
}

HOT bool pass_outside(struct fast_path *s)
{
	struct walker *w = s->w;
	uint64_t address = s->block->offset + s->bias;
	const struct code_place *place = place_next_door(s, address);
	struct block *next = place ? hashmap_get(&place->section->blocks, address - place->code.bias) : NULL;

	if (unlikely(!next || !w->budget))
		return false;
	/* A memo must hold whenever, and in whichever process, its call is made. */
	if (place->pid != KERNEL_PID || place->code.region.span.from > w->place.code.region.span.from ||
	    place->code.region.span.until < w->place.code.region.span.until)
		s->plain_calls = 0;
	w->budget--;
	w->place = *place;
	s->bias = place->code.bias;
	s->block = next;
	return true;
}

HOT bool pass(struct fast_path *s, bool has_bits)
{
	unsigned kind = s->block->kind;

	if (__builtin_expect_with_probability(kind == BRANCH_CONDITIONAL, true, 0.7))
		return has_bits && pass_conditional(s);
	if (kind == BRANCH_JUMP || kind == BRANCH_CALL)
		return pass_direct(s);
	if (unlikely(kind == BLOCK_OUTSIDE))
		return pass_outside(s);
	return has_bits ? kind == BRANCH_RETURN && pass_compressed_return(s) : pass_indirect(s);
}

HOT unsigned run_fast_path(struct walker *w, unsigned left, enum writing writing)
{
	bool counting = writing == WRITES_NOTHING;
	struct flow_chunk *chunk = w->chunk;
	const struct flow_event *last = counting ? NULL : chunk->events + chunk->capacity - 1;
	struct fast_path s = {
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
		s.range->start = w->range_start;
	for (;;) {
		if (s.event->kind == EVENT_BITS) {
			gather_outcomes(&s, left);
			while ((counting || s.range < last) && pass(&s, true) && s.ends)
				;
		} else {
			s.ends = 1ULL << 63;
			s.newest = NULL;
			while ((counting || s.range < last) && pass(&s, false) && s.ends)
				;
		}
		catch_up(&s);
		if (s.ends || s.event == w->events_end || s.event[-1].time >= w->deadline ||
		    !(left = event_branches(s.event)))
			break;
	}
	if (s.event > w->event)
		w->time = s.event[-1].time;
	/* Between two trace events, it is the caller who goes on to the next. */
	s.event -= !s.ends;
	w->block = s.block;
	w->event = s.event;
	chunk->totals.instructions = s.instructions;
	chunk->totals.branches = s.branches;
	if (!counting) {
		chunk->count = (size_t)(s.range - chunk->events);
		w->range_start = s.range->start;
		w->range_instructions = s.range_instructions;
	}
	return s.ends ? (unsigned)__builtin_clzll(s.ends) + 1 : 0;
}

unsigned walk_fast_path(struct walker *w, unsigned left)
{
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
