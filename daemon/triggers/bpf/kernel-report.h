#pragma once

#include <linux/types.h>

/* The kernel is about to log an oops or a warning. */
struct kernel_report {
	__u64 time; /* on CLOCK_MONOTONIC */
	__u32 tid, pid, cpu, reserved;
};
