/* What Go's runtime keeps in a register: on x86-64 from Go 1.17 on. */
#pragma once

#include <asm/ptrace.h>
#include <linux/types.h>

/* The start of runtime.g, whose layout the linker and cgo rely on. */
struct goroutine {
	__u64 stack_low, stack_high, stack_guards[2];
	__u64 panic; /* the innermost that is under way, or 0 */
};

#ifdef __TARGET_ARCH_x86
#define GOROUTINE_OF(registers) (((const struct pt_regs *)(registers))->r14)
#else
#define GOROUTINE_OF(registers) (((const struct user_pt_regs *)(registers))->regs[28])
#endif
