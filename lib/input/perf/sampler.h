/* A perf.data file may have samples of several events. Those of one, the sampler, are weighed. */
#pragma once

#include "common/format/manifest.h"
#include "lib/input/perf/header.h"

/* All zeros is one that has seen no sample. */
struct perf_sampler {
	bool chosen;
	struct perf_event_attr attr;
	bool kernel, user; /* where it was counted, by any of the events that it is made of */
	bool has_others;
};

/* The period to keep for a sample of this event: 0 unless that is the sampler. */
uint64_t perf_sampler_period(struct perf_sampler *sampler, const struct perf_header *header,
			     const struct perf_event *event, const struct perf_sample *sample);
int perf_sampler_describe(const struct perf_sampler *sampler, struct manifest *manifest);
