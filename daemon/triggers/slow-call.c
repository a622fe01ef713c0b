/* Type=function with SlowerThan=: a call has taken too long. */
#include <bpf/libbpf.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "common/text.h"
#include "daemon/clock.h"
#include "daemon/triggers/event-rings.h"
#include "daemon/triggers/probe.h"
#include "daemon/triggers/stopwatch.h"

struct slow_call_watcher {
	struct watcher base;
	struct probe probe;
	struct stopwatch stopwatch;
	int entry_fd, exit_fd;
	struct ring_buffer *ring;
	struct slow_call call;
};

/* The event needs some CPU, but its program runs on all of them. */
static int attach(struct perf_event_attr *attr, int program, int *fd)
{
	*fd = (int)syscall(SYS_perf_event_open, attr, -1, sched_getcpu(), -1, PERF_FLAG_FD_CLOEXEC);
	return *fd < 0 || ioctl(*fd, PERF_EVENT_IOC_SET_BPF, program) < 0 ? negative_errno() : 0;
}

/* Fails, so that libbpf hands over one call at a time. */
static int take_call(void *context, void *data, size_t size UNUSED)
{
	memcpy(context, data, sizeof(struct slow_call));
	return -EINTR;
}

static int open_slow_call(struct watcher *base, struct error *error)
{
	struct slow_call_watcher *watcher = (struct slow_call_watcher *)base;

	watcher->stopwatch = STOPWATCH_INIT;
	watcher->entry_fd = watcher->exit_fd = -1;

	int r = probe_find(base->config, &watcher->probe, error);

	if (r < 0 || (r = stopwatch_load(&watcher->stopwatch, base->config->slower_than, error)) < 0)
		return r;
	watcher->ring = ring_buffer__new(watcher->stopwatch.ring, take_call, &watcher->call, NULL);
	if (!watcher->ring)
		return error_set(error, negative_errno(), "cannot map a BPF ring: %m");
	base->poll = (struct pollfd){.fd = watcher->stopwatch.ring, .events = POLLIN};
	/* In this order, so that no start is noted whose end could be missed. */
	r = attach(&watcher->probe.exit, watcher->stopwatch.on_exit, &watcher->exit_fd);
	if (r >= 0)
		r = attach(&watcher->probe.entry, watcher->stopwatch.on_entry, &watcher->entry_fd);
	return r < 0 ? probe_explain(base->config, error_set(error, r, "%m"), error) : 0;
}

static void close_slow_call(struct watcher *base)
{
	struct slow_call_watcher *watcher = (struct slow_call_watcher *)base;

	closep(&watcher->entry_fd);
	closep(&watcher->exit_fd);
	ring_buffer__free(watcher->ring);
	stopwatch_done(&watcher->stopwatch);
}

static int next_slow_call(struct watcher *base, struct trigger *hit, struct error *error UNUSED)
{
	struct slow_call_watcher *watcher = (struct slow_call_watcher *)base;
	const struct slow_call *call = &watcher->call;

	if (ring_buffer__consume(watcher->ring) != -EINTR)
		return 0;
	hit->time = perf_clock_from_monotonic(call->end);
	hit->cause = (struct trigger_cause){.has_task = true,
					    .pid = (int)call->pid,
					    .tid = (int)call->tid,
					    .cpu = (int)call->cpu,
					    .since = hit->time - (call->end - call->start)};
	snprintf(hit->detail, sizeof(hit->detail), "%.128s took %s in %s", base->config->function,
		 TEXT_DURATION((int64_t)(call->end - call->start)), CAUSE_TASK(&hit->cause));
	return 1;
}

static bool is_stale(struct watcher *base)
{
	return probe_is_stale(base->config, &((struct slow_call_watcher *)base)->probe);
}

const struct watcher_ops slow_call_watcher = {
	.size = sizeof(struct slow_call_watcher),
	.open = open_slow_call,
	.close = close_slow_call,
	.next = next_slow_call,
	.is_stale = is_stale,
};
