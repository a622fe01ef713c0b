/* Turns what samples recorded of their stacks into call chains that can be believed. */
#pragma once

#include "lib/model/recording.h"

struct unwinder;

/* NULL without memory. */
struct unwinder *unwinder_new(struct recording *recording);
void unwinder_free(struct unwinder *unwinder);
DEFINE_CLEANUP(struct unwinder *, unwinder_free)

/*
 * Rewrites the chains of all samples and waits that have user registers, or whose own address is more precise
 * than their chain's. A chain that could not be followed to its end gets CHAIN_CUT, and one of frame pointers
 * CHAIN_SKIPPED where it lacks callers. Returns 0 or -ENOMEM.
 */
int unwind_cpu(struct unwinder *unwinder, struct recording_cpu *cpu);
/* The same for the chain of the trigger's cause. */
void unwind_cause(struct unwinder *unwinder);
