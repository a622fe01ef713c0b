/* Signals, as BPF programs see them. */
#pragma once

#include <stdbool.h>

#include <asm/siginfo.h>
#include <asm/signal.h>
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "daemon/triggers/bpf/kernel-types.h"

#define SIGNAL_BIT(signal) (1ULL << ((signal)-1))
#define SIGNALS_THAT_DUMP                                                                                    \
	(SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGABRT) |              \
	 SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGXCPU) |               \
	 SIGNAL_BIT(SIGXFSZ) | SIGNAL_BIT(SIGSYS))
#define SIGNALS_THAT_ASK_TO_END                                                                              \
	(SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGKILL) |              \
	 SIGNAL_BIT(SIGTERM))

/* In place of a pointer to a siginfo: from the current task, and from the kernel. */
enum { SEND_SIG_NOINFO, SEND_SIG_PRIV };

/* Copy a member before BPF_CORE_READ(), which would look for this type in the kernel. */
struct generated_signal {
	__u32 signal;
	const struct kernel_siginfo *info;
	const struct task_struct *target;
	bool is_queued; /* else it is ignored, or already pending, or the target is already dying */
};

/* For the raw tracepoint signal_generate. */
static __always_inline struct generated_signal
generated_signal_of(const struct bpf_raw_tracepoint_args *context)
{
	enum { TRACE_SIGNAL_DELIVERED = 0, TRACE_SIGNAL_LOSE_INFO = 4 };
	int result = (int)context->args[4];

	return (struct generated_signal){
		(__u32)context->args[0], (const void *)context->args[1], (const void *)context->args[2],
		result == TRACE_SIGNAL_DELIVERED || result == TRACE_SIGNAL_LOSE_INFO};
}

/* Of any but SEND_SIG_PRIV. */
static __always_inline int signal_code_of(const struct kernel_siginfo *info)
{
	return (__u64)info == SEND_SIG_NOINFO ? SI_USER : BPF_CORE_READ(info, si_code);
}
