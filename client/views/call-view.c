#include "client/views/call-view.h"

int call_view_open(struct view *view, struct calls **calls)
{
	const struct call_options options = {
		.flow = view_flow_options(view),
		.recorder = view->cli->recorder,
	};
	int r = calls_open(view->recording, view->symbolizer, &options, calls, &view->error);

	return r < 0 ? error_wrap(&view->error, r, "%s", view->path) : 0;
}

bool call_view_wants_cpu(const struct view *view, int cpu)
{
	const struct filter *filter = &view->cli->filter;

	return !filter->by_cpu || cpu_mask_has(&filter->cpus, cpu);
}

bool call_view_wants(const struct view *view, const struct thread *thread, const struct call *call)
{
	return call->end >= view->since &&
	       (call_view_wants_cpu(view, call->cpu) || call_view_wants_cpu(view, thread->cpu)) &&
	       view_wants_task(view, &thread->name);
}
