/* Type=function: it is called. The probe belongs to the CPUs, so it sees every thread, old or new. */
#include "daemon/sys/tracefs.h"
#include "daemon/triggers/event-rings.h"
#include "daemon/triggers/probe.h"

struct call_watcher {
	struct watcher base;
	struct probe probe;
	struct shared_kprobe kprobe;
	struct event_rings rings;
};

static int open_call(struct watcher *base, struct error *error)
{
	struct call_watcher *watcher = (struct call_watcher *)base;
	struct probe *probe = &watcher->probe;
	int r = probe_find(probe, base->config, error);

	if (r < 0)
		return r;

	struct perf_event_attr event = probe_event(probe, &probe->plan.sites[0]);

	if (!*base->config->program)
		r = shared_kprobe_define(&watcher->kprobe, base->config->name, base->config->function, &event,
					 error);
	if (r >= 0)
		r = event_rings_open(&watcher->rings, base, event, "", error);
	return r < 0 ? probe_explain(probe, r, error) : probe_watch(probe, base->poll.fd, error);
}

static void close_call(struct watcher *base)
{
	struct call_watcher *watcher = (struct call_watcher *)base;

	event_rings_close(&watcher->rings, base);
	shared_kprobe_remove(&watcher->kprobe);
	probe_done(&watcher->probe);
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
