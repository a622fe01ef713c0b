#include "lib/input/perf/sampler.h"

/* On a hybrid CPU, the upper half of the configuration names a kind of core. */
static bool is_cycles(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_HARDWARE && (uint32_t)attr->config == PERF_COUNT_HW_CPU_CYCLES;
}

static bool is_clock(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE &&
	       (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

/* Each kind of core has a PMU of its own. */
static bool is_same_event(const struct perf_event_attr *a, const struct perf_event_attr *b)
{
	if (a->type == PERF_TYPE_HARDWARE || a->type == PERF_TYPE_HW_CACHE)
		return a->type == b->type && (uint32_t)a->config == (uint32_t)b->config;
	return a->config == b->config &&
	       (a->type == b->type || (a->type >= PERF_TYPE_RAW && b->type >= PERF_TYPE_RAW));
}

/* The first event that tells where time went, or else that of the first sample. */
static struct perf_event_attr choose(const struct perf_header *header, const struct perf_event *first)
{
	for (size_t i = 0; i < header->event_count; i++) {
		const struct perf_event_attr *attr = &header->events[i].attr;

		if ((is_cycles(attr) || is_clock(attr)) && attr->sample_period)
			return *attr;
	}
	return first->attr;
}

uint64_t perf_sampler_period(struct perf_sampler *sampler, const struct perf_header *header,
			     const struct perf_event *event, const struct perf_sample *sample)
{
	const struct perf_event_attr *attr = &event->attr;

	if (!sampler->chosen)
		*sampler = (struct perf_sampler){.chosen = true, .attr = choose(header, event)};
	if (!is_same_event(&sampler->attr, attr)) {
		sampler->has_others = true;
		return 0;
	}
	sampler->kernel |= !attr->exclude_kernel;
	sampler->user |= !attr->exclude_user;
	if (attr->sample_type & PERF_SAMPLE_PERIOD)
		return sample->period;
	if (!attr->freq)
		return MAX(attr->sample_period, 1);
	return is_clock(attr) && attr->sample_freq ? NSEC_PER_SEC / attr->sample_freq : 1;
}

static const char *name_of(const struct perf_sampler *sampler)
{
	const struct perf_event_attr *attr = &sampler->attr;

	if (is_clock(attr))
		return attr->config == PERF_COUNT_SW_CPU_CLOCK ? "cpu-clock" : "task-clock";
	if (!is_cycles(attr))
		return "other";
	return sampler->kernel == sampler->user ? "cycles" : sampler->user ? "cycles:u" : "cycles:k";
}

int perf_sampler_describe(const struct perf_sampler *sampler, struct manifest *manifest)
{
	const struct perf_event_attr *attr = &sampler->attr;

	if (!sampler->chosen)
		return 0;
	/* As `lookback export` writes the samples of chosen tasks. */
	manifest->trimmed.tasks = is_cycles(attr) && !attr->sample_freq;
	/* Nothing in the file tells whether any ran. */
	manifest->recorder.guests_left_out = attr->exclude_guest;
	if (attr->freq && attr->sample_freq > 1 && attr->sample_freq <= UINT32_MAX)
		manifest->recorder.sample_frequency = (uint32_t)attr->sample_freq;
	if (!(manifest->recorder.sampler = strdup(name_of(sampler))))
		return -ENOMEM;
	if (attr->precise_ip && (attr->sample_type & PERF_SAMPLE_STACK_USER) &&
	    (attr->exclude_callchain_user || !(attr->sample_type & PERF_SAMPLE_CALLCHAIN)) &&
	    manifest_warn(
		    manifest,
		    "precise samples have a later stack, which is cut unless a direct call leads to them") <
		    0)
		return -ENOMEM;
	if (!sampler->has_others)
		return 0;
	return manifest_warn(manifest, "perf sampled several events: times and shares are of %s alone",
			     is_cycles(attr) || is_clock(attr) ? name_of(sampler) : "the first");
}
