#include "lib/trace/pt/resume.h"

#include "lib/trace/pt/walk.h"

/* How far a reading is followed in search of a contradiction. */
enum { TRIAL_EVENTS = 32, TRIAL_BUDGET = 4096 };
enum { SHORT_TNT_FULL = 6 };

/* What a walk changes, beyond the place and the range, which the next begins afresh. */
struct standing {
	struct flow_state state;
	struct flow_totals totals;
	struct gap last_gap;
	const struct trace_event *event, *later, *spent, *dropped;
	const struct mapping *suspect;
	uint64_t time, next_sample, code_floor;
	size_t event_count, budget, choices, late_taken;
	bool ended, task_in_doubt;
};

static struct standing standing_of(const struct walker *w)
{
	return (struct standing){w->state,      w->chunk->totals, w->last_gap, w->event,   w->later,
				 w->spent,      w->dropped,       w->suspect,  w->time,    w->next_sample,
				 w->code_floor, w->chunk->count,  w->budget,   w->choices, w->late_taken,
				 w->ended,      w->task_in_doubt};
}

static void go_back_to(struct walker *w, const struct standing *standing)
{
	w->state = standing->state;
	w->chunk->totals = standing->totals;
	w->last_gap = standing->last_gap;
	w->event = standing->event;
	w->later = standing->later;
	w->spent = standing->spent;
	w->dropped = standing->dropped;
	w->suspect = standing->suspect;
	w->time = standing->time;
	w->next_sample = standing->next_sample;
	w->code_floor = standing->code_floor;
	w->chunk->count = standing->event_count;
	w->budget = standing->budget;
	w->choices = standing->choices;
	w->late_taken = standing->late_taken;
	w->ended = standing->ended;
	w->task_in_doubt = standing->task_in_doubt;
	w->return_count = 0;
	w->left_out_at = 0;
}

/* Returns where to go back to. */
static struct standing begin_trial(struct walker *w, const struct trace_event *target)
{
	const struct standing before = standing_of(w);

	w->state.flowing = true;
	w->last_gap.cause = GAP_NO_CODE; /* a return to an unseen call is no mismatch */
	w->suspect = NULL;
	w->budget = TRIAL_BUDGET;
	walker_go_to(w, target->ip, target->mode);
	walk_start(w);
	return before;
}

/* Returns whether what it found counts: it walked no code that is in doubt, and did not just give up. */
static bool end_trial(struct walker *w, const struct standing *before)
{
	bool counts = w->budget && !w->suspect && w->choices == before->choices;

	go_back_to(w, before);
	return counts;
}

/* So it does at each entry to a kernel with page-table isolation. */
static bool writes_cr3_first(struct walker *w)
{
	const struct standing before = begin_trial(w, w->event);
	bool writes = walk_to_cr3_write(w);

	return end_trial(w, &before) && writes;
}

/* Whether the trace events from the current one on contradict the code at this target. */
static bool is_refuted(struct walker *w, const struct trace_event *target, const struct trace_event *cut)
{
	const struct standing before = begin_trial(w, target);
	/* The cut may have taken the place of a deferred TIP. */
	bool mismatch = walk_events(w) == GAP_MISMATCH && w->event + 1 != cut;

	return end_trial(w, &before) && mismatch;
}

/* Reads the trace as if the last one, two or more of the dropped outcomes came after the TIP. */
static bool deferral_is_refuted(struct walker *w)
{
	/* For the trials, those outcomes take the TIP's place, and a cut stands where the search ends. */
	struct trace_event *first = w->segment->items + (w->event - w->sync);
	struct trace_event *last = first + MIN(w->events_end - 1 - w->event, TRIAL_EVENTS);
	const struct trace_event target = *first, beyond = *last, tnt = *w->dropped;
	bool refuted = true, is_cut = last == first + TRIAL_EVENTS;

	if (is_cut)
		*last = (struct trace_event){.kind = EVENT_CUT, .cause = GAP_TRIMMED, .time = beyond.time};
	first->kind = EVENT_BITS;
	for (first->count = 1; refuted && first->count <= tnt.count; first->count++) {
		first->bits = tnt.bits & ((1ULL << first->count) - 1);
		refuted = is_refuted(w, &target, is_cut ? last : NULL);
	}
	*last = beyond;
	*first = target;
	return refuted;
}

void walker_drop_event(struct walker *w)
{
	const struct trace_event *event = w->event;

	if (event == w->spent)
		return;
	/* Any other packet comes only after the TNT and all the TIPs that waited for it. */
	if (event->kind != EVENT_TARGET || (w->dropped && !pt_events_adjoin(w->segment, event - 1)))
		w->dropped = event->kind == EVENT_BITS ? event : NULL;
}

bool walker_can_resume(struct walker *w)
{
	const struct trace_event *event = w->event;

	if (event == w->spent || !w->dropped)
		return event != w->spent;
	/* Nothing but this TIP can have forced out a TNT that is not full. */
	if (w->dropped->count < SHORT_TNT_FULL && event + 1 < w->events_end && event[1].kind == EVENT_BITS &&
	    pt_events_adjoin(w->segment, event))
		return true;
	/* All of the TNT came before the PIP, and the way there has no outcome. */
	if ((event->flags & EVENT_BEFORE_PIP) && writes_cr3_first(w))
		return true;
	return deferral_is_refuted(w);
}
