/* Type=function with SlowerThan=: a call has taken too long. */
#include <bpf/libbpf.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "common/base/text.h"
#include "daemon/sys/clock.h"
#include "daemon/triggers/event-rings.h"
#include "daemon/triggers/latency-probe.h"
#include "daemon/triggers/probe.h"

struct slow_call_watcher {
	struct watcher base;
	struct probe probe;
	struct latency_probe latency;
	int events[PROBE_SITES_MAX];
	size_t event_count;
	struct ring_buffer *ring;
	struct slow_call call;
};

/* The event needs some CPU, but its program runs on all of them. */
static int attach(struct slow_call_watcher *watcher, const struct probe_site *site, struct error *error)
{
	struct perf_event_attr attr = probe_event(&watcher->probe, site);
	int program = latency_probe_program(&watcher->latency, site->roles, error);

	if (program < 0)
		return program;

	CLEANUP(closep)
	int event = (int)syscall(SYS_perf_event_open, &attr, -1, sched_getcpu(), -1, PERF_FLAG_FD_CLOEXEC);

	if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, program) < 0)
		return probe_explain(&watcher->probe, error_set(error, negative_errno(), "%m"), error);
	watcher->events[watcher->event_count++] = take_fd(&event);
	return 0;
}

/* Fails, so that libbpf hands over one call at a time. */
static int take_call(void *context, void *data, size_t size UNUSED)
{
	memcpy(context, data, sizeof(struct slow_call));
	return -EINTR;
}

static enum call_key key_for(const struct probe *probe)
{
	if (!*probe->config->program)
		return CALL_KEY_THREAD;
	return probe->plan.is_go ? CALL_KEY_GOROUTINE : CALL_KEY_STACK;
}

static int open_ring(struct slow_call_watcher *watcher, struct error *error)
{
	struct pollfd *poll = &watcher->base.poll;

	watcher->ring = ring_buffer__new(watcher->latency.ring, take_call, &watcher->call, NULL);
	if (!watcher->ring)
		return error_set(error, negative_errno(), "cannot map a BPF ring: %m");
	*poll = (struct pollfd){.fd = ring_buffer__epoll_fd(watcher->ring), .events = POLLIN};
	return probe_watch(&watcher->probe, poll->fd, error);
}

static int open_slow_call(struct watcher *base, struct error *error)
{
	struct slow_call_watcher *watcher = (struct slow_call_watcher *)base;
	const struct probe_plan *plan = &watcher->probe.plan;

	latency_probe_init(&watcher->latency);

	int r = probe_find(&watcher->probe, base->config, error);

	if (r >= 0)
		r = latency_probe_load(&watcher->latency, key_for(&watcher->probe), plan->call_pushes,
				       base->config->slower_than, error);
	if (r >= 0)
		r = open_ring(watcher, error);
	/* The entry last, so that no start is noted whose end could be missed. */
	for (unsigned i = plan->count; r >= 0 && i-- > 0;)
		r = attach(watcher, &plan->sites[i], error);
	base->caveat = plan->remark;
	return r;
}

static void close_slow_call(struct watcher *base)
{
	struct slow_call_watcher *watcher = (struct slow_call_watcher *)base;

	while (watcher->event_count)
		close(watcher->events[--watcher->event_count]);
	ring_buffer__free(watcher->ring);
	latency_probe_done(&watcher->latency);
	probe_done(&watcher->probe);
}

static int next_slow_call(struct watcher *base, struct trigger *hit, struct error *error)
{
	struct slow_call_watcher *watcher = (struct slow_call_watcher *)base;
	const struct slow_call *call = &watcher->call;

	if (ring_buffer__consume(watcher->ring) != -EINTR)
		return probe_check(&watcher->probe, error);
	hit->time = perf_clock_from_monotonic(call->end);
	hit->cause = (struct trigger_cause){.has_task = true,
					    .pid = (int)call->pid,
					    .tid = (int)call->tid,
					    .cpu = (int)call->cpu,
					    .since = hit->time - (call->end - call->start)};
	snprintf(hit->detail, sizeof(hit->detail), "%.128s took %s%s in %s", base->config->function,
		 call->goes_on ? "at least " : "", TEXT_DURATION((int64_t)(call->end - call->start)),
		 CAUSE_TASK(&hit->cause));
	return 1;
}

static bool is_stale(struct watcher *base)
{
	return probe_is_stale(&((struct slow_call_watcher *)base)->probe);
}

const struct watcher_ops slow_call_watcher = {
	.size = sizeof(struct slow_call_watcher),
	.open = open_slow_call,
	.close = close_slow_call,
	.next = next_slow_call,
	.is_stale = is_stale,
};
