/* One walk through a segment: where the flow begins, where it is lost and why, and where it is found again.
 */
#include "lib/trace/pt/resume.h"
#include "lib/trace/pt/walk.h"

/* Blocks that consume no trace, for each segment and each byte of it: far more than real code needs. */
enum { BUDGET_BASE = 4096, BUDGET_PER_BYTE = 32 };

/* Whether a pause that begins now is not the recorder's own, in a time that KVM is known to have had a hand
 * in. */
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
	struct flow_event *last = &w->part->events[saturating_sub(w->part->count, 1)];

	if (!count || !w->recording->manifest.pt.return_compression)
		return;
	if (w->part->count && last->kind == FLOW_UNFOLLOWED && last->unfollowed.returns &&
	    last->unfollowed.synced_at == w->steps->time)
		last->unfollowed.returns += count;
	else
		tell_unfollowed(w, (struct unfollowed){.synced_at = w->steps->time, .returns = count});
}

static void note_mismatch(struct walker *w)
{
	size_t index = (size_t)(w->step - w->steps);

	if (w->verdict.step == SIZE_MAX && index >= w->assumptions->settled)
		w->verdict = (struct verdict){index, w->choices, w->suspect};
}

/* The walk may have used up outcomes that belong after the TIPs behind them. */
static void doubt_last_outcomes(struct walker *w)
{
	const struct step *step = w->step;

	while (step > w->found && step->kind == STEP_TARGET)
		step--;
	w->dropped = step->kind == STEP_BITS ? step : NULL;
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
		w->block->kind == BRANCH_RETURN && w->spent == w->step && cause == w->last_gap.cause;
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

	if (w->step->kind == STEP_CUT)
		gap = (struct gap){.cause = w->step->cause};
	else if (cause == w->last_gap.cause && w->block->kind == BRANCH_RETURN)
		gap.mapping = w->last_gap.mapping; /* a return to a call that was made in that gap */
	else if (cause == GAP_OVERFLOW || cause == GAP_PAUSED || cause == GAP_GUEST ||
		 cause == GAP_BAD_PACKET || cause == GAP_UNKNOWN_PACKET)
		gap = (struct gap){.cause = cause};
	enter_gap(w, gap);
	if (gap.packets_go_on && w->spent == w->step)
		tell_taken_outcomes(w, w->unspent);
}

/* Goes to an address that a packet gave. If it cannot be walked, that is the gap from here on. */
static bool try_address(struct walker *w, const struct step *step, uint64_t address)
{
	if (!(step->flags & STEP_IN_GUEST) || w->unmarked_guests)
		walker_follow_switches(w, step->kind == STEP_ENABLE);
	if ((step->flags & STEP_IN_GUEST) || walker_is_in_unmarked_guest(w, step)) {
		enter_gap(w, (struct gap){.cause = GAP_GUEST});
		return false;
	}
	walker_go_to(w, address, step->mode);

	/* Unless tracing starts here, there is no news in going from one unknown place to another. */
	if (w->place.view || w->state.gap.cause == GAP_NONE)
		return true;
	enter_gap(w, (struct gap){address, w->place.code.region.mapping, w->place.code.cause,
				  lacks_only_code(w->place.code.cause)});
	return false;
}

static void begin_flow(struct walker *w, uint64_t address, unsigned mode)
{
	walker_add(w, FLOW_BEGIN)->to = address;
	w->found = w->step;
	w->dropped = NULL;
	w->state.flowing = true;
	w->state.gap = (struct gap){0};
	w->ended = false;
	walker_go_to(w, address, mode);
	walk_start(w);
}

/* An interrupt's packets give both of its ends, whatever is known of the code that it hit. */
static void resume_at_interrupt(struct walker *w, const struct step *step)
{
	bool from_guest = w->state.gap.cause == GAP_GUEST;

	if (!try_address(w, step, step->ip))
		return;
	begin_flow(w, from_guest || (step->flags & STEP_DUBIOUS) ? step->ip : step->at, step->mode);
	if (walker_address(w) != step->ip)
		walk_interrupt(w, step);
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

/* Tells what a step in a gap may have done to the calls under way. */
static void tell_step(struct walker *w, const struct step *step)
{
	bool leaves = step->kind == STEP_DISABLE || (step->kind == STEP_ASYNC && (step->flags & STEP_LEAVES));

	if (step->kind == STEP_BITS)
		tell_taken_outcomes(w, (unsigned)__builtin_popcountll(step->bits));
	else if (leaves ? w->recording->manifest.recorder.kernel
			: step->kind == STEP_ENABLE && was_paused(w, step->time))
		tell_unfollowed(w, (struct unfollowed){.anywhere = true});
	else if (!leaves && step->ip &&
		 (step->kind == STEP_TARGET || step->kind == STEP_ENABLE || (step->flags & STEP_ABORTS)))
		tell_unfollowed(w, (struct unfollowed){.target = step->ip});
}

/* Looks in one step for an address to go on from. Returns whether the step's packets were understood. */
static bool seek_flow(struct walker *w, const struct step *step)
{
	bool in_gap = w->state.gap.cause != GAP_NONE && w->state.gap.cause != GAP_PAUSED;

	if (!in_gap && was_paused(w, step->time))
		enter_gap(w, (struct gap){.cause = GAP_PAUSED});
	/* A part that starts while the kernel runs untraced does not know whether it is in a gap. */
	if (w->state.gap.packets_go_on ? step != w->spent
				       : !in_gap && !w->ended && !w->recording->manifest.recorder.kernel)
		tell_step(w, step);
	w->time = step->time;
	walker_drop_step(w);

	if (step->kind == STEP_CUT || step->kind == STEP_OVERFLOW || step->kind == STEP_MALFORMED) {
		enter_gap(w, (struct gap){.cause = step->kind == STEP_OVERFLOW ? GAP_OVERFLOW : step->cause});
		return step->kind != STEP_MALFORMED;
	}
	if (step->kind == STEP_SYNC || step->kind == STEP_PAGING || (step->kind == STEP_PASS && !in_gap))
		return true;
	if (step->kind == STEP_ENABLE) {
		if (try_address(w, step, step->ip))
			begin_flow(w, step->ip, step->mode);
		return true;
	}

	/* Branches while nothing is traced. */
	if (!in_gap)
		enter_gap(w, (struct gap){.cause = GAP_BAD_PACKET});
	if (step->kind == STEP_ASYNC && !(step->flags & STEP_LEAVES))
		resume_at_interrupt(w, step);
	else if ((step->kind == STEP_TARGET || step->kind == STEP_PASS) && try_address(w, step, step->ip) &&
		 walker_can_resume(w))
		begin_flow(w, step->ip, step->mode);
	return w->state.flowing;
}

static void open_segment(struct walker *w, const struct step *sync)
{
	struct flow_part *part = w->part;

	w->time = sync->time;
	w->return_count = 0;
	w->last_gap = (struct gap){0};
	w->next_sample = w->left_out_at = 0;
	w->vcpu_left_at = 0;
	w->in_unmarked_guest = w->unmarked_guests && (sync->flags & STEP_IN_GUEST);
	w->suspect = NULL;
	w->choices = w->late_taken = w->code_floor = 0;
	w->verdict = (struct verdict){.step = SIZE_MAX};

	if (!part->synced) {
		part->totals.window.from = w->time;
		walker_open_task(w);
	}
	if (w->state.flowing) {
		walker_go_to(w, sync->ip, sync->mode);
		walk_start(w);
	} else if (sync->ip && try_address(w, sync, sync->ip)) {
		begin_flow(w, sync->ip, sync->mode);
	}
	if (!part->synced)
		part->opening = part->count;
	part->synced = true;
}

int pt_walk_segment(struct walker *w, const struct steps *steps, size_t size,
		    const struct assumptions *assumptions)
{
	size_t skipped = 0;

	w->segment = steps;
	w->steps = w->step = w->later = w->found = steps->items;
	w->spent = w->dropped = NULL;
	w->steps_end = steps->items + steps->count;
	w->assumptions = assumptions;
	w->horizon = walker_horizon(w);
	w->budget = BUDGET_BASE + BUDGET_PER_BYTE * size;
	/* Who asks where a CPU was at the trigger needs every branch there. */
	w->thinning = w->steps_end[-1].time < w->recording->manifest.trigger.time ? FLOW_TO_INSIDE : 0;
	open_segment(w, w->step);

	for (w->step++; w->step < w->steps_end; w->step++) {
		if (w->state.flowing) {
			enum gap_cause cause = walk_steps(w);

			if (w->step == w->steps_end)
				break;
			if (cause == GAP_NONE)
				continue;
			lose_flow(w, cause);
		}
		if (!seek_flow(w, w->step))
			skipped += (w->step + 1 < w->steps_end ? w->step[1].offset : size) - w->step->offset;
	}
	if (w->state.flowing)
		walk_cut(w);

	w->part->totals.decoded_bytes += size - skipped;
	w->part->totals.window.until = MAX(w->part->totals.window.until, w->time);
	return w->out_of_memory ? -ENOMEM : 0;
}
