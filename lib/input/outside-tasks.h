/*
 * To a recorder in a PID namespace, the idle task and all tasks outside have the id 0. This tells them apart
 * by what they did, and makes the id TASK_OUTSIDE, or TASK_UNKNOWN where nothing tells. Other recordings are
 * left alone. Both return 0 or -ENOMEM.
 */
#pragma once

#include "lib/input/switches.h"

/* The CPU's switches and samples, once those and its waits are read. */
int outside_tasks_find(struct recording *recording, struct recording_cpu *cpu,
		       const struct record_run *switches);
/* Samples that were read again after that. */
int outside_tasks_mark_samples(struct recording *recording, struct recording_cpu *cpu);
