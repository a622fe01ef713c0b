/* A CPU's samples, and the call chains that it owns for them. */
#pragma once

#include "lib/model/recording.h"

/* Gives a sample a copy of this chain, which the CPU owns. Returns 0 or -ENOMEM. */
int samples_own_chain(struct recording_cpu *cpu, struct perf_sample *sample, const uint64_t *chain,
		      size_t count);
/* A copy that points into no record. */
struct perf_sample sample_with_chain(const struct perf_sample *sample, const uint64_t *chain);
/* Likewise, with its own chain, all to be released by free(). NULL without memory. */
struct perf_sample *sample_copy(const struct perf_sample *sample);
/* Releases what `own_chains` holds. */
void samples_free_chains(struct buffer *chains);
void samples_done(struct recording_cpu *cpu);
