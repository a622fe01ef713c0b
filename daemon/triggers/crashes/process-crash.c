/* Type=process-crash: a process dies of a signal that dumps core, or of a fault that it had caught. */
#include <bpf/bpf.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/pidfd.h>

#include "common/base/io.h"
#include "common/base/text.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"
#include "daemon/sys/pmu.h"
#include "daemon/triggers/bpf/crash.h"
#include "daemon/triggers/bpf/held-programs.h"
#include "daemon/triggers/event-filter.h"
#include "daemon/triggers/event-rings.h"
#include "daemon/triggers/victims/senders.h"

#include <daemon/triggers/bpf/crash.skel.h>

struct crash_watcher {
	struct watcher base;
	struct trace_event delivery;
	int delivery_fd, exit_fd, printk_fd;
	struct crash_bpf *object; /* NULL if perf events are used instead */
	struct event_rings rings;
};

static unsigned offset_of(const struct crash_watcher *watcher, const char *name)
{
	const struct tep_format_field *field = tep_find_field(watcher->delivery.format, name);

	return field ? (unsigned)field->offset : 0;
}

static int load(struct crash_watcher *watcher, struct error *error)
{
	struct crash_bpf *object = watcher->object = crash_bpf__open();

	if (!object)
		return error_set(error, negative_errno(), "%m");
	object->rodata->facts_namespace = task_facts_namespace();
	object->rodata->signal_offset = offset_of(watcher, "sig");
	object->rodata->code_offset = offset_of(watcher, "code");
	object->rodata->handler_offset = offset_of(watcher, "sa_handler");
	object->rodata->only_members = watcher->base.command;
	bpf_program__set_autoload(object->progs.lookback_member, watcher->base.command);

	int r = event_filter_compile(watcher->base.config->filter, watcher->delivery.format, TRACE_RECORD_MAX,
				     &object->rodata->filter_tests, object->bss->filter_patterns, error);

	if (r < 0)
		return r;
	r = crash_bpf__load(object) ?: crash_bpf__attach(object);
	return r < 0 ? error_set(error, r, "that takes BPF, BTF and Linux 5.15: %m") : 0;
}

static int add_command(const struct crash_watcher *watcher, struct error *error)
{
	CLEANUP(closep) int command = pidfd_open(watcher->base.command, 0);
	int r = command < 0 ? negative_errno()
			    : bpf_map_update_elem(bpf_map__fd(watcher->object->maps.members), &command,
						  &(uint32_t){0}, BPF_ANY);

	return r < 0 ? error_set(error, r, "cannot mark the command: %m") : 0;
}

static int attach(struct crash_watcher *watcher, struct error *error)
{
	const struct crash_bpf *object = watcher->object;
	int r = watcher->base.command ? add_command(watcher, error) : 0;

	if (r < 0)
		return r;
	watcher->exit_fd = trace_event_attach("sched:sched_process_exit",
					      bpf_program__fd(object->progs.lookback_exit), error);
	if (watcher->exit_fd < 0)
		return watcher->exit_fd;
	return trace_event_set_program(watcher->delivery_fd, bpf_program__fd(object->progs.lookback_crash),
				       error);
}

static void offer_gates(struct crash_watcher *watcher)
{
	const struct crash_bpf *object = watcher->object;

	watcher->base.gates[STOP_AT_TRACEPOINT] = bpf_map__fd(object->maps.tracepoint_gate);
	if (event_filter_reads_record(&object->rodata->filter_tests))
		return;
	watcher->printk_fd =
		pmu_attach_kprobe("vprintk", false, bpf_program__fd(object->progs.lookback_segv));
	if (watcher->printk_fd >= 0)
		watcher->base.gates[STOP_AT_PROBE] = bpf_map__fd(object->maps.probe_gate);
	else
		log_warning("a crash stops the trace only after the kernel has logged it: cannot probe "
			    "vprintk: %s",
			    strerror(-watcher->printk_fd));
}

/* A handler of 0 is the default action. */
static int open_perf_events(struct crash_watcher *watcher, struct error *error)
{
	static const int dumping[] = {SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,
				      SIGFPE,  SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS};
	const char *own = watcher->base.config->filter;
	char filter[2 * TRIGGER_TEXT_MAX], *end = stpcpy(filter, "sa_handler == 0 && (");

	for (size_t i = 0; i < ARRAY_SIZE(dumping); i++)
		end += sprintf(end, "%ssig == %d", i ? " || " : "", dumping[i]);
	sprintf(end, ")%s%s%s", *own ? " && (" : "", own, *own ? ")" : "");
	return event_rings_open(&watcher->rings, &watcher->base, watcher->delivery.attr, filter, error);
}

static int open_crash(struct watcher *base, struct error *error)
{
	struct crash_watcher *watcher = (struct crash_watcher *)base;
	int r = trace_event_read(&watcher->delivery, "signal:signal_deliver", error);

	watcher->exit_fd = watcher->printk_fd = -1;
	watcher->delivery_fd = r < 0 ? r : trace_event_open(&watcher->delivery, base->config->filter, error);
	if (watcher->delivery_fd < 0)
		return watcher->delivery_fd;
	signal_senders_hold();
	if ((r = load(watcher, error)) >= 0 && (r = attach(watcher, error)) >= 0) {
		if (base->may_stop)
			offer_gates(watcher);
		return event_rings_open_reports(&watcher->rings, base,
						bpf_map__fd(watcher->object->maps.reports), error);
	}
	closep(&watcher->exit_fd);
	crash_bpf__destroy(TAKE_PTR(watcher->object));
	if (base->command)
		return r;
	base->caveat = *error;
	error_wrap(&base->caveat, r, "it misses faults that a program catches, " PERF_EVENT_CAVEAT);
	return open_perf_events(watcher, error);
}

static void close_crash(struct watcher *base)
{
	struct crash_watcher *watcher = (struct crash_watcher *)base;

	if (watcher->delivery_fd >= 0)
		signal_senders_release();
	closep(&watcher->printk_fd);
	closep(&watcher->exit_fd);
	closep(&watcher->delivery_fd);
	crash_bpf__destroy(watcher->object);
	event_rings_close(&watcher->rings, base);
	trace_event_done(&watcher->delivery);
}

/* Without a core dump, the task may be gone from /proc already. */
static void read_perf_event(const struct crash_watcher *watcher, const struct perf_sample *sample,
			    struct trigger *hit, struct crash *crash)
{
	CLEANUP(buffer_done) struct buffer status = {0};
	const char *user;
	char path[32];

	memcpy(&crash->signal, sample->raw + offset_of(watcher, "sig"), sizeof(crash->signal));
	memcpy(&crash->code, sample->raw + offset_of(watcher, "code"), sizeof(crash->code));
	hit->victim.task = (struct task_identity){.pid = hit->cause.pid, .tid = hit->cause.tid};
	task_identity_from_proc(&hit->victim.task);
	snprintf(path, sizeof(path), "/proc/%d/status", hit->cause.tid);
	if (read_file_at(AT_FDCWD, path, MIB, &status) >= 0 && (user = strstr((char *)status.data, "\nUid:")))
		crash->task.uid = (uint32_t)strtoul(user + strlen("\nUid:"), NULL, 10);
	else
		crash->task.uid = UINT32_MAX;
}

/* The incident is the fault, and the death only tells that it was one. */
static void go_back_to_fault(struct trigger *hit, const struct crash *crash)
{
	const struct fault *fault = &crash->fault;
	struct trigger_cause *cause = &hit->cause;
	size_t count = MIN(fault->frame_count, (size_t)FAULT_FRAMES_MAX);

	hit->time = saturating_sub(hit->time, crash->time - fault->time);
	hit->victim.task.tid = (int)fault->tid;
	snprintf(hit->victim.task.comm, sizeof(hit->victim.task.comm), "%.15s", fault->comm);
	*cause = (struct trigger_cause){.has_task = true,
					.pid = hit->victim.task.pid,
					.tid = hit->victim.task.tid,
					.cpu = (int)fault->cpu,
					.chain = {(uint64_t)PERF_CONTEXT_USER},
					.chain_count = count ? count + 1 : 0,
					.link = fault->link};
	memcpy(cause->chain + 1, fault->frames, count * sizeof(*cause->chain));
}

static void take_registers(struct trigger_cause *cause, const struct fault *fault)
{
#ifdef __x86_64__
	for (size_t i = 0; i < X86_REGISTERS; i++)
		cause->registers[cause->register_count++] = fault->registers[x86_saved_register_place(i)];
#else
	for (size_t i = 0; i < ARM64_REGISTERS; i++)
		cause->registers[cause->register_count++] = fault->registers[i];
#endif
	cause->has_address = fault->signal && fault->has_address;
	cause->address = cause->has_address ? fault->address : 0;
}

static const char *signal_name(unsigned number)
{
	return sigabbrev_np((int)number) ?: "?";
}

/* Of a fault that was caught it tells what came after what, which is all that is certain. */
static void write_detail(struct trigger *hit, const struct crash *crash)
{
	const struct victim *victim = &hit->victim;
	const struct fault *fault = &crash->fault;
	char end[64], place[48] = "";

	if (fault->signal && fault->has_address)
		snprintf(place, sizeof(place), " at address 0x%llx", fault->address);
	else if (*victim->sender.comm && (victim->sender.pid != victim->task.pid || !victim->sender.pid))
		snprintf(place, sizeof(place), " from %s", IDENTITY_TEXT(&victim->sender));
	if (crash->signal)
		snprintf(end, sizeof(end), "died of SIG%s", signal_name(crash->signal));
	else
		snprintf(end, sizeof(end), "exited with status %u", crash->exit_status);

	const char *task = *victim->task.comm ? IDENTITY_TEXT(&victim->task) : CAUSE_TASK(&hit->cause);

	if (crash->was_caught)
		snprintf(hit->detail, sizeof(hit->detail), "%s caught SIG%s%s, and %s %s later", task,
			 signal_name(fault->signal), place, end,
			 TEXT_DURATION((int64_t)(crash->time - fault->time)));
	else
		snprintf(hit->detail, sizeof(hit->detail), "%s %s%s", task, end, place);
}

static int next_crash(struct watcher *base, struct trigger *hit, struct error *error UNUSED)
{
	struct crash_watcher *watcher = (struct crash_watcher *)base;
	struct victim *victim = &hit->victim;
	struct perf_sample sample;
	struct crash crash = {0};

	if (!event_rings_next(&watcher->rings, &sample, hit))
		return 0;
	if (watcher->object) {
		memcpy(&crash, sample.raw, MIN(sample.raw_size, sizeof(crash)));
		victim->task = task_facts_identity(&crash.task);
	} else {
		read_perf_event(watcher, &sample, hit, &crash);
	}
	if (crash.was_caught)
		go_back_to_fault(hit, &crash);
	if (watcher->object)
		take_registers(&hit->cause, &crash.fault);
	victim->signal = (int)(crash.was_caught ? crash.fault.signal : crash.signal);
	victim->exit_status = (int)crash.exit_status;
	if (crash.was_caught || crash.code > 0)
		victim->sent_by_kernel = true;
	else if (crash.code == SI_USER || crash.code == SI_QUEUE || crash.code == SI_TKILL)
		signal_sender_find(victim, 0);
	hit->origin.user = crash.task.uid;
	/* A task without a name may be any program, so it repeats no other. */
	if (*victim->task.comm)
		snprintf(hit->origin.program, sizeof(hit->origin.program), "%s", victim->task.comm);
	else
		snprintf(hit->origin.program, sizeof(hit->origin.program), "%d", victim->task.tid);
	write_detail(hit, &crash);
	return 1;
}

static void hold_back(struct watcher *base, const struct event_origin *origin,
		      const struct rate_verdict *verdict)
{
	const struct crash_bpf *object = ((struct crash_watcher *)base)->object;

	if (!object || !base->may_stop)
		return;
	held_program_set(bpf_map__fd(object->maps.held), origin->user, "", verdict->user_retry_at);
	held_program_set(bpf_map__fd(object->maps.held), origin->user, origin->program, verdict->retry_at);
}

const struct watcher_ops process_crash_watcher = {
	.size = sizeof(struct crash_watcher),
	.open = open_crash,
	.close = close_crash,
	.next = next_crash,
	.hold_back = hold_back,
	.per_cpu = true,
};
