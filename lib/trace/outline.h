/* Thins a chunk of DETAIL_CALLS out to DETAIL_OUTLINE. */
#pragma once

#include "lib/trace/decoder.h"

void flow_chunk_outline(struct flow_chunk *chunk, const struct recording_cpu *cpu, uint64_t trigger);
/* The time of the first sample after this one, or TIME_NEVER. No call across it is left out. */
uint64_t next_sample_time(const struct recording_cpu *cpu, uint64_t time);
