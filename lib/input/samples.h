/* Reads a CPU's samples. Those of hundreds of CPUs take much memory, so a reader may keep only a few. */
#pragma once

#include "lib/input/switches.h"
#include "lib/model/samples.h"
#include "lib/unwind/unwind.h"

/* Fills the samples or the waits, which are empty. Returns how many records were malformed, or -ENOMEM. */
ssize_t samples_read(struct recording_cpu *cpu, enum stream_kind kind, const struct record_run *run);
/* Keeps when and in which task the first sample and the last were taken, and when the waits began. */
int samples_drop_stacks(struct recording_cpu *cpu);

/* Returns 0, or a negative errno to stop. The CPU may be a copy, which lasts only until it returns. */
typedef int samples_visitor(void *context, const struct recording_cpu *cpu);

/* Shows a CPU with all of its samples, or of its waits, and reads them again if they were dropped. */
int samples_visit(struct recording *recording, struct unwinder *unwinder, size_t cpu_index,
		  enum stream_kind kind, samples_visitor *visit, void *context);
/*
 * Gives each CPU back the samples that a replay of its trace needs: those from where that starts, the one
 * before, and the first. It does so once. `visit` may be NULL; it sees all of every CPU's, on each call.
 */
int samples_sift(struct recording *recording, struct unwinder *unwinder, samples_visitor *visit,
		 void *context);
