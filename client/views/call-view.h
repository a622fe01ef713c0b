/* What the views of calls share: the replay, and the filters as they apply to a call. */
#pragma once

#include "client/calls/calls.h"
#include "client/views/view.h"

/* Whether the view works from samples: the file has no trace, or --samples asks for them. */
static inline bool call_view_is_sampled(const struct view *view)
{
	return !view_has_trace(view) || view->cli->listing == LISTING_SAMPLES;
}

int call_view_open(struct view *view, struct calls **calls);
bool call_view_wants_cpu(const struct view *view, int cpu);
/* When the call is left: it passes if it began or ended on a chosen CPU, and did not end before --last. */
bool call_view_wants(const struct view *view, const struct thread *thread, const struct call *call);

/* Whether it is the kernel's entry for something that the thread did not ask for. */
static inline bool call_interrupts(const struct call *call)
{
	return call->kind == CALL_INTERRUPT || call->kind == CALL_FAULT;
}
