/* Notes who sends each signal that may end a process. It wakes nobody. */
#include "daemon/triggers/bpf/senders.h"

#include "daemon/triggers/bpf/signals.h"

/* The kernel lets no other program read its memory. */
const char licence[] SEC("license") = "GPL";

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, struct sent_signal);
	__type(value, struct sender_note);
} notes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sender_note);
} scratch SEC(".maps");

/* Unlike a fault or a timer, which interrupt some task. */
static __always_inline bool is_from_current(const struct kernel_siginfo *info)
{
	int code = signal_code_of(info);

	return code == SI_USER || code == SI_QUEUE || code == SI_TKILL;
}

/* It runs under the lock that the target needs to take the signal. */
SEC("raw_tp/signal_generate")
int lookback_sender(struct bpf_raw_tracepoint_args *context)
{
	struct generated_signal sent = generated_signal_of(context);
	const struct task_struct *target = sent.target;
	bool by_kernel = (__u64)sent.info == SEND_SIG_PRIV;

	if (!sent.is_queued || sent.signal >= STANDARD_SIGNALS)
		return 0;
	/* A signal that kills and dumps no core has already set the exit code. */
	if (!(SIGNAL_BIT(sent.signal) & SIGNALS_THAT_DUMP) &&
	    !(SIGNAL_BIT(sent.signal) & SIGNALS_THAT_ASK_TO_END) &&
	    BPF_CORE_READ(target, signal, group_exit_code) != (int)sent.signal)
		return 0;
	if (!by_kernel && !is_from_current(sent.info))
		return 0;

	struct sent_signal key = {task_id(BPF_CORE_READ(target, group_leader)), sent.signal};
	struct sender_note *note = bpf_map_lookup_elem(&scratch, &(__u32){0});

	if (!note || !key.pid)
		return 0;
	note->time = bpf_ktime_get_ns();
	note->by_kernel = by_kernel;
	if (!by_kernel)
		task_facts_read(&note->sender, (const void *)bpf_get_current_task());
	bpf_map_update_elem(&notes, &key, note, BPF_ANY);
	return 0;
}
