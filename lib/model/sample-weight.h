/* What a sample stands for: its period, as a time wherever the recording shows how long that took. */
#pragma once

#include "lib/model/recording.h"

/* Measures one CPU. It needs the switches, and all of the samples. */
void sample_weights_measure(struct recording *recording, size_t cpu_index);
/* Once every CPU is measured. Sets each one's cycle_rate, and the recording's sample_unit. */
void sample_weights_finish(struct recording *recording);

/* In the recording's sample_unit. 0 for a sample of some other event than the sampler. */
uint64_t sample_weight(const struct recording *recording, const struct recording_cpu *cpu,
		       const struct perf_sample *sample);

/* Whether the sampler is a clock, whose samples all weigh the same. */
bool sampler_is_clock(const struct manifest *manifest);
/* Also where they are counted in one mode alone. */
bool sampler_is_cycles(const struct manifest *manifest);
/* Whether cycles became time at the CPU's full speed, for want of a measured one. */
bool sample_times_are_lower_bounds(const struct recording *recording);
