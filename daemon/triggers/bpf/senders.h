/* What senders.bpf.c knows of a signal that may end a process. */
#pragma once

#include "daemon/triggers/bpf/task-facts.h"

enum { STANDARD_SIGNALS = 32 };

struct sent_signal {
	__u32 pid, signal;
};

struct sender_note {
	__u64 time; /* on CLOCK_MONOTONIC */
	__u32 by_kernel;
	struct task_facts sender; /* unless by_kernel */
};
