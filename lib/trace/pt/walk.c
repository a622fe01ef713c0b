#include "lib/trace/pt/walk.h"

#include "lib/trace/pt/fast-path.h"

static inline unsigned current_mode(const struct walker *w)
{
	return w->place.section ? w->place.section->mode : 0;
}

static inline void start_range(struct walker *w, uint64_t address)
{
	w->range_start = address;
	w->range_instructions = w->chunk->totals.instructions;
}

/* Closes the range with a branch, and starts the next at its target. */
static inline void end_range(struct walker *w, enum branch_kind branch, uint64_t from, uint8_t size,
			     uint64_t to, uint64_t time)
{
	struct flow_chunk *chunk = w->chunk;

	chunk->totals.branches += to != 0;
	if (!w->skip_ranges) {
		struct flow_event *range = likely(chunk->count < chunk->capacity)
						   ? &chunk->events[chunk->count++]
						   : walker_add(w, FLOW_RANGE);

		*range = (struct flow_event){
			.time = time,
			.start = w->range_start,
			.from = from,
			.to = to,
			.instructions = (uint32_t)(chunk->totals.instructions - w->range_instructions),
			.kind = FLOW_RANGE,
			.branch = branch,
			.size = size,
			.flags = current_mode(w),
		};
	}
	start_range(w, to);
}

/* Runs the current block to its end, where it branches to `to`. */
static inline void run_and_branch(struct walker *w, uint64_t to, uint64_t time)
{
	const struct block *block = w->block;

	w->chunk->totals.instructions += block->instructions;
	end_range(w, block->kind, walker_address(w) + block->size - block->last_size, block->last_size, to,
		  time);
}

static void cut_range(struct walker *w, uint64_t time)
{
	uint64_t address = walker_address(w);

	if (w->chunk->totals.instructions != w->range_instructions)
		end_range(w, BRANCH_NONE, address, 0, 0, time);
	start_range(w, address);
}

static inline struct block *block_at_edge(struct walker *w, unsigned edge)
{
	struct block *block = w->block, *next = block->next[edge];

	if (likely(next))
		return next;
	next = walker_block(w, edge == EDGE_TAKEN ? block->target : block->offset + block->size);
	/* A branch to address 0 is not counted, and the fast path does not know that. */
	if (next != &w->nowhere && next->offset + w->place.code.bias)
		block->next[edge] = next;
	return next;
}

static inline uint64_t direct_target(const struct walker *w)
{
	uint64_t address = w->block->target + w->place.code.bias;

	return unlikely(w->place.section->mode) ? (uint32_t)address : address;
}

/* Says of the range with this index what kind of place it has led to. */
static inline void note_entrance(struct walker *w, size_t index)
{
	if (!w->skip_ranges && index < w->chunk->count)
		w->chunk->events[index].flags |= w->block->entrance;
}

static inline void take_direct(struct walker *w, uint64_t time)
{
	struct block *next = block_at_edge(w, EDGE_TAKEN);
	size_t index = w->chunk->count;

	if (w->block->kind != BRANCH_CALL && (next->entrance & w->thinning)) {
		w->chunk->totals.instructions += w->block->instructions;
		w->chunk->totals.branches++;
	} else {
		run_and_branch(w, direct_target(w), time);
	}
	w->block = next;
	note_entrance(w, index);
}

static inline void fall_through(struct walker *w)
{
	w->chunk->totals.instructions += w->block->instructions;
	w->block = block_at_edge(w, EDGE_ONWARD);
}

static inline void push_return(struct walker *w)
{
	w->returns[w->return_top++ % RETURN_STACK_SIZE] = (struct return_address){
		.address = walker_address(w) + w->block->size, .call = w->block, .section = w->place.section};
	w->return_count += w->return_count < RETURN_STACK_SIZE;
}

static inline const struct return_address *pop_return(struct walker *w)
{
	if (!w->return_count)
		return NULL;
	w->return_count--;
	return &w->returns[--w->return_top % RETURN_STACK_SIZE];
}

static struct progress progress_now(const struct walker *w)
{
	const struct flow_chunk *chunk = w->chunk;

	return (struct progress){chunk->count, chunk->totals.instructions, chunk->totals.branches,
				 w->state.switch_index, walker_address(w)};
}

static void take_back_to(struct walker *w, const struct progress *progress)
{
	w->chunk->count = progress->event_count;
	w->left_out_at = 0;
	w->chunk->totals.instructions = progress->instructions;
	w->chunk->totals.branches = progress->branches;
	w->state.switch_index = progress->switch_index;
}

/* The wait is part of this range, so what led up to it is dated before the wait. */
static void pass_halt(struct walker *w)
{
	struct flow_chunk *chunk = w->chunk;

	for (size_t i = chunk->count; i > 0 && chunk->events[i - 1].time > w->time; i--)
		chunk->events[i - 1].time = w->time;
	w->time = w->event->time;
	cut_range(w, w->time);
	if (!w->skip_ranges && chunk->count)
		chunk->events[chunk->count - 1].flags |= FLOW_HALTED;
}

static enum gap_cause pass_special(struct walker *w)
{
	switch (w->block->kind) {
	case BLOCK_OUTSIDE: {
		uint64_t address = walker_address(w);
		unsigned mode = current_mode(w);

		walker_go_to(w, mode ? (uint32_t)address : address, mode);
		return GAP_NONE;
	}
	case BLOCK_PATCHED:
		walker_choose_version(w);
		return GAP_NONE;
	case BLOCK_TASK_SWITCH:
		walker_pass_task_switch(w);
		w->block = w->block->next[EDGE_ONWARD];
		return GAP_NONE;
	case BLOCK_MISSING:
		return w->place.code.cause != GAP_NONE ? w->place.code.cause : GAP_NO_CODE;
	case BLOCK_DAMAGED:
		return GAP_DAMAGED;
	case BLOCK_UNKNOWN:
		return GAP_UNKNOWN_INSTRUCTION;
	default:
		return GAP_MISMATCH;
	}
}

/* Passes a block that needs no trace to tell where it goes. Any other is a mismatch. */
static inline enum gap_cause pass_block(struct walker *w, uint64_t time)
{
	const struct block *block = w->block;

	if (unlikely(!w->budget))
		return GAP_MISMATCH;
	w->budget--;

	if (block->kind == BRANCH_JUMP || block->kind == BRANCH_CALL) {
		/* A call to the next instruction only fetches its address, and the CPU does not track it. */
		if (block->kind == BRANCH_CALL && block->target != block->offset + block->size)
			push_return(w);
		take_direct(w, MAX(time, w->time));
	} else if (block->kind == BRANCH_NONE) {
		/* The wait is reckoned from the range before, which must then be a recent one. */
		if (block->trait == TRAIT_HALTS && w->graph.knows_functions)
			cut_range(w, w->time);
		fall_through(w);
		if (block->trait == TRAIT_HALTS)
			pass_halt(w);
	} else {
		return pass_special(w);
	}
	return GAP_NONE;
}

static inline bool is_indirect(unsigned kind)
{
	return kind == BRANCH_INDIRECT_JUMP || (kind >= BRANCH_INDIRECT_CALL && kind <= BRANCH_FAR);
}

/* Goes to the address that a trace event gives. */
static inline enum gap_cause arrive(struct walker *w, const struct trace_event *event)
{
	const struct code_section *section = w->place.section;
	uint64_t offset = event->ip - w->place.code.bias;

	w->time = event->time;
	if (unlikely(event->flags & EVENT_IN_GUEST))
		return GAP_GUEST;
	if (likely(section && offset - section->start < section->size && section->mode == event->mode &&
		   w->time < w->deadline)) {
		w->block = hashmap_get(&section->blocks, offset);
		if (unlikely(!w->block))
			w->block = walker_block(w, offset);
	} else {
		walker_follow_switches(w, false);
		walker_go_to(w, event->ip, event->mode);
	}
	w->anchor = progress_now(w);
	return GAP_NONE;
}

static inline enum gap_cause take_indirect(struct walker *w, const struct trace_event *event)
{
	const struct code_section *section = w->place.section;
	struct block *branch = w->block;
	size_t index = w->chunk->count;

	if (branch->kind == BRANCH_INDIRECT_CALL)
		push_return(w);
	else if (branch->kind == BRANCH_RETURN)
		pop_return(w); /* as the CPU does, although this return was not compressed */
	run_and_branch(w, event->flags & EVENT_IN_GUEST ? 0 : event->ip, event->time);

	enum gap_cause cause = arrive(w, event);

	if (cause == GAP_NONE)
		note_entrance(w, index);
	if (cause == GAP_NONE && w->place.section == section && w->block != &w->nowhere)
		branch->next[EDGE_TAKEN] = w->block;
	return cause;
}

static inline bool is_call_here(const struct walker *w, const struct return_address *entry)
{
	return entry->section == w->place.section &&
	       entry->call->offset + entry->call->size + w->place.code.bias == entry->address;
}

static inline enum gap_cause take_compressed_return(struct walker *w, uint64_t time)
{
	const struct return_address *entry = pop_return(w);

	if (unlikely(!entry))
		return w->last_gap.cause != GAP_NONE ? w->last_gap.cause : GAP_MISMATCH;

	size_t index = w->chunk->count;

	run_and_branch(w, entry->address, time);
	if (!is_call_here(w, entry))
		walker_go_to(w, entry->address, current_mode(w));
	if (is_call_here(w, entry)) {
		w->block = entry->call;
		w->block = block_at_edge(w, EDGE_ONWARD);
	}
	note_entrance(w, index);
	return GAP_NONE;
}

/* Some CPUs go on filling a TNT packet past an indirect branch, and send its TIP afterwards. */
static enum gap_cause take_deferred(struct walker *w)
{
	if (w->event + 1 == w->events_end || w->event[1].kind != EVENT_TARGET)
		return GAP_MISMATCH;
	return take_indirect(w, ++w->event);
}

/* Follows one block towards the next of a trace event's outcomes, of which `left` remain. */
static enum gap_cause follow_block(struct walker *w, const struct trace_event *event, unsigned *left)
{
	unsigned kind = w->block->kind;
	uint64_t time = w->event->time;

	if (kind == BRANCH_CONDITIONAL) {
		if (event->bits >> --*left & 1)
			take_direct(w, time);
		else
			fall_through(w);
		return GAP_NONE;
	}
	if (kind == BRANCH_RETURN && w->recording->manifest.pt.return_compression)
		return event->bits >> --*left & 1 ? take_compressed_return(w, time) : GAP_MISMATCH;
	if (is_indirect(kind))
		return take_deferred(w);
	/* Before its first outcome, a packet says nothing about the time. */
	return pass_block(w, *left < event->count ? time : w->time);
}

/* The kernel single-steps a probed instruction in a slot that nobody can read, so a trap ends it. */
static bool is_probe_slot(const struct walker *w)
{
	return w->block->kind == BLOCK_MISSING && mapping_is_probe_slots(w->place.code.region.mapping);
}

/*
 * The kernel emulates conditional jumps, so an outcome from a slot is a return's. So is a target just after a
 * call.
 */
static void recognise_probed_return(struct walker *w, const struct trace_event *event)
{
	if (event->kind == EVENT_TARGET && !walker_is_return_address(w, event->ip, event->mode))
		return;
	w->nowhere = (struct block){.offset = w->block->offset,
				    .size = 1,
				    .last_size = 1,
				    .instructions = 1,
				    .kind = BRANCH_RETURN};
	w->block = &w->nowhere;
}

/* Follows an EVENT_BITS or EVENT_TARGET, and as many more of them as the fast path runs on into. */
static enum gap_cause follow_branches(struct walker *w, const struct trace_event *event)
{
	enum gap_cause cause = GAP_NONE;
	unsigned left = event_branches(event);

	while (left && cause == GAP_NONE) {
		if (event == w->event) {
			left = walk_fast_path(w, left);
			event = w->event;
		}
		if (!left)
			break;
		if (unlikely(is_probe_slot(w)))
			recognise_probed_return(w, event);
		if (event->kind == EVENT_BITS)
			cause = follow_block(w, event, &left);
		else if (is_indirect(w->block->kind))
			return take_indirect(w, event);
		else
			cause = pass_block(w, w->time);
	}
	if (unlikely(cause != GAP_NONE) && event->kind == EVENT_BITS) {
		w->spent = w->event;
		w->dropped = left ? event : NULL;
		w->unspent = (unsigned)__builtin_popcountll(event->bits & ((1ULL << left) - 1)) +
			     (w->block->kind == BRANCH_RETURN);
	}
	return cause;
}

/* How many instructions of the current block run before this address, or -1 if it is none of them. */
static int instructions_before(struct walker *w, uint64_t address)
{
	uint64_t distance = address - walker_address(w);

	if (distance == 0)
		return 0;
	if (distance <= INSTRUCTION_MAX && is_probe_slot(w))
		return 1;
	if (distance >= w->block->size)
		return -1;
	return block_instructions_before(&w->graph, w->place.section, &w->place.code, w->block,
					 w->block->offset + distance);
}

static enum gap_cause walk_to(struct walker *w, uint64_t address)
{
	int count;

	while ((count = instructions_before(w, address)) < 0) {
		enum gap_cause cause = pass_block(w, w->time);

		if (cause != GAP_NONE)
			return cause;
	}
	w->chunk->totals.instructions += (unsigned)count;
	if (count)
		w->block = walker_block(w, address - w->place.code.bias);
	return GAP_NONE;
}

static void end_flow(struct walker *w, const struct trace_event *event)
{
	w->time = event->time;
	walker_add(w, FLOW_END)->to = event->flags & EVENT_IN_GUEST ? 0 : event->ip;
	w->state.flowing = false;
	w->ended = true;
}

static bool is_filtered_out(const struct pt_info *pt, uint64_t address)
{
	for (size_t i = 0; i < pt->range_count; i++)
		if (address >= pt->ranges[i].start && address < pt->ranges[i].end)
			return false;
	return pt->range_count > 0;
}

static bool leaves_trace(const struct walker *w, uint64_t ip)
{
	unsigned kind = w->block->kind;

	/* Without an IP it can still be a direct branch out of the filter: erratum SKL014. */
	if (kind == BRANCH_JUMP || kind == BRANCH_CALL)
		return ip ? direct_target(w) == ip
			  : is_filtered_out(&w->recording->manifest.pt, direct_target(w));
	return kind == BRANCH_CONDITIONAL || is_indirect(kind);
}

/* A way back for a walk that is only tried. It must not be used across a packet's address. */
struct attempt {
	struct progress progress;
	uint64_t range_start, range_instructions;
	unsigned mode;
};

static struct attempt begin_attempt(const struct walker *w)
{
	return (struct attempt){progress_now(w), w->range_start, w->range_instructions, current_mode(w)};
}

static void undo_attempt(struct walker *w, const struct attempt *attempt)
{
	take_back_to(w, &attempt->progress);
	w->range_start = attempt->range_start;
	w->range_instructions = attempt->range_instructions;
	walker_go_to(w, attempt->progress.address, attempt->mode);
}

static enum gap_cause follow_disable(struct walker *w, const struct trace_event *event)
{
	struct attempt after_cr3 = {0};
	enum gap_cause cause = GAP_NONE;

	while (cause == GAP_NONE && !leaves_trace(w, event->ip)) {
		bool writes_cr3 = w->block->trait == TRAIT_WRITES_CR3;

		cause = pass_block(w, w->time);
		if (writes_cr3 && !event->ip && !after_cr3.progress.address)
			after_cr3 = begin_attempt(w);
	}

	/* The kernel writes CR3 on its way out to user mode, so only failing that was it a CR3 filter. */
	if (after_cr3.progress.address && (cause != GAP_NONE || w->block->kind < BRANCH_SYSCALL)) {
		undo_attempt(w, &after_cr3);
		cut_range(w, event->time);
	} else if (cause != GAP_NONE) {
		return cause;
	} else {
		if (w->block->kind == BRANCH_RETURN)
			pop_return(w);
		run_and_branch(w, 0, event->time);
	}
	end_flow(w, event);
	return GAP_NONE;
}

enum gap_cause walk_interrupt(struct walker *w, const struct trace_event *event)
{
	bool leaves = event->flags & EVENT_LEAVES;

	end_range(w, event->flags & EVENT_ABORTS ? BRANCH_ABORT : BRANCH_INTERRUPT, walker_address(w), 0,
		  leaves || (event->flags & EVENT_IN_GUEST) ? 0 : event->ip, event->time);
	if (!leaves)
		return arrive(w, event);
	if (unlikely(w->unmarked_guests) &&
	    guest_syncs_is_vcpu(w->unmarked_guests, w->cpu->switches[w->state.switch_index].task.tid))
		w->vcpu_left_at = event->at;
	end_flow(w, event);
	return GAP_NONE;
}

static enum gap_cause follow_async(struct walker *w, const struct trace_event *event)
{
	struct attempt attempt = begin_attempt(w);
	enum gap_cause cause = walk_to(w, event->at);

	/* Erratum BDM64: the branch before an abort may have been logged wrongly. */
	if (cause != GAP_NONE && (event->flags & EVENT_ABORTS) && (event->flags & EVENT_DUBIOUS))
		undo_attempt(w, &attempt);
	else if (cause != GAP_NONE)
		return cause;

	/* Erratum SKD022: entering a guest sends a FUP, although the instruction does run. */
	if ((event->flags & EVENT_LEAVES) && (event->flags & EVENT_DUBIOUS) && w->block->instructions == 1 &&
	    w->block->trait == TRAIT_ENTERS_GUEST)
		return follow_disable(w, event);
	return walk_interrupt(w, event);
}

static enum gap_cause follow_paging(struct walker *w)
{
	enum gap_cause cause = GAP_NONE;

	/* A far branch may write CR3 too, and its TIP is cut off. */
	for (bool done = false; !done && cause == GAP_NONE && !is_indirect(w->block->kind);) {
		done = w->block->trait == TRAIT_WRITES_CR3;
		cause = pass_block(w, w->time);
	}
	return cause;
}

bool walk_to_cr3_write(struct walker *w)
{
	while (w->block->trait != TRAIT_WRITES_CR3)
		if (pass_block(w, w->time) != GAP_NONE)
			return false;
	return true;
}

static enum gap_cause follow_closing_sync(struct walker *w, const struct trace_event *event)
{
	/* Whatever cut the PSB+ short is the next segment's to report. */
	if (event->flags & EVENT_UNSURE) {
		walk_cut(w);
		w->state.flowing = false;
		return GAP_NONE;
	}
	if (!event->ip)
		return GAP_PAUSED;

	enum gap_cause cause = walk_to(w, event->ip);

	if (cause == GAP_NONE)
		cut_range(w, event->time);
	return cause;
}

static inline enum gap_cause follow(struct walker *w, const struct trace_event *event)
{
	switch (event->kind) {
	case EVENT_BITS:
	case EVENT_TARGET:
		return follow_branches(w, event);
	case EVENT_ASYNC:
		return follow_async(w, event);
	case EVENT_DISABLE:
		return follow_disable(w, event);
	case EVENT_PASS:
		return walk_to(w, event->ip);
	case EVENT_PAGING:
		return follow_paging(w);
	case EVENT_SYNC:
		return follow_closing_sync(w, event);
	case EVENT_ENABLE:
		return GAP_PAUSED; /* it was switched off without a word */
	case EVENT_OVERFLOW:
		return GAP_OVERFLOW;
	default:
		return event->cause;
	}
}

enum gap_cause walk_events(struct walker *w)
{
	for (; w->event < w->events_end; w->event++) {
		enum gap_cause cause = follow(w, w->event);

		if (unlikely(cause != GAP_NONE || !w->state.flowing))
			return cause;
		w->time = w->event->time;
		if (unlikely(w->time >= w->deadline))
			walker_refresh(w);
	}
	return GAP_NONE;
}

void walk_start(struct walker *w)
{
	start_range(w, walker_address(w));
	w->anchor = progress_now(w);
}

void walk_cut(struct walker *w)
{
	cut_range(w, walker_now(w));
}

void walk_retract(struct walker *w)
{
	take_back_to(w, &w->anchor);
}
