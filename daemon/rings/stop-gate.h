/* For a BPF program that stops the trace of its CPU. See trace-stop.h. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

/* A gate is open while it holds the stop program of its user's type. */
#define STOP_GATE(gate)                                                                                      \
	struct {                                                                                             \
		__uint(type, BPF_MAP_TYPE_PROG_ARRAY);                                                       \
		__uint(max_entries, 1);                                                                      \
		__type(key, __u32);                                                                          \
		__type(value, __u32);                                                                        \
	} gate SEC(".maps");                                                                                 \
	STOP_FUNCTION(gate)

#ifdef __TARGET_ARCH_x86
/*
 * Defines stop_through_GATE(context). It is a function of its own so that the tail call returns to its
 * caller, who may then have at most 256 bytes of stack. With a constant index the kernel would make the jump
 * direct, and so patch its code, which waits for every CPU, each time that the gate opens or closes.
 */
#define STOP_FUNCTION(gate)                                                                                  \
	static __noinline int stop_through_##gate(void *context)                                             \
	{                                                                                                    \
		static volatile __u32 index;                                                                 \
		volatile int result = 0;                                                                     \
                                                                                                             \
		bpf_tail_call(context, &(gate), index);                                                      \
		return result;                                                                               \
	}
#else
#define STOP_FUNCTION(gate)                                                                                  \
	static __always_inline int stop_through_##gate(void *context __attribute__((unused)))                \
	{                                                                                                    \
		return 0;                                                                                    \
	}
#endif
