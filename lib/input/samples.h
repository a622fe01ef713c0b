/* Reads a CPU's samples. Those of hundreds of CPUs take much memory, so a reader may keep only a few. */
#pragma once

#include "lib/input/switches.h"
#include "lib/model/samples.h"

/* Fills the samples or the waits, which are empty. Returns how many records were malformed, or -ENOMEM. */
ssize_t samples_read(struct recording_cpu *cpu, enum stream_kind kind, const struct record_run *run);
/* Keeps when and in which task the first sample and the last were taken, and no wait. */
void samples_drop_stacks(struct recording_cpu *cpu);

/*
 * `look` sees each CPU in turn with all of its samples, and may lower *since, which starts where the CPU's
 * trace does. If the recording had dropped their stacks, those from that time on, the one before it, and the
 * first are then kept. Returns 0, or what failed.
 */
int samples_sift(struct recording *recording, int (*look)(void *context, size_t cpu_index, uint64_t *since),
		 void *context);
