/* Following trace events while the flow is known. A function here returns why it could not, or GAP_NONE. */
#pragma once

#include "lib/trace/pt/walker.h"

/*
 * Follows trace events from walker->event on, until the flow ends or is lost at walker->event, or there are
 * no more.
 */
enum gap_cause walk_events(struct walker *walker);

/* Starts a range at the walker's place, whose address a packet gave. */
void walk_start(struct walker *walker);
/* Takes the interrupt of an EVENT_ASYNC, at the walker's place. */
enum gap_cause walk_interrupt(struct walker *walker, const struct trace_event *event);
/* Returns whether the walk comes to a write to CR3 before it needs any trace. */
bool walk_to_cr3_write(struct walker *walker);
/* Ends the range before the walker's place. */
void walk_cut(struct walker *walker);
/* Takes back all events since a packet last gave the address. */
void walk_retract(struct walker *walker);
