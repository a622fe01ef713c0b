/* What service-end.bpf.c reports: a child of systemd exits with an error, or takes a signal that may end it.
 */
#pragma once

#include "daemon/triggers/bpf/task-facts.h"

struct service_end {
	__u32 exit_status, signal; /* one of them is 0 */
	__u32 by_kernel;           /* the signal is that of a fault */
	struct task_facts task;
};
