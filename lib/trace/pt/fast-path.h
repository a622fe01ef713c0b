/* The commonest cases of the walk. It only saves time: walk.c gives the same events without it. */
#pragma once

#include "lib/trace/pt/walker.h"

/* How many branches an EVENT_BITS or an EVENT_TARGET decides; 0 for other trace events. */
static inline unsigned event_branches(const struct trace_event *event)
{
	return event->kind == EVENT_BITS ? event->count : event->kind == EVENT_TARGET;
}

/*
 * Goes on from walker->event, of whose branches `left` remain, through such trace events and along edges that
 * are linked already. Returns how many remain of the trace event in which it stops.
 */
unsigned walk_fast_path(struct walker *walker, unsigned left);
