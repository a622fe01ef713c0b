/* Type=oom-kill: the kernel kills a process because the machine, or a cgroup, has no memory left. */
#include <signal.h>

#include "daemon/sys/pmu.h"
#include "daemon/triggers/bpf/held-programs.h"
#include "daemon/triggers/event-rings.h"
#include "daemon/triggers/trace-event.h"
#include "daemon/triggers/victims/origins.h"

#include <daemon/triggers/bpf/oom-kill.skel.h>

struct oom_watcher {
	struct watcher base;
	struct oom_kill_bpf *object;
	struct event_rings rings;
	int mark_fd, probe_fd;
	struct task_facts victim; /* the last */
};

static int open_oom(struct watcher *base, struct error *error)
{
	struct oom_watcher *watcher = (struct oom_watcher *)base;
	struct oom_kill_bpf *object = watcher->object = oom_kill_bpf__open();

	watcher->mark_fd = watcher->probe_fd = -1;
	if (!object)
		return error_set(error, negative_errno(), "%m");
	object->rodata->facts_namespace = task_facts_namespace();

	int r = oom_kill_bpf__load(object) ?: oom_kill_bpf__attach(object);

	if (r < 0)
		return error_set(error, r, "it takes BPF and the kernel's BTF: %m");
	r = event_rings_open_reports(&watcher->rings, base, bpf_map__fd(object->maps.reports), error);
	if (r < 0)
		return r;
	watcher->mark_fd =
		trace_event_attach("oom:mark_victim", bpf_program__fd(object->progs.lookback_victim), error);
	if (watcher->mark_fd < 0 || !base->may_stop)
		return MIN(watcher->mark_fd, 0);
	base->gates[STOP_AT_TRACEPOINT] = bpf_map__fd(object->maps.tracepoint_gate);
	watcher->probe_fd =
		pmu_attach_kprobe("oom_kill_process", false, bpf_program__fd(object->progs.lookback_oom));
	if (watcher->probe_fd >= 0)
		base->gates[STOP_AT_PROBE] = bpf_map__fd(object->maps.probe_gate);
	return 0;
}

static void close_oom(struct watcher *base)
{
	struct oom_watcher *watcher = (struct oom_watcher *)base;

	closep(&watcher->probe_fd);
	closep(&watcher->mark_fd);
	event_rings_close(&watcher->rings, base);
	oom_kill_bpf__destroy(watcher->object);
}

static int next_kill(struct watcher *base, struct trigger *hit, struct error *error UNUSED)
{
	struct oom_watcher *watcher = (struct oom_watcher *)base;
	struct task_facts *victim = &watcher->victim;
	struct perf_sample sample;

	if (!event_rings_next(&watcher->rings, &sample, hit) || sample.raw_size < sizeof(*victim))
		return 0;
	memcpy(victim, sample.raw, sizeof(*victim));
	hit->victim = (struct victim){
		.task = task_facts_identity(victim), .signal = SIGKILL, .sent_by_kernel = true};
	hit->origin = origin_of_victim(&hit->victim, victim->uid);
	snprintf(hit->detail, sizeof(hit->detail), "%s was killed for lack of memory",
		 IDENTITY_TEXT(&hit->victim.task));
	/* These lines say whose limit was reached, and what the victim had. The first may be left out. */
	snprintf(hit->log_pattern, sizeof(hit->log_pattern), "^oom-kill:.*,pid=%u,|Killed process %u ",
		 victim->kernel_tid, victim->kernel_tid);
	return 1;
}

static void hold_back_kills(struct watcher *base, const struct event_origin *origin UNUSED,
			    const struct rate_verdict *verdict)
{
	struct oom_watcher *watcher = (struct oom_watcher *)base;

	held_program_set(bpf_map__fd(watcher->object->maps.held), watcher->victim.uid, watcher->victim.comm,
			 verdict->retry_at);
}

const struct watcher_ops oom_kill_watcher = {
	.size = sizeof(struct oom_watcher),
	.open = open_oom,
	.close = close_oom,
	.next = next_kill,
	.hold_back = hold_back_kills,
	.per_cpu = true,
};
