/* The machine's CPUs, and the limits and threads of this process. */
#pragma once

#include <pthread.h>

#include "common/base/parse.h"

struct cpu_change {
	struct cpu_mask online;
	struct cpu_mask stale; /* have been offline, which ends their perf events for good */
	uint64_t since;        /* none came online before this, on the perf clock */
	uint64_t suspended_at; /* if not 0, a suspend took the first CPU away then, and all are stale */
};

size_t cpu_mask_size(const struct cpu_mask *mask);
/* Reads a list in /sys/devices/system/cpu, such as "online" or "isolated". */
int machine_cpus(const char *list, struct cpu_mask *mask);
/* -1 if it is not known. */
int machine_node_of(int cpu);
/* For this thread and all that it starts: a second task on a nohz_full CPU would bring the tick back. */
void machine_leave_tickless_cpus(void);
/* Since it was booted. */
bool machine_has_run_guests(void);

/* How many bytes of rings the kernel lets this process have; UINT64_MAX if there is no limit. */
uint64_t machine_lockable(size_t online_cpus);
bool machine_may_record_kernel(void);

/* Under SCHED_FIFO. What catches code before it vanishes must never delay a freeze. */
enum { PRIORITY_PROMPT = 1, PRIORITY_URGENT };

/* Starts a thread with a small stack that runs ahead of ordinary tasks, if the process may ask for that. */
int start_urgent_thread(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
/* Runs a function on that CPU, at the caller's priority, or anywhere if it has not ended there in so many ns.
 */
int run_on_cpu(int cpu, uint64_t patience, int (*function)(void *), void *argument);
/* A mutex that lends an urgent waiter's priority to its holder. */
void init_urgent_mutex(pthread_mutex_t *mutex);
