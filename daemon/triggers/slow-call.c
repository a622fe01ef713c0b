/* Type=function with SlowerThan=: a call has taken too long. */
#include <daemon/triggers/bpf/slow-call.skel.h>
#include <inttypes.h>
#include <sys/sysmacros.h>

#include "common/base/pid-namespace.h"
#include "common/base/text.h"
#include "daemon/sys/clock.h"
#include "daemon/triggers/bpf/slow-call.h"
#include "daemon/triggers/event-rings.h"
#include "daemon/triggers/probe.h"

struct slow_call_watcher {
	struct watcher base;
	struct probe probe;
	struct slow_call_bpf *object;
	struct ring_buffer *ring;
	struct slow_call call;
};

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

static int load(struct slow_call_watcher *watcher)
{
	struct slow_call_bpf *object = watcher->object = slow_call_bpf__open();
	struct stat own;

	if (!object)
		return negative_errno();
	if (in_pid_namespace() && stat("/proc/self/ns/pid", &own) == 0) {
		object->rodata->namespace_device = minor(own.st_dev); /* its major is 0 */
		object->rodata->namespace_inode = own.st_ino;
	}
	object->rodata->threshold = watcher->base.config->slower_than;
	object->rodata->call_key = key_for(&watcher->probe);
	object->rodata->call_pushes = watcher->probe.plan.call_pushes;

	int r = slow_call_bpf__load(object);

	if (r < 0)
		return r;
	watcher->ring =
		ring_buffer__new(bpf_map__fd(object->maps.slow_calls), take_call, &watcher->call, NULL);
	return watcher->ring ? 0 : negative_errno();
}

static int open_slow_call(struct watcher *base, struct error *error)
{
	struct slow_call_watcher *watcher = (struct slow_call_watcher *)base;
	int r = probe_find(&watcher->probe, base->config, error);

	if (r < 0)
		return r;
	r = load(watcher);
	if (r < 0)
		return error_set(error, r, PROBE_NEEDS ": %m");
	if (base->may_stop)
		base->gates[STOP_AT_PROBE] = bpf_map__fd(watcher->object->maps.gate);
	base->poll = (struct pollfd){.fd = ring_buffer__epoll_fd(watcher->ring), .events = POLLIN};
	return probe_attach(&watcher->probe, bpf_program__fd(watcher->object->progs.lookback_timing), base,
			    error);
}

static void close_slow_call(struct watcher *base)
{
	struct slow_call_watcher *watcher = (struct slow_call_watcher *)base;

	ring_buffer__free(watcher->ring);
	slow_call_bpf__destroy(watcher->object);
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
	const struct probe *probe = &((struct slow_call_watcher *)base)->probe;
	uint64_t missed = return_probe_missed(&probe->wide_return);

	if (missed)
		error_format(&base->caveat, 0, false,
			     "it has missed %" PRIu64
			     " call%s: the kernel follows %d at a time, and none inside another probe",
			     missed, plural(missed), RETURN_PROBE_CALLS);
	return probe_is_stale(probe);
}

const struct watcher_ops slow_call_watcher = {
	.size = sizeof(struct slow_call_watcher),
	.open = open_slow_call,
	.close = close_slow_call,
	.next = next_slow_call,
	.is_stale = is_stale,
};
