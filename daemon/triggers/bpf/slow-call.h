/* Between slow-call.bpf.c and its watcher. */
#pragma once

#include <linux/types.h>

/* What tells the calls that are under way apart. */
enum call_key {
	CALL_KEY_THREAD, /* in the kernel */
	CALL_KEY_STACK,  /* the process, and its stack pointer, which at an exit is as it was at the entry */
	CALL_KEY_GOROUTINE, /* the process, the goroutine, and the depth of its stack */
};

/* Times are CLOCK_MONOTONIC's. */
struct slow_call {
	__u64 start, end;
	__u32 tid, pid, cpu;
	__u32 goes_on; /* it was last seen at the end, and had not returned */
};
