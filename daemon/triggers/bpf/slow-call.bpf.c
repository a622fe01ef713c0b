/* Times each call of a function, so that only a slow one wakes the daemon. A probe's cookie is its roles. */
#include <stdbool.h>

#include "daemon/code/probes/roles.h"
#include "daemon/rings/stop-gate.h"
#include "daemon/triggers/bpf/goroutine.h"
#include "daemon/triggers/bpf/slow-call.h"

#include <bpf/bpf_tracing.h>

/* For reading the goroutine. A program that may sleep could do without, but cannot pass a gate. */
const char licence[] SEC("license") = "GPL";

/* They come first among the registers. */
#ifdef __TARGET_ARCH_x86
enum { GENERAL_REGISTERS = 15 };
#else
enum { GENERAL_REGISTERS = 31 };
#endif

const volatile __u64 threshold;
const volatile __u32 call_key, call_pushes;
/* Of the daemon's PID namespace, unless that is the first. */
const volatile __u64 namespace_device, namespace_inode;

struct key {
	__u64 task, goroutine, stack;
};

/* One that an exception or a longjmp has ended stays, until the next call with its key replaces it. */
struct open_call {
	__u64 start;
	__u64 jump; /* the fingerprint of the registers at its last tail jump */
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, struct key);
	__type(value, struct open_call);
} calls SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} slow_calls SEC(".maps");

STOP_GATE(gate)

/* popped is by how much the stack pointer has risen since the entry. */
static __always_inline struct key key_of(const struct pt_regs *registers, __u64 popped)
{
	struct key key = {.task = bpf_get_current_pid_tgid()};
	__u64 stack_high = 0;

	if (call_key == CALL_KEY_THREAD) {
		/* The idle tasks all have the number 0, and are told apart by their CPU. */
		key.task = key.task ?: (__u64)bpf_get_smp_processor_id() << 32;
		return key;
	}
	/* Not the thread: a coroutine may be resumed by another. */
	key.task >>= 32;
	if (call_key == CALL_KEY_GOROUTINE) {
		key.goroutine = GOROUTINE_OF(registers);
		bpf_probe_read_user(&stack_high, sizeof(stack_high),
				    &((const struct goroutine *)key.goroutine)->stack_high);
	}
	key.stack = stack_high - PT_REGS_SP(registers) + popped;
	return key;
}

/* A jump changes no register. That tells an arrival by a jump, even a conditional one, from a new call. */
static __always_inline __u64 fingerprint_of(const struct pt_regs *registers)
{
	__u64 sum = 0;

#pragma unroll
	for (int i = 0; i < GENERAL_REGISTERS; i++)
		sum = (sum + ((const __u64 *)registers)[i]) * 0x01000193;
	return sum << 1 | 1;
}

static __always_inline void enter(const struct key *key, __u64 fingerprint, bool is_timed)
{
	struct open_call *call = bpf_map_lookup_elem(&calls, key);

	if (call && call->jump == fingerprint)
		call->jump = 0;
	else if (is_timed)
		bpf_map_update_elem(&calls, key, &(struct open_call){.start = bpf_ktime_get_ns()}, BPF_ANY);
	else
		bpf_map_delete_elem(&calls, key);
}

/* A call that may stay in the function is kept, unless it is slow already. */
static __always_inline void leave(struct pt_regs *registers, const struct key *key, __u64 start, bool returns)
{
	bool is_slow = bpf_ktime_get_ns() - start > threshold;

	if (returns || is_slow)
		bpf_map_delete_elem(&calls, key);
	if (!is_slow)
		return;
	stop_through_gate(registers);

	__u64 ids = bpf_get_current_pid_tgid();
	struct bpf_pidns_info task = {.pid = (__u32)ids, .tgid = ids >> 32};

	/* It leaves zeros for a task of another namespace. */
	if (namespace_inode)
		bpf_get_ns_current_pid_tgid(namespace_device, namespace_inode, &task, sizeof(task));

	struct slow_call slow = {.start = start,
				 .end = bpf_ktime_get_ns(),
				 .tid = task.pid,
				 .pid = task.tgid,
				 .cpu = bpf_get_smp_processor_id(),
				 .goes_on = !returns};

	bpf_ringbuf_output(&slow_calls, &slow, sizeof(slow), 0);
}

SEC("kprobe")
int lookback_timing(struct pt_regs *registers)
{
	__u64 roles = bpf_get_attach_cookie(registers), fingerprint = fingerprint_of(registers);
	struct key key = key_of(registers, roles & PROBE_RETURN_SITE ? call_pushes : 0);

	if (roles & (PROBE_ENTRY | PROBE_TAIL_ENTRY))
		enter(&key, fingerprint, roles & PROBE_ENTRY);

	struct open_call *call =
		roles & ~(PROBE_ENTRY | PROBE_TAIL_ENTRY) ? bpf_map_lookup_elem(&calls, &key) : NULL;

	if (call && roles & PROBE_TAIL_JUMP)
		call->jump = fingerprint;
	else if (call)
		leave(registers, &key, call->start, !(roles & PROBE_LAST_SIGHT));
	return 1;
}
