/* What hung-task.bpf.c reports. */
#pragma once

#include "daemon/triggers/bpf/task-facts.h"

struct hung_task {
	struct task_facts task;
	__u32 cpu; /* on which it last ran */
	__s32 stack_size;
	__u64 stack[127];
};
