/* Type=process-crash. Every program on a tracepoint runs, but any of them can keep a hit from the perf
 * events. */
#include "daemon/rings/stop-gate.h"
#include "daemon/triggers/bpf/caught-faults.h"
#include "daemon/triggers/bpf/filter.h"
#include "daemon/triggers/bpf/held-programs.h"
#include "daemon/triggers/bpf/printk.h"
#include "daemon/triggers/bpf/report.h"

const char licence[] SEC("license") = "GPL";

enum { GO_CRASH_STATUS = 2 };

/* In signal_deliver's record. */
const volatile __u32 signal_offset, code_offset, handler_offset;
const volatile bool only_members;

/* A recorded command and its descendants. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, __u32);
} members SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct crash);
} scratch SEC(".maps");

STOP_GATE(probe_gate)
STOP_GATE(tracepoint_gate)

static __always_inline bool is_watched(void)
{
	return !only_members || bpf_task_storage_get(&members, bpf_get_current_task_btf(), NULL, 0);
}

/* The program is the thread that had the fault, or else this one. An empty name stands for all of the user's.
 */
static __always_inline bool is_held(const struct fault_note *note)
{
	struct held_program program = {.uid = (__u32)bpf_get_current_uid_gid()};

	if (program_is_held(&program))
		return true;
	if (note)
		__builtin_memcpy(program.comm, note->fault.comm, sizeof(program.comm));
	else
		bpf_get_current_comm(program.comm, sizeof(program.comm));
	return program_is_held(&program);
}

struct death {
	__u32 signal, exit_status;
	int code;
	bool was_caught;
	const struct fault_note *note;
};

static __always_inline void report_death(void *record, const struct death *death)
{
	if (!is_held(death->note))
		stop_through_tracepoint_gate(record);

	struct crash *crash = bpf_map_lookup_elem(&scratch, &(__u32){0});

	if (!crash)
		return;
	task_facts_read(&crash->task, (const void *)bpf_get_current_task());
	crash->signal = death->signal;
	crash->exit_status = death->exit_status;
	crash->code = death->code;
	crash->was_caught = death->was_caught;
	crash->fault.signal = 0;
	if (death->note)
		bpf_probe_read_kernel(&crash->fault, sizeof(crash->fault), &death->note->fault);
	else
		note_registers(&crash->fault);
	crash->time = bpf_ktime_get_ns();
	report(record, crash, sizeof(*crash));
}

/* 0 unless the process is exiting with a failure. */
static __always_inline __u32 exit_status(void)
{
	const struct task_struct *task = (const void *)bpf_get_current_task();
	__u32 code = BPF_CORE_READ(task, signal, group_exit_code);

	return code & 0xff ? 0 : code >> 8;
}

SEC("raw_tp/signal_generate")
int lookback_fault(struct bpf_raw_tracepoint_args *context)
{
	const struct task_struct *task = (const void *)bpf_get_current_task();
	struct generated_signal sent = generated_signal_of(context);

	if (!sent.is_queued || !(SIGNAL_BIT(sent.signal) & SIGNALS_THAT_DUMP) ||
	    (__u64)sent.info == SEND_SIG_PRIV)
		return 0;

	const struct task_struct *target = sent.target;
	int code = signal_code_of(sent.info);

	if (code > 0 && sent.target == task && SIGNAL_BIT(sent.signal) & SIGNALS_OF_FAULTS && is_watched()) {
		note_fault(context, sent.signal, sent.info);
	} else if (code == SI_USER && BPF_CORE_READ(target, signal) == BPF_CORE_READ(task, signal)) {
		/* Any thread may take it. */
		struct fault_note *note = own_note();

		if (note && is_in_handler(note, sent.signal)) {
			note->escalated = true;
			suspect_this_thread();
		}
	}
	return 0;
}

/* Returns whether the signal ends the process in a crash that the filter passes. */
static __always_inline bool judge_signal(void *record, struct death *death)
{
	struct fault_note *note = own_note();
	bool is_fault = note && !note->delivered && note->fault.signal == death->signal;
	__u64 handler = 0;

	bpf_probe_read_kernel(&handler, sizeof(handler), (char *)record + handler_offset);
	bpf_probe_read_kernel(&death->code, sizeof(death->code), (char *)record + code_offset);

	bool is_fatal = !handler && SIGNAL_BIT(death->signal) & SIGNALS_THAT_DUMP;
	bool wanted = (is_fatal || is_fault) && is_watched() && filter_passes(record);

	if (note && is_fault) {
		note->delivered = true;
		note->wanted = wanted;
		death->note = note;
		return is_fatal && wanted;
	}
	/* This signal's handler must not pass for the fault's. */
	if (note && note->delivered && !is_in_handler(note, death->code <= 0 ? death->signal : 0))
		note->handler_high = 0;
	if (!is_fatal)
		return false;
	death->note = note && note->delivered && note->handler_high && death->code != SI_USER
			      ? note
			      : take_suspect();
	death->was_caught = death->note;
	return wanted || (death->note && death->note->wanted);
}

/*
 * At the exit of a thread its memory may be gone, and so is what tells of a goroutine's panic. But Go always
 * has other threads, and the kernel ends each with a SIGKILL.
 */
static __always_inline bool judge_end_of_thread(struct death *death)
{
	*death = (struct death){.exit_status = exit_status(), .was_caught = true};
	if (death->exit_status == GO_CRASH_STATUS)
		death->note = take_suspect();
	return death->note && death->note->wanted;
}

/* It comes in the dying task, before its core is dumped. */
SEC("tracepoint")
int lookback_crash(void *record)
{
	struct death death = {0};

	bpf_probe_read_kernel(&death.signal, sizeof(death.signal), (char *)record + signal_offset);
	if (death.signal == SIGKILL ? judge_end_of_thread(&death) : judge_signal(record, &death))
		report_death(record, &death);
	return 1;
}

/* For a handler that reports the fault, and exits. */
SEC("tracepoint")
int lookback_exit(void *record)
{
	const struct task_struct *task = (const void *)bpf_get_current_task();
	struct death death = {.was_caught = true, .note = own_note()};

	if (!death.note || !death.note->wanted || BPF_CORE_READ(task, flags) & PF_SIGNALED)
		return 1;
	death.exit_status = exit_status();
	if (death.exit_status && is_in_handler(death.note, 0))
		report_death(record, &death);
	return 1;
}

/* The kernel prints these before it sends the signal, and only if that has no handler. There is no record
 * yet. */
SEC("kprobe")
int lookback_segv(struct pt_regs *registers)
{
	struct printk_format format;

	if (printk_format_read(&format, registers) &&
	    (FORMAT_STARTS(&format, "%s%s[%d]: segfault at ") ||
	     FORMAT_STARTS(&format, "traps: %s[%d] %s%s ip:")) &&
	    is_watched() && filter_passes(registers) && !is_held(NULL))
		stop_through_probe_gate(registers);
	return 1;
}

SEC("tp_btf/task_newtask")
int lookback_member(__u64 *arguments)
{
	if (is_watched())
		bpf_task_storage_get(&members, (struct task_struct *)arguments[0], NULL,
				     BPF_LOCAL_STORAGE_GET_F_CREATE);
	return 0;
}
