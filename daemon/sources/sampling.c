/* Call stacks at a fixed rate, and every context switch, in backward rings that are never stopped. */
#include <inttypes.h>

#include "common/io.h"
#include "daemon/machine.h"
#include "daemon/sources/cycles.h"
#include "daemon/sources/pmu.h"
#include "daemon/sources/stacks.h"

enum { SWITCH_MAX = 64, NO_SKID = 2 };

struct sampler {
	size_t precise_cpus;
};

uint64_t sampling_coverage(const struct source *source, uint64_t ring_size)
{
	/* A copy leaves out the records that may be half overwritten. */
	return saturating_sub(ring_size / source->record_max, 8) * NSEC_PER_SEC /
	       source->settings.sample_frequency;
}

/* Each kind of core has a PMU of its own, and is as precise as it can be. Returns how precise that is. */
static int open_sampler(struct source *source, int cpu, size_t size, struct perf_ring *ring,
			struct error *error)
{
	struct perf_event_attr attr = source->attr;
	int r;

	if (attr.type == PERF_TYPE_HARDWARE) {
		attr.config = cycles_config(PMU_DIRECTORY, cpu);
		attr.precise_ip = source->settings.precise ? NO_SKID : 0;
	}
	while ((r = perf_ring_open(ring, &attr, &source->scope, cpu, size, 0, error)) < 0 && r != -ENOBUFS &&
	       r != -ENOMEM && attr.precise_ip)
		attr.precise_ip--;
	source->attr.sample_type = attr.sample_type;
	source->attr.sample_id_all = attr.sample_id_all;
	return r < 0 ? r : (int)attr.precise_ip;
}

static int try_every_cpu(struct source *source, struct error *error)
{
	struct sampler *sampler = source->private;

	sampler->precise_cpus = 0;
	for (int cpu = 0; cpu < CPUS_MAX; cpu++) {
		struct perf_ring ring;
		int r;

		if (!cpu_mask_has(&source->settings.cpus, cpu))
			continue;
		r = open_sampler(source, cpu, (size_t)getpagesize(), &ring, error);
		/* The event exists. Memory may be short only until the rings that it replaces are closed. */
		if (r == -ENOBUFS)
			continue;
		if (r < 0)
			return r;
		perf_ring_close(&ring);
		sampler->precise_cpus += r > 0;
	}
	return 0;
}

static int sampling_probe(struct source *source, struct error *error)
{
	const struct source_settings *settings = &source->settings;
	uint64_t rate_max = UINT64_MAX;

	source->private = calloc(1, sizeof(struct sampler));
	if (!source->private)
		return error_set(error, -ENOMEM, "%m");
	read_u64(&rate_max, "/proc/sys/kernel/perf_event_max_sample_rate");
	if (settings->sample_frequency > rate_max)
		return error_set(error, -EINVAL,
				 "SampleFrequency=%" PRIu64
				 " is over kernel.perf_event_max_sample_rate, %" PRIu64,
				 settings->sample_frequency, rate_max);

	source->attr = (struct perf_event_attr){
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.freq = 1,
		.sample_freq = settings->sample_frequency,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD,
		.exclude_kernel = !settings->kernel,
		.exclude_user = !settings->user,
		/* A guest's addresses would be named after the host's code. */
		.exclude_guest = 1,
		.write_backward = 1,
	};
	stacks_configure(source);
	source->wanted_size = sampling_source.smallest_ring;
	while (sampling_coverage(source, source->wanted_size) < SAMPLING_WINDOW)
		source->wanted_size *= 2;
	if (try_every_cpu(source, NULL) == 0)
		return 0;
	source->attr.type = PERF_TYPE_SOFTWARE;
	source->attr.config = PERF_COUNT_SW_CPU_CLOCK;
	return try_every_cpu(source, error);
}

static int switches_probe(struct source *source, struct error *error UNUSED)
{
	source->record_max = SWITCH_MAX;
	source->attr = (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.context_switch = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.write_backward = 1,
	};
	return 0;
}

static void sampling_layout(uint64_t ring_size, uint64_t sizes[STREAM_KINDS])
{
	sizes[STREAM_SAMPLES] = ring_size;
}

static void switches_layout(uint64_t ring_size, uint64_t sizes[STREAM_KINDS])
{
	sizes[STREAM_SWITCHES] = ring_size;
}

static int sampling_open(struct source *source, struct source_cpu *cpu, uint64_t ring_size,
			 struct error *error)
{
	int r = open_sampler(source, cpu->cpu, ring_size, &cpu->ring, error);

	return r < 0 ? r : source_start(source, cpu, error);
}

static int switches_open(struct source *source, struct source_cpu *cpu, uint64_t ring_size,
			 struct error *error)
{
	int r = perf_ring_open(&cpu->ring, &source->attr, &source->scope, cpu->cpu, ring_size, 0, error);

	return r < 0 ? r : source_start(source, cpu, error);
}

static void sampling_copy(const struct source *source, struct source_cpu *cpu, bool frozen UNUSED)
{
	ring_copy_records(&cpu->copies[STREAM_SAMPLES], &cpu->ring, source->record_max);
}

static void switches_copy(const struct source *source, struct source_cpu *cpu, bool frozen UNUSED)
{
	ring_copy_records(&cpu->copies[STREAM_SWITCHES], &cpu->ring, source->record_max);
}

static int sampling_describe(const struct source *source, struct manifest *manifest)
{
	const struct sampler *sampler = source->private;
	size_t precise = sampler ? sampler->precise_cpus : 0, all = cpu_mask_size(&source->settings.cpus);

	manifest->recorder.precise = precise > 0;
	if (source->settings.precise && precise < all &&
	    manifest_warn(manifest,
			  "Precise=yes has no effect on %zu of %zu CPUs, which cannot take precise samples",
			  all - precise, all) < 0)
		return -ENOMEM;
	manifest->layouts[STREAM_SAMPLES] = perf_layout_of(&source->attr);
	manifest->recorder.sample_frequency = (uint32_t)source->settings.sample_frequency;
	manifest->recorder.sampler = strdup(source->attr.type == PERF_TYPE_HARDWARE ? "cycles" : "cpu-clock");
	return manifest->recorder.sampler ? 0 : -ENOMEM;
}

static int switches_describe(const struct source *source, struct manifest *manifest)
{
	manifest->layouts[STREAM_SWITCHES] = perf_layout_of(&source->attr);
	return 0;
}

const struct source_ops sampling_source = {
	.name = "sampling",
	.smallest_ring = 32 * KIB,
	.probe = sampling_probe,
	.layout = sampling_layout,
	.open = sampling_open,
	.close = source_close_ring,
	.copy = sampling_copy,
	.describe = sampling_describe,
};

const struct source_ops switches_source = {
	.name = "switches",
	.smallest_ring = 16 * KIB,
	.probe = switches_probe,
	.layout = switches_layout,
	.open = switches_open,
	.close = source_close_ring,
	.copy = switches_copy,
	.describe = switches_describe,
};
