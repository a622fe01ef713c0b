#include "client/decode/pt-sprint.h"

#define HOT static inline __attribute__((always_inline))

enum writing { WRITES_NOTHING, WRITES_THINLY, WRITES_ALL };

/* The part of a walker that changes with each block, apart from it so that it can stay in registers. */
struct sprint {
	struct walker *w;
	enum writing writing;
	struct block *block;
	const struct step *step; /* of the next branch */
	uint64_t bits;           /* the outcomes of several steps, from the top */
	uint64_t ends;           /* marks the last branch of each of those steps */
	uint64_t bias;
	uint64_t time; /* of the last outcome or address */
	uint64_t instructions, branches;
	struct flow_event *event; /* the open range, whose start is filled in */
	uint64_t range_instructions;
};

/* Runs the block and goes to the next. Whether that is a branch, and ends the range, is hard to predict. */
HOT void run(struct sprint *s, struct block *next, unsigned taken, unsigned ends_range)
{
	const struct block *block = s->block;
	uint64_t bias = s->bias;

	s->instructions += block->instructions;
	s->branches += taken;
	s->block = next;
	if (s->writing == WRITES_NOTHING || (s->writing == WRITES_THINLY && !ends_range))
		return;

	struct flow_event *event = s->event;

	event->time = s->time;
	event->from = block->offset + block->size - block->last_size + bias;
	event->to = event[1].start = next->offset + bias;
	event->instructions = (uint32_t)(s->instructions - s->range_instructions);
	event->kind = FLOW_RANGE;
	event->branch = block->kind;
	event->size = block->last_size;
	event->flags = next->entrance;
	s->range_instructions += event->instructions & -ends_range;
	s->event += ends_range;
}

HOT unsigned ends_range(const struct sprint *s, const struct block *next)
{
	return s->writing != WRITES_THINLY || !(next->entrance & FLOW_TO_INSIDE);
}

HOT void use_outcome(struct sprint *s)
{
	s->time = s->step->time;
	s->step += s->ends >> 63;
	s->bits <<= 1;
	s->ends <<= 1;
}

HOT void push_return(struct sprint *s)
{
	struct walker *w = s->w;

	w->returns[w->return_top++ % RETURN_STACK_SIZE] = (struct return_address){
		s->block->offset + s->block->size + w->place.code.bias, s->block, w->place.view};
	w->return_count += w->return_count < RETURN_STACK_SIZE;
}

/* The block that the last call returns to, if it is known and in this place. */
HOT struct block *return_site(const struct sprint *s)
{
	const struct walker *w = s->w;
	const struct return_address *entry = &w->returns[(w->return_top - 1) % RETURN_STACK_SIZE];

	if (!w->return_count || entry->view != w->place.view ||
	    entry->call->offset + entry->call->size + w->place.code.bias != entry->address)
		return NULL;
	return entry->call->next[EDGE_ONWARD];
}

HOT void pop_return(struct sprint *s)
{
	s->w->return_top -= s->w->return_count > 0;
	s->w->return_count -= s->w->return_count > 0;
}

/* Each of these returns false, having changed nothing, if the case is not a common one. */

HOT bool pass_direct(struct sprint *s)
{
	const struct block *block = s->block;
	struct block *next = block->next[EDGE_TAKEN];

	if (unlikely(!next || !s->w->budget))
		return false;
	s->w->budget--;
	if (block->kind == BRANCH_CALL && block->target != block->offset + block->size)
		push_return(s);
	run(s, next, 1, block->kind == BRANCH_CALL || ends_range(s, next));
	return true;
}

HOT bool pass_conditional(struct sprint *s)
{
	unsigned taken = s->bits >> 63;
	struct block *next = s->block->next[taken];

	if (unlikely(!next))
		return false;
	use_outcome(s);
	run(s, next, taken, taken & ends_range(s, next));
	return true;
}

HOT bool pass_compressed_return(struct sprint *s)
{
	struct block *next = return_site(s);

	if (unlikely(!next || !(s->bits >> 63) || !s->w->recording->manifest.pt.return_compression))
		return false;
	pop_return(s);
	use_outcome(s);
	run(s, next, 1, 1);
	return true;
}

HOT bool pass_indirect(struct sprint *s)
{
	struct walker *w = s->w;
	const struct step *step = s->step;
	struct block *block = s->block, *next = block->next[EDGE_TAKEN];
	uint64_t offset = step->ip - w->place.code.bias;

	if ((block->kind != BRANCH_RETURN && block->kind != BRANCH_INDIRECT_CALL &&
	     block->kind != BRANCH_INDIRECT_JUMP) ||
	    (step->flags & STEP_IN_GUEST) || step->mode || step->time >= w->deadline ||
	    offset - w->place.view->start >= w->place.view->size)
		return false;
	if (block->kind == BRANCH_RETURN)
		next = return_site(s);
	if (!next || next->offset != offset)
		next = hashmap_get(&w->place.view->blocks, offset);
	if (unlikely(!next))
		return false;
	block->next[EDGE_TAKEN] = next;
	if (block->kind == BRANCH_INDIRECT_CALL)
		push_return(s);
	else if (block->kind == BRANCH_RETURN)
		pop_return(s);
	use_outcome(s);
	run(s, next, 1, 1);
	w->anchor = (struct progress){s->event ? (size_t)(s->event - w->part->events) : w->part->count,
				      s->instructions, s->branches, w->state.switch_index, step->ip};
	return true;
}

HOT bool pass(struct sprint *s, bool has_bits)
{
	unsigned kind = s->block->kind;

	if (kind == BRANCH_CONDITIONAL)
		return has_bits && pass_conditional(s);
	if (kind == BRANCH_JUMP || kind == BRANCH_CALL)
		return pass_direct(s);
	return has_bits ? kind == BRANCH_RETURN && pass_compressed_return(s) : pass_indirect(s);
}

/* Where one step ends and the next begins is chance, and a branch for that would be mispredicted. */
HOT void gather_outcomes(struct sprint *s, unsigned left)
{
	const struct step *step = s->step, *end = s->w->steps_end;
	uint64_t deadline = s->w->deadline;
	unsigned room = 64 - left;

	s->bits = step->bits << room;
	s->ends = 1ULL << room;
	while (step->time < deadline && ++step < end && step->kind == STEP_BITS && step->count - 1U < room) {
		room -= step->count;
		s->bits |= step->bits << room;
		s->ends |= 1ULL << room;
	}
}

HOT unsigned sprint(struct walker *w, unsigned left, enum writing writing)
{
	bool counting = writing == WRITES_NOTHING;
	struct flow_part *part = w->part;
	const struct flow_event *last = counting ? NULL : part->events + part->capacity - 1;
	struct sprint s = {
		.w = w,
		.writing = writing,
		.bias = w->place.code.bias,
		.block = w->block,
		.step = w->step,
		.time = left < step_branches(w->step) ? w->step->time : w->time,
		.instructions = part->totals.instructions,
		.branches = part->totals.branches,
		.event = counting ? NULL : part->events + part->count,
		.range_instructions = w->range_instructions,
	};

	if (!counting)
		s.event->start = w->range_start;
	for (;;) {
		if (s.step->kind == STEP_BITS) {
			gather_outcomes(&s, left);
			while ((counting || s.event < last) && pass(&s, true) && s.ends)
				;
		} else {
			s.ends = 1ULL << 63;
			while ((counting || s.event < last) && pass(&s, false) && s.ends)
				;
		}
		if (s.ends || s.step == w->steps_end || s.step[-1].time >= w->deadline ||
		    !(left = step_branches(s.step)))
			break;
	}
	if (s.step > w->step)
		w->time = s.step[-1].time;
	/* Between two steps, it is the caller who goes on to the next. */
	s.step -= !s.ends;
	w->block = s.block;
	w->step = s.step;
	part->totals.instructions = s.instructions;
	part->totals.branches = s.branches;
	if (!counting) {
		part->count = (size_t)(s.event - part->events);
		w->range_start = s.event->start;
		w->range_instructions = s.range_instructions;
	}
	return s.ends ? (unsigned)__builtin_clzll(s.ends) + 1 : 0;
}

unsigned walk_sprint(struct walker *w, unsigned left)
{
	if (!w->place.view || w->place.view->mode)
		return left;
	if (w->skip_ranges)
		return sprint(w, left, WRITES_NOTHING);
	if (w->part->count + 1 >= w->part->capacity)
		return left;
	return w->thinning && w->graph.knows_functions ? sprint(w, left, WRITES_THINLY)
						       : sprint(w, left, WRITES_ALL);
}
