/*
 * One walk through a segment: where the flow begins, where it is lost and why, and where it is found again.
 */
#include <assert.h>

#include "lib/trace/pt/resume.h"
#include "lib/trace/pt/walk.h"

/* Blocks that consume no trace, for each segment and each byte of it: far more than real code needs. */
enum { BUDGET_BASE = 4096, BUDGET_PER_BYTE = 32 };

/*
 * Whether a pause that begins now is not the recorder's own, in a time that KVM is known to have had a hand
 * in.
 */
static bool is_stopped_by_kvm(const struct walker *w)
{
	const struct cpu_info *cpu = w->cpu->info;
	size_t count;

	if (w->time < cpu->kvm_from || w->time >= cpu->kvm_until)
		return false;

	const struct time_span *pauses = history_pauses(w->recording->history, cpu->cpu, &count);

	while (count-- > 0 && pauses[count].until >= w->time)
		if (pauses[count].from <= w->time)
			return false;
	return true;
}

static void enter_gap(struct walker *w, struct gap gap)
{
	if (!gap_is_same(&gap, &w->state.gap))
		walker_add(w, FLOW_GAP)->gap = gap.cause == GAP_PAUSED && is_stopped_by_kvm(w)
						       ? (struct gap){.cause = GAP_KVM}
						       : gap;
	w->state.gap = gap;
	w->state.flowing = w->ended = false;
	/* While tracing is off the CPU's return stack stands still. In any other gap it moves unseen. */
	if (gap.cause != GAP_PAUSED) {
		w->last_gap = gap;
		w->return_count = 0;
	}
}

static bool lacks_only_code(enum gap_cause cause)
{
	return cause == GAP_UNMAPPED || cause == GAP_NO_CODE || cause == GAP_CODE_CHANGED ||
	       cause == GAP_UNKNOWN_INSTRUCTION;
}

static void tell_unfollowed(struct walker *w, struct unfollowed packets)
{
	if (w->graph.knows_functions)
		walker_add(w, FLOW_UNFOLLOWED)->unfollowed = packets;
}

static void tell_taken_outcomes(struct walker *w, unsigned count)
{
	struct flow_event *last = &w->chunk->events[saturating_sub(w->chunk->count, 1)];

	if (!count || !w->recording->manifest.pt.return_compression)
		return;
	if (w->chunk->count && last->kind == FLOW_UNFOLLOWED && last->unfollowed.returns &&
	    last->unfollowed.synced_at == w->sync->time)
		last->unfollowed.returns += count;
	else
		tell_unfollowed(w, (struct unfollowed){.synced_at = w->sync->time, .returns = count});
}

static void note_mismatch(struct walker *w)
{
	size_t index = (size_t)(w->event - w->sync);

	if (w->verdict.event == SIZE_MAX && index >= w->assumptions->settled)
		w->verdict = (struct verdict){index, w->choices, w->suspect};
}

/* The walk may have used up outcomes that belong after the TIPs behind them. */
static void doubt_last_outcomes(struct walker *w)
{
	const struct trace_event *event = w->event;

	while (event > w->found && event->kind == EVENT_TARGET)
		event--;
	w->dropped = event->kind == EVENT_BITS ? event : NULL;
}

/* A trimmed image has all that ran, so a way out of it from mutable code is not the way that was taken. */
static bool has_left_trimmed_code(const struct walker *w, enum gap_cause cause)
{
	return cause == GAP_NO_CODE && w->suspect && w->place.code.object &&
	       w->recording->manifest.trimmed.code;
}

static void lose_flow(struct walker *w, enum gap_cause cause)
{
	bool returns_unseen =
		w->block->kind == BRANCH_RETURN && w->spent == w->event && cause == w->last_gap.cause;
	struct gap gap = {walker_address(w), w->place.code.region.mapping, cause,
			  lacks_only_code(cause) || returns_unseen};

	/* Code in doubt is likelier to be the wrong version than to hold an instruction that is new. */
	if (cause == GAP_MISMATCH || (cause == GAP_UNKNOWN_INSTRUCTION && (w->choices || w->suspect)) ||
	    has_left_trimmed_code(w, cause)) {
		note_mismatch(w);
		doubt_last_outcomes(w);
		walk_retract(w);
		gap.packets_go_on = false;
	} else {
		walk_cut(w);
	}

	if (w->event->kind == EVENT_CUT)
		gap = (struct gap){.cause = w->event->cause};
	else if (cause == w->last_gap.cause && w->block->kind == BRANCH_RETURN)
		gap.mapping = w->last_gap.mapping; /* a return to a call that was made in that gap */
	else if (cause == GAP_OVERFLOW || cause == GAP_PAUSED || cause == GAP_GUEST ||
		 cause == GAP_BAD_PACKET || cause == GAP_UNKNOWN_PACKET)
		gap = (struct gap){.cause = cause};
	enter_gap(w, gap);
	if (gap.packets_go_on && w->spent == w->event)
		tell_taken_outcomes(w, w->unspent);
}

/* Goes to an address that a packet gave. If it cannot be walked, that is the gap from here on. */
static bool try_address(struct walker *w, const struct trace_event *event, uint64_t address)
{
	if (!(event->flags & EVENT_IN_GUEST) || w->unmarked_guests)
		walker_follow_switches(w, event->kind == EVENT_ENABLE);
	if ((event->flags & EVENT_IN_GUEST) || walker_is_in_unmarked_guest(w, event)) {
		enter_gap(w, (struct gap){.cause = GAP_GUEST});
		return false;
	}
	walker_go_to(w, address, event->mode);

	/* Unless tracing starts here, there is no news in going from one unknown place to another. */
	if (w->place.section || w->state.gap.cause == GAP_NONE)
		return true;
	enter_gap(w, (struct gap){address, w->place.code.region.mapping, w->place.code.cause,
				  lacks_only_code(w->place.code.cause)});
	return false;
}

static void begin_flow(struct walker *w, uint64_t address, unsigned mode)
{
	walker_add(w, FLOW_BEGIN)->to = address;
	w->found = w->event;
	w->dropped = NULL;
	w->state.flowing = true;
	w->state.gap = (struct gap){0};
	w->ended = false;
	walker_go_to(w, address, mode);
	walk_start(w);
}

/* An interrupt's packets give both of its ends, whatever is known of the code that it hit. */
static void resume_at_interrupt(struct walker *w, const struct trace_event *event)
{
	bool from_guest = w->state.gap.cause == GAP_GUEST;

	if (!try_address(w, event, event->ip))
		return;
	begin_flow(w, from_guest || (event->flags & EVENT_DUBIOUS) ? event->ip : event->at, event->mode);
	if (walker_address(w) != event->ip)
		walk_interrupt(w, event);
}

static bool was_paused(const struct walker *w, uint64_t until)
{
	const struct manifest *manifest = &w->recording->manifest;
	size_t count;
	const struct time_span *pauses = history_pauses(w->recording->history, w->cpu->info->cpu, &count);

	/* A trace of everything ends only when it is switched off. */
	if (w->ended && manifest->recorder.kernel && manifest->recorder.user && !manifest->recorder.scope &&
	    !manifest->recorder.filter)
		return true;

	/* The ends of a pause are known only roughly. */
	while (count-- > 0 && pauses[count].until > w->time) {
		uint64_t middle = pauses[count].from + (pauses[count].until - pauses[count].from) / 2;

		if (middle > w->time && middle <= until)
			return true;
	}
	return false;
}

/* Tells what a trace event in a gap may have done to the calls under way. */
static void tell_event(struct walker *w, const struct trace_event *event)
{
	bool leaves =
		event->kind == EVENT_DISABLE || (event->kind == EVENT_ASYNC && (event->flags & EVENT_LEAVES));

	if (event->kind == EVENT_BITS)
		tell_taken_outcomes(w, (unsigned)__builtin_popcountll(event->bits));
	else if (leaves ? w->recording->manifest.recorder.kernel
			: event->kind == EVENT_ENABLE && was_paused(w, event->time))
		tell_unfollowed(w, (struct unfollowed){.anywhere = true});
	else if (!leaves && event->ip &&
		 (event->kind == EVENT_TARGET || event->kind == EVENT_ENABLE ||
		  (event->flags & EVENT_ABORTS)))
		tell_unfollowed(w, (struct unfollowed){.target = event->ip});
}

static bool is_stop(const struct trace_event *event)
{
	return event->kind == EVENT_CUT && event->cause == GAP_STOPPED;
}

/* Looks in one trace event for an address to go on from. Returns whether its packets were understood. */
static bool seek_flow(struct walker *w, const struct trace_event *event)
{
	bool in_gap = w->state.gap.cause != GAP_NONE && w->state.gap.cause != GAP_PAUSED;

	if (event->kind == EVENT_STOP) {
		w->time = event->time;
		w->chunk->totals.stopped = true;
		return true;
	}
	if (!in_gap && !is_stop(event) && was_paused(w, event->time))
		enter_gap(w, (struct gap){.cause = GAP_PAUSED});
	/* A chunk that starts while the kernel runs untraced does not know whether it is in a gap. */
	if (w->state.gap.packets_go_on ? event != w->spent
				       : !in_gap && !w->ended && !w->recording->manifest.recorder.kernel)
		tell_event(w, event);
	w->time = event->time;
	walker_drop_event(w);

	if (event->kind == EVENT_CUT || event->kind == EVENT_OVERFLOW || event->kind == EVENT_MALFORMED) {
		enter_gap(w,
			  (struct gap){.cause = event->kind == EVENT_OVERFLOW ? GAP_OVERFLOW : event->cause});
		return event->kind != EVENT_MALFORMED;
	}
	if (event->kind == EVENT_SYNC || event->kind == EVENT_PAGING ||
	    (event->kind == EVENT_PASS && !in_gap))
		return true;
	if (event->kind == EVENT_ENABLE) {
		if (try_address(w, event, event->ip))
			begin_flow(w, event->ip, event->mode);
		return true;
	}

	/* Branches while nothing is traced. */
	if (!in_gap)
		enter_gap(w, (struct gap){.cause = GAP_BAD_PACKET});
	if (event->kind == EVENT_ASYNC && !(event->flags & EVENT_LEAVES))
		resume_at_interrupt(w, event);
	else if ((event->kind == EVENT_TARGET || event->kind == EVENT_PASS) &&
		 try_address(w, event, event->ip) && walker_can_resume(w))
		begin_flow(w, event->ip, event->mode);
	return w->state.flowing;
}

static void open_segment(struct walker *w, const struct trace_event *sync)
{
	struct flow_chunk *chunk = w->chunk;

	w->time = sync->time;
	w->return_count = 0;
	w->last_gap = (struct gap){0};
	w->next_sample = w->left_out_at = 0;
	w->vcpu_left_at = 0;
	w->in_unmarked_guest = w->unmarked_guests && (sync->flags & EVENT_IN_GUEST);
	w->suspect = NULL;
	w->choices = w->late_taken = w->code_floor = 0;
	w->verdict = (struct verdict){.event = SIZE_MAX};

	if (!chunk->synced) {
		chunk->totals.window.from = w->time;
		walker_open_task(w);
	}
	if (w->state.flowing) {
		walker_go_to(w, sync->ip, sync->mode);
		walk_start(w);
	} else if (sync->ip && try_address(w, sync, sync->ip)) {
		begin_flow(w, sync->ip, sync->mode);
	}
	if (!chunk->synced)
		chunk->opening = chunk->count;
	chunk->synced = true;
}

int pt_walk_segment(struct walker *w, const struct trace_events *events, size_t size,
		    const struct assumptions *assumptions)
{
	size_t skipped = 0;

	assert(events->count && events->items->kind == EVENT_SYNC);
	w->segment = events;
	w->sync = w->event = w->later = w->found = events->items;
	w->spent = w->dropped = NULL;
	w->events_end = events->items + events->count;
	w->assumptions = assumptions;
	w->horizon = walker_horizon(w);
	w->budget = BUDGET_BASE + BUDGET_PER_BYTE * size;
	/* Who asks where a CPU was at the trigger needs every branch there. */
	w->thinning = w->events_end[-1].time < w->recording->manifest.trigger.time ? FLOW_TO_INSIDE : 0;
	open_segment(w, w->event);

	for (w->event++; w->event < w->events_end; w->event++) {
		if (w->state.flowing) {
			enum gap_cause cause = walk_events(w);

			if (w->event == w->events_end)
				break;
			if (cause == GAP_NONE)
				continue;
			lose_flow(w, cause);
		}
		if (!seek_flow(w, w->event))
			skipped +=
				(w->event + 1 < w->events_end ? w->event[1].offset : size) - w->event->offset;
	}
	if (w->state.flowing)
		walk_cut(w);

	w->chunk->totals.decoded_bytes += size - skipped;
	w->chunk->totals.window.until = MAX(w->chunk->totals.window.until, w->time);
	return w->out_of_memory ? -ENOMEM : 0;
}
