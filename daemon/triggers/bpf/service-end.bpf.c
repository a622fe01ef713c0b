/* systemd says that a service has failed only when the stack that shows why is gone. */
#include "daemon/triggers/bpf/service-end.h"

#include "daemon/rings/stop-gate.h"
#include "daemon/triggers/bpf/held-programs.h"
#include "daemon/triggers/bpf/report.h"
#include "daemon/triggers/bpf/signals.h"

#include <asm/ptrace.h>
#include <bpf/bpf_tracing.h>

/* The kernel lets no other program read its memory. */
const char licence[] SEC("license") = "GPL";

const volatile __u32 manager;
/* An error that systemd was told to accept leads to no snapshot, and stops the trace only once in so long. */
const volatile __u64 stop_interval;

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct service_end);
} scratch SEC(".maps");

STOP_GATE(probe_gate)
STOP_GATE(tracepoint_gate)

static __always_inline const struct task_struct *current_task(void)
{
	return (const void *)bpf_get_current_task();
}

static __always_inline bool is_child_of_manager(void)
{
	const struct task_struct *task = current_task();

	return task_id(BPF_CORE_READ(task, real_parent, group_leader)) == manager;
}

/* The orphans of sessions and containers are systemd's children too, but are in scopes. */
static __always_inline bool may_stop(void)
{
	const struct task_struct *task = current_task();
	struct held_program program = program_of(task);
	struct service_end *end = bpf_map_lookup_elem(&scratch, &(__u32){0});
	__u64 until = bpf_ktime_get_ns() + stop_interval, type = 0;

	if (!end || program_is_held(&program))
		return false;

	const char *name = BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, name);
	long size = bpf_probe_read_kernel_str(end->task.cgroup, sizeof(end->task.cgroup), name);

	if (size < (long)sizeof(".service"))
		return false;
	bpf_probe_read_kernel(&type, sizeof(type), name + size - sizeof(".service"));
	if (__builtin_memcmp(&type, ".service", sizeof(type)) != 0)
		return false;
	bpf_map_update_elem(&held, &program, &until, BPF_ANY);
	return true;
}

static __always_inline int report_end(void *context, __u32 exit_status, __u32 signal, bool by_kernel)
{
	struct service_end *end = bpf_map_lookup_elem(&scratch, &(__u32){0});

	if (!end)
		return 1;
	end->exit_status = exit_status;
	end->signal = signal;
	end->by_kernel = by_kernel;
	task_facts_read(&end->task, current_task());
	report(context, end, sizeof(*end));
	return 1;
}

/* 0 unless this is the thread that ends a child of systemd, with an error. */
static __always_inline __u32 error_status(__u32 code)
{
	const struct task_struct *task = current_task();
	__u32 status = code >> 8 & 0xff;

	return status && !(BPF_CORE_READ(task, flags) & PF_SIGNALED) && is_child_of_manager() ? status : 0;
}

/* At do_group_exit(). */
SEC("kprobe")
int lookback_exit(struct pt_regs *registers)
{
	__u32 status = error_status((__u32)PT_REGS_PARM1(registers));

	if (!status)
		return 1;
	if (may_stop())
		stop_through_probe_gate(registers);
	return report_end(registers, status, 0, false);
}

/* At sched_process_exit, for a kernel without kprobes. Before Linux 6.16 the user's stack is gone by then. */
SEC("tracepoint")
int lookback_exited(void *event)
{
	const struct task_struct *task = current_task();
	__u32 status = error_status(BPF_CORE_READ(task, exit_code));

	if (!status)
		return 1;
	if (may_stop())
		stop_through_tracepoint_gate(event);
	return report_end(event, status, 0, false);
}

SEC("tracepoint")
int lookback_signal(struct trace_event_raw_signal_deliver *event)
{
	const struct task_struct *task = current_task();
	__u32 signal = event->sig;
	__u64 ending = SIGNALS_THAT_ASK_TO_END | (event->sa_handler ? 0 : SIGNALS_THAT_DUMP);

	if (signal - 1 >= 64 || !(SIGNAL_BIT(signal) & ending) || !is_child_of_manager())
		return 1;

	/* A process that is ending, for whatever reason, gives each of its threads a SIGKILL. */
	__u32 original = signal == SIGKILL ? BPF_CORE_READ(task, signal, group_exit_code) & 0x7f : signal;

	if (signal == SIGKILL && (!original || SIGNAL_BIT(original) & SIGNALS_THAT_DUMP ||
				  task != BPF_CORE_READ(task, group_leader)))
		return 1;
	/* The watchdog's signal. Every orderly stop sends the one that a timeout does. */
	if (signal == SIGABRT && may_stop())
		stop_through_tracepoint_gate(event);
	return report_end(event, 0, original, event->code > 0);
}
