/*
 * Each thread's last fault, and whether a death has to do with it. Programs recover from faults all the time,
 * so one counts only while its thread is in the handler, or its goroutine in the panic.
 */
#pragma once

#include "daemon/triggers/bpf/crash.h"
#include "daemon/triggers/bpf/goroutine.h"
#include "daemon/triggers/bpf/signals.h"

#include <bpf/bpf_tracing.h>

#define SIGNALS_OF_FAULTS                                                                                    \
	(SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) |                \
	 SIGNAL_BIT(SIGSEGV))

/* A JVM allows itself two minutes for its report. Go's panic runs the deferred calls first. */
#define HANDLER_TIME_MAX 130000000000ULL
#define PANIC_TIME_MAX 10000000000ULL

enum { SIGNAL_FRAME_MIN = 1024, GO_NIL_PAGE = 4096 };

/* Go's handler fakes a call of its panic from the faulting instruction, which saves this below the stack. */
#ifdef __TARGET_ARCH_x86
enum { GO_SAVED_BELOW = 8 };
#define GO_SAVED(registers) PT_REGS_IP(registers)
#define LINK_REGISTER(registers) 0
#define SAVED_REGISTERS_SIZE sizeof(struct pt_regs)
#else
enum { GO_SAVED_BELOW = 16 };
#define GO_SAVED(registers) PT_REGS_RET(registers)
#define LINK_REGISTER(registers) PT_REGS_RET(registers)
#define SAVED_REGISTERS_SIZE sizeof(struct user_pt_regs)
#endif

struct fault_note {
	__u32 kernel_pid;
	bool delivered, wanted;
	bool escalated; /* its handler has sent the process a signal that dumps core */
	/* Of a fault that ends in a fatal error if a goroutine has it, and not in a panic. */
	bool is_wild;

	/* Where the handler's frames may lie; empty if there is none, or once it is known to be over. */
	__u64 handler_low, handler_high;
	bool on_own_stack;
	__u64 blocked_by_handler;

	/* The goroutine, or 0. Its stack may move, so the saved word is counted from the top. */
	__u64 goroutine, saved_depth, saved;
	struct fault fault;
};

/* By the kernel's id of the thread. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 512);
	__type(key, __u32);
	__type(value, struct fault_note);
} fault_notes SEC(".maps");

/* From a process to the thread whose fault may end it by way of another thread. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 512);
	__type(key, __u32);
	__type(value, __u32);
} suspects SEC(".maps");

static struct fault_note blank_note;

static __always_inline const struct pt_regs *user_registers(void)
{
	return (const void *)bpf_task_pt_regs(bpf_get_current_task_btf());
}

static __always_inline __u64 blocked_signals(void)
{
	const struct task_struct *task = (const void *)bpf_get_current_task();

	return BPF_CORE_READ(task, blocked.sig[0]);
}

static __always_inline struct fault_note *note_of_thread(__u32 tid)
{
	struct fault_note *note = bpf_map_lookup_elem(&fault_notes, &tid);

	return note && note->kernel_pid == bpf_get_current_pid_tgid() >> 32 ? note : NULL;
}

static __always_inline struct fault_note *own_note(void)
{
	return note_of_thread((__u32)bpf_get_current_pid_tgid());
}

static __always_inline void suspect_this_thread(void)
{
	__u64 ids = bpf_get_current_pid_tgid();

	bpf_map_update_elem(&suspects, &(__u32){ids >> 32}, &(__u32){ids}, BPF_ANY);
}

/*
 * No event tells that a handler has returned or jumped out. But either takes the thread off the handler's
 * stack, and unblocks what that blocked. One that blocks nothing gives itself away by raising its signal
 * again.
 */
static __always_inline bool is_in_handler(const struct fault_note *note, __u32 raised)
{
	__u64 stack = PT_REGS_SP(user_registers());

	return stack >= note->handler_low && stack < note->handler_high &&
	       bpf_ktime_get_ns() - note->fault.time < HANDLER_TIME_MAX &&
	       (note->on_own_stack || raised == note->fault.signal ||
		blocked_signals() & note->blocked_by_handler);
}

static __always_inline void note_goroutine(struct fault_note *note, const struct pt_regs *registers)
{
	__u64 address = GOROUTINE_OF(registers), stack = PT_REGS_SP(registers);
	struct goroutine goroutine;

	if (bpf_probe_read_user(&goroutine, sizeof(goroutine), (const void *)address) < 0 ||
	    stack <= goroutine.stack_low || stack >= goroutine.stack_high)
		return;
	note->goroutine = address;
	note->saved_depth = goroutine.stack_high - stack + GO_SAVED_BELOW;
	note->saved = GO_SAVED(registers);
	suspect_this_thread();
}

/* From any thread that still has the process's memory. */
static __always_inline bool is_in_panic(const struct fault_note *note)
{
	struct goroutine goroutine;
	__u64 saved = 0;

	if (!note->goroutine || bpf_ktime_get_ns() - note->fault.time > PANIC_TIME_MAX ||
	    bpf_probe_read_user(&goroutine, sizeof(goroutine), (const void *)note->goroutine) < 0)
		return false;
	bpf_probe_read_user(&saved, sizeof(saved), (const void *)(goroutine.stack_high - note->saved_depth));
	return saved == note->saved && (goroutine.panic || note->is_wild);
}

/* They leave the kernel only if the process dies of the fault. */
static __always_inline void note_registers(struct fault *fault)
{
	bpf_probe_read_kernel(fault->registers, SAVED_REGISTERS_SIZE, user_registers());
}

static __always_inline void note_handler(struct fault_note *note, void *context,
					 const struct k_sigaction *action)
{
	const struct task_struct *task = (const void *)bpf_get_current_task();
	const struct pt_regs *registers = user_registers();
	__u64 flags = BPF_CORE_READ(action, sa.sa_flags), stack = PT_REGS_SP(registers);
	__u64 own_stack = BPF_CORE_READ(task, sas_ss_sp), own_size = BPF_CORE_READ(task, sas_ss_size);
	long size = bpf_get_stack(context, note->fault.frames, sizeof(note->fault.frames), BPF_F_USER_STACK);

	note->fault.frame_count = size > 0 ? (__u64)size / sizeof(__u64) : 0;
	note->fault.link = LINK_REGISTER(registers);
	note->blocked_by_handler =
		~blocked_signals() & (BPF_CORE_READ(action, sa.sa_mask.sig[0]) |
				      (flags & SA_NODEFER ? 0 : SIGNAL_BIT(note->fault.signal)));
	note->on_own_stack = flags & SA_ONSTACK && own_size && stack - own_stack >= own_size;
	note->handler_low = note->on_own_stack ? own_stack : 0;
	note->handler_high = note->on_own_stack ? own_stack + own_size : stack - SIGNAL_FRAME_MIN;
	if (note->on_own_stack)
		note_goroutine(note, registers);
}

/* In the faulting thread, before the signal is delivered. */
static __always_inline void note_fault(void *context, __u32 signal, const struct kernel_siginfo *info)
{
	const struct task_struct *task = (const void *)bpf_get_current_task();
	__u64 ids = bpf_get_current_pid_tgid();
	__u32 tid = (__u32)ids;
	struct fault_note *note = own_note();

	/* A handler that reports a crash may well have more faults. The first is the cause. */
	if (note && is_in_handler(note, 0))
		return;
	if (!note)
		bpf_map_update_elem(&fault_notes, &tid, &blank_note, BPF_ANY);
	note = bpf_map_lookup_elem(&fault_notes, &tid);
	if (!note)
		return;

	const struct sighand_struct *handlers = BPF_CORE_READ(task, sighand);
	const struct k_sigaction *action =
		(const void *)((const char *)handlers->action +
			       (signal - 1) * bpf_core_type_size(struct k_sigaction));
	bool is_access = signal == SIGSEGV || signal == SIGBUS;
	struct fault *fault = &note->fault;

	__builtin_memset(note, 0, __builtin_offsetof(struct fault_note, fault.frames));
	note->kernel_pid = ids >> 32;
	fault->time = bpf_ktime_get_ns();
	fault->signal = signal;
	fault->has_address = is_access && BPF_CORE_READ(info, si_code) != SI_KERNEL;
	if (fault->has_address)
		bpf_probe_read_kernel(&fault->address, sizeof(fault->address),
				      &((const siginfo_t *)info)->si_addr);
	note->is_wild = is_access && (!fault->has_address || fault->address >= GO_NIL_PAGE);
	fault->tid = task_id(task);
	fault->cpu = bpf_get_smp_processor_id();
	bpf_get_current_comm(fault->comm, sizeof(fault->comm));
	note_registers(fault);
	if (BPF_CORE_READ(action, sa.sa_handler))
		note_handler(note, context, action);
}

/* The fault, of any thread, that this process is dying of. Only the first thread to ask is told. */
static __always_inline struct fault_note *take_suspect(void)
{
	__u32 pid = bpf_get_current_pid_tgid() >> 32;
	const __u32 *tid = bpf_map_lookup_elem(&suspects, &pid);
	struct fault_note *note = tid ? note_of_thread(*tid) : NULL;

	if (!note ||
	    !(note->escalated ? bpf_ktime_get_ns() - note->fault.time < HANDLER_TIME_MAX : is_in_panic(note)))
		return NULL;
	return bpf_map_delete_elem(&suspects, &pid) == 0 ? note : NULL;
}
