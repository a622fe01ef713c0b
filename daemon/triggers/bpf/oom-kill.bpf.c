/*
 * The OOM killer sends its victim a SIGKILL and then marks it, on one CPU. The mark alone would not do: older
 * kernels give it only a number, and a task that is dying anyway gets it too.
 */
#include "daemon/rings/stop-gate.h"
#include "daemon/triggers/bpf/held-programs.h"
#include "daemon/triggers/bpf/report.h"
#include "daemon/triggers/bpf/signals.h"

#include <asm/ptrace.h>
#include <bpf/bpf_tracing.h>

/* The kernel lets no other program read its memory. */
const char licence[] SEC("license") = "GPL";

struct last_kill {
	__u64 killer;
	struct held_program program;
	struct task_facts victim;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct last_kill);
} last_kills SEC(".maps");

STOP_GATE(probe_gate)
STOP_GATE(tracepoint_gate)

/* At oom_kill_process(), ahead of a report that may keep a slow console busy for long. */
SEC("kprobe")
int lookback_oom(struct pt_regs *registers)
{
	const struct oom_control *control = (const void *)PT_REGS_PARM1(registers);
	struct held_program program = program_of(BPF_CORE_READ(control, chosen));

	if (!program_is_held(&program))
		stop_through_probe_gate(registers);
	return 1;
}

SEC("raw_tp/signal_generate")
int lookback_kill(struct bpf_raw_tracepoint_args *context)
{
	struct generated_signal sent = generated_signal_of(context);

	if (sent.signal != SIGKILL || (__u64)sent.info != SEND_SIG_PRIV)
		return 0;

	struct last_kill *kill = bpf_map_lookup_elem(&last_kills, &(__u32){0});

	if (!kill)
		return 0;
	kill->killer = sent.is_queued ? bpf_get_current_task() : 0;
	kill->program = program_of(sent.target);
	task_facts_read(&kill->victim, sent.target);
	return 0;
}

SEC("tracepoint")
int lookback_victim(struct trace_event_raw_mark_victim *event)
{
	struct last_kill *kill = bpf_map_lookup_elem(&last_kills, &(__u32){0});

	if (!kill || kill->killer != bpf_get_current_task() || kill->victim.kernel_tid != (__u32)event->pid)
		return 1;
	kill->killer = 0;
	if (!program_is_held(&kill->program))
		stop_through_tracepoint_gate(event);
	report(event, &kill->victim, sizeof(kill->victim));
	return 1;
}
