/*
 * Type=service-failure. Only systemd knows whether an exit or a signal is a failure. The kernel's reports of
 * them are kept until it has spoken, for their times and stacks.
 */
#include <signal.h>
#include <sys/epoll.h>

#include "daemon/snapshot/failures.h"
#include "daemon/sys/pmu.h"
#include "daemon/triggers/bpf/held-programs.h"
#include "daemon/triggers/bpf/service-end.h"
#include "daemon/triggers/event-rings.h"
#include "daemon/triggers/trace-event.h"
#include "daemon/triggers/victims/origins.h"
#include "daemon/triggers/victims/senders.h"
#include "daemon/triggers/victims/service-bus.h"

#include <daemon/triggers/bpf/service-end.skel.h>

/* From systemd's signal to its word of that; from a death to its word, with a core dump in between. */
#define SIGNAL_AGE_MAX (5 * NSEC_PER_SEC)
#define END_AGE_MAX (600 * NSEC_PER_SEC)

enum { ENDS_MAX = 64 };

struct end {
	uint64_t time;
	struct service_end report;
	struct trigger_cause cause;
};

struct service_watcher {
	struct watcher base;
	struct service_bus *bus;
	struct service_end_bpf *object;
	struct event_rings rings;
	int exit_fd, signal_fd;
	bool holds_senders;
	struct end ends[ENDS_MAX];
	size_t end_count;
	const struct end *blamed; /* for the last failure; may be NULL */
};

static int attach(struct service_watcher *watcher, struct error *error)
{
	struct service_end_bpf *object = watcher->object;
	struct watcher *base = &watcher->base;

	watcher->signal_fd = trace_event_attach("signal:signal_deliver",
						bpf_program__fd(object->progs.lookback_signal), error);
	if (watcher->signal_fd < 0)
		return watcher->signal_fd;
	if (base->may_stop)
		base->gates[STOP_AT_TRACEPOINT] = bpf_map__fd(object->maps.tracepoint_gate);
	watcher->exit_fd =
		pmu_attach_kprobe("do_group_exit", false, bpf_program__fd(object->progs.lookback_exit));
	if (watcher->exit_fd < 0)
		watcher->exit_fd = trace_event_attach("sched:sched_process_exit",
						      bpf_program__fd(object->progs.lookback_exited), error);
	else if (base->may_stop)
		base->gates[STOP_AT_PROBE] = bpf_map__fd(object->maps.probe_gate);
	return MIN(watcher->exit_fd, 0);
}

static int watch_ends(struct service_watcher *watcher, struct error *error)
{
	if (!service_bus_manager(watcher->bus))
		return error_set(error, -ESRCH, "systemd is outside the recorder's PID namespace");

	struct service_end_bpf *object = watcher->object = service_end_bpf__open();

	if (!object)
		return error_set(error, negative_errno(), "%m");
	object->rodata->facts_namespace = task_facts_namespace();
	object->rodata->manager = (uint32_t)service_bus_manager(watcher->bus);
	object->rodata->stop_interval = watcher->base.config->limit_interval;
	watcher->holds_senders = true;

	int r = signal_senders_hold() ?: service_end_bpf__load(object);

	if (r < 0)
		return error_set(error, r, "it takes BPF and the kernel's BTF: %m");
	r = event_rings_open_reports(&watcher->rings, &watcher->base, bpf_map__fd(object->maps.reports),
				     error);
	return r < 0 ? r : attach(watcher, error);
}

static int open_services(struct watcher *base, struct error *error)
{
	struct service_watcher *watcher = (struct service_watcher *)base;

	watcher->exit_fd = watcher->signal_fd = -1;

	int r = service_bus_new(&watcher->bus, error);

	if (r < 0)
		return r;
	r = watch_ends(watcher, &base->caveat);
	if (r < 0)
		error_wrap(&base->caveat, r, "its files will lack the process's stack");
	if (base->poll.fd < 0)
		base->poll = (struct pollfd){.fd = epoll_create1(EPOLL_CLOEXEC), .events = POLLIN};
	if (base->poll.fd < 0 || epoll_ctl(base->poll.fd, EPOLL_CTL_ADD, service_bus_fd(watcher->bus),
					   &(struct epoll_event){.events = EPOLLIN}) < 0)
		return error_set(error, negative_errno(), "%m");
	return 0;
}

static void close_services(struct watcher *base)
{
	struct service_watcher *watcher = (struct service_watcher *)base;

	/* First, since what follows may take long, and systemd would queue its signals meanwhile. */
	service_bus_free(watcher->bus);
	closep(&watcher->signal_fd);
	closep(&watcher->exit_fd);
	event_rings_close(&watcher->rings, base);
	service_end_bpf__destroy(watcher->object);
	if (watcher->holds_senders)
		signal_senders_release();
}

static void take_ends(struct service_watcher *watcher)
{
	struct perf_sample sample;
	struct trigger event = {0};

	while (event_rings_next(&watcher->rings, &sample, &event) &&
	       sample.raw_size >= sizeof(struct service_end)) {
		struct end *end = &watcher->ends[watcher->end_count++ % ENDS_MAX];

		*end = (struct end){.time = event.time, .cause = event.cause};
		memcpy(&end->report, sample.raw, sizeof(end->report));
		if (end->report.signal)
			failure_add_cause(&end->cause);
	}
}

/* The process's last exit, or the last signal that it took, since then. */
static const struct end *find_end(const struct service_watcher *watcher, int pid, bool exit, uint64_t since)
{
	const struct end *last = NULL;

	for (const struct end *end = watcher->ends; pid && end < watcher->ends + ENDS_MAX; end++)
		if (end->report.task.pid == (uint32_t)pid && exit == !end->report.signal &&
		    end->time >= (last ? last->time : since))
			last = end;
	return last;
}

/* systemd has just signalled the process, which may not have noticed yet. */
static void blame_hang(struct service_watcher *watcher, const struct service_failure *failure,
		       struct trigger *hit)
{
	struct victim *victim = &hit->victim;

	victim->task.pid = streq(failure->result, "watchdog") ? failure->main_pid ?: failure->last_main_pid
							       : failure->control_pid ?: failure->main_pid;
	hit->time = signal_find_from(victim, service_bus_manager(watcher->bus),
				     saturating_sub(failure->time, SIGNAL_AGE_MAX))
			    ?: failure->time;
	watcher->blamed =
		find_end(watcher, victim->task.pid, false, saturating_sub(hit->time, NSEC_PER_MSEC));
}

/* The main process may be alive, and another have been killed. */
static void blame_kill(struct service_watcher *watcher, const struct service_failure *failure,
		       struct trigger *hit)
{
	uint64_t since = saturating_sub(failure->time, END_AGE_MAX);
	struct victim killed = hit->victim;

	killed.task.pid = failure->main_pid ?: failure->last_main_pid;
	killed.signal = SIGKILL;

	uint64_t time = signal_sender_find(&killed, since);

	if (!time)
		return;
	hit->time = time;
	hit->victim = killed;
	watcher->blamed = find_end(watcher, killed.task.pid, false, since);
}

static void blame_end(struct service_watcher *watcher, const struct service_failure *failure,
		      struct trigger *hit)
{
	uint64_t since = saturating_sub(failure->time, END_AGE_MAX);
	bool exited = streq(failure->result, "exit-code");
	bool main_fits =
		failure->main_code && failure->main_status && exited == (failure->main_code == CLD_EXITED);
	const struct end *of_main = find_end(watcher, failure->last_main_pid, exited, since),
			 *of_control = find_end(watcher, failure->last_control_pid, exited, since);
	struct victim *victim = &hit->victim;

	/* The earlier of two errors was one that systemd accepted. */
	if (of_control && (!main_fits || (of_main && of_main->time < of_control->time))) {
		watcher->blamed = of_control;
		victim->task.pid = failure->last_control_pid;
		victim->exit_status = (int)of_control->report.exit_status;
		victim->signal = (int)of_control->report.signal;
	} else if (main_fits) {
		watcher->blamed = of_main;
		victim->task.pid = failure->last_main_pid;
		*(exited ? &victim->exit_status : &victim->signal) = failure->main_status;
	}
	if (watcher->blamed) {
		hit->time = watcher->blamed->time;
		victim->sent_by_kernel = watcher->blamed->report.by_kernel;
	}
	if (victim->signal && !victim->sent_by_kernel)
		hit->time = signal_sender_find(victim, since) ?: hit->time;
}

static void describe(const struct service_failure *failure, struct trigger *hit)
{
	const struct victim *victim = &hit->victim;
	const char *task = victim->task.pid ? IDENTITY_TEXT(&victim->task) : "a process";
	char why[96];

	if (streq(failure->result, "watchdog"))
		snprintf(why, sizeof(why), "%s missed its watchdog", task);
	else if (streq(failure->result, "timeout"))
		snprintf(why, sizeof(why), "%s timed out", task);
	else if (streq(failure->result, "oom-kill"))
		snprintf(why, sizeof(why), "%s was killed for lack of memory", task);
	else if (streq(failure->result, "protocol"))
		snprintf(why, sizeof(why), "it did not start as its Type= says");
	else if (victim->exit_status)
		snprintf(why, sizeof(why), "%s exited with status %d", task, victim->exit_status);
	else if (victim->signal && sigabbrev_np(victim->signal))
		snprintf(why, sizeof(why), "%s died of SIG%s", task, sigabbrev_np(victim->signal));
	else
		snprintf(why, sizeof(why), "%s %s", task,
			 streq(failure->result, "exit-code") ? "exited with an error" : "died of a signal");
	snprintf(hit->detail, sizeof(hit->detail), "%s failed: %s", failure->unit, why);
}

static void blame(struct service_watcher *watcher, const struct service_failure *failure, struct trigger *hit)
{
	struct task_identity *task = &hit->victim.task;

	if (streq(failure->result, "watchdog") || streq(failure->result, "timeout"))
		blame_hang(watcher, failure, hit);
	else if (streq(failure->result, "oom-kill"))
		blame_kill(watcher, failure, hit);
	else if (!streq(failure->result, "protocol"))
		blame_end(watcher, failure, hit);
	if (watcher->blamed) {
		*task = task_facts_identity(&watcher->blamed->report.task);
		hit->cause = watcher->blamed->cause;
	} else {
		task->tid = task->pid;
		task_identity_from_proc(task);
	}
}

static int next_failure(struct watcher *base, struct trigger *hit, struct error *error)
{
	struct service_watcher *watcher = (struct service_watcher *)base;
	struct service_failure failure;
	int r = service_bus_next(watcher->bus, &failure, error);

	take_ends(watcher);
	if (r <= 0)
		return r;
	watcher->blamed = NULL;
	hit->time = failure.time;
	hit->origin = origin_of_service(failure.unit);
	memcpy(hit->victim.service, failure.unit, sizeof(hit->victim.service));
	memcpy(hit->victim.result, failure.result, sizeof(hit->victim.result));
	/* Otherwise its ids mean nothing here. */
	if (service_bus_manager(watcher->bus))
		blame(watcher, &failure, hit);
	describe(&failure, hit);
	return 1;
}

static void hold_back_service(struct watcher *base, const struct event_origin *origin UNUSED,
			      const struct rate_verdict *verdict)
{
	struct service_watcher *watcher = (struct service_watcher *)base;

	if (watcher->blamed)
		held_program_set(bpf_map__fd(watcher->object->maps.held), watcher->blamed->report.task.uid,
				 watcher->blamed->report.task.comm, verdict->retry_at);
}

const struct watcher_ops service_failure_watcher = {
	.size = sizeof(struct service_watcher),
	.open = open_services,
	.close = close_services,
	.next = next_failure,
	.hold_back = hold_back_service,
	.per_cpu = true,
};
