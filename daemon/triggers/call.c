/* Type=function: it is called. The probes see every thread, old or new. */
#include <daemon/triggers/bpf/call.skel.h>

#include "daemon/triggers/event-rings.h"
#include "daemon/triggers/probe.h"

struct call_watcher {
	struct watcher base;
	struct probe probe;
	struct call_bpf *object;
	struct event_rings rings;
};

static int open_call(struct watcher *base, struct error *error)
{
	struct call_watcher *watcher = (struct call_watcher *)base;
	int r = probe_find(&watcher->probe, base->config, error);

	if (r < 0)
		return r;
	watcher->object = call_bpf__open_and_load();
	if (!watcher->object)
		return error_set(error, negative_errno(), PROBE_NEEDS ": %m");
	if (base->may_stop)
		base->gates[STOP_AT_PROBE] = bpf_map__fd(watcher->object->maps.gate);
	r = event_rings_open_reports(&watcher->rings, base, bpf_map__fd(watcher->object->maps.reports),
				     error);
	if (r < 0)
		return r;
	return probe_attach(&watcher->probe, bpf_program__fd(watcher->object->progs.lookback_call), base,
			    error);
}

static void close_call(struct watcher *base)
{
	struct call_watcher *watcher = (struct call_watcher *)base;

	call_bpf__destroy(watcher->object);
	probe_done(&watcher->probe);
	event_rings_close(&watcher->rings, base);
}

static int next_call(struct watcher *base, struct trigger *hit, struct error *error)
{
	struct call_watcher *watcher = (struct call_watcher *)base;
	struct perf_sample sample;

	if (!event_rings_next(&watcher->rings, &sample, hit))
		return probe_check(&watcher->probe, error);
	snprintf(hit->detail, sizeof(hit->detail), "%s called %.128s", CAUSE_TASK(&hit->cause),
		 base->config->function);
	return 1;
}

static bool is_stale(struct watcher *base)
{
	return probe_is_stale(&((struct call_watcher *)base)->probe);
}

const struct watcher_ops call_watcher = {
	.size = sizeof(struct call_watcher),
	.open = open_call,
	.close = close_call,
	.next = next_call,
	.is_stale = is_stale,
	.per_cpu = true,
};
