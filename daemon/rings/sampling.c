/* Call stacks at a fixed period, and every context switch, in backward rings that are never stopped. */
#include <inttypes.h>

#include "common/base/io.h"
#include "daemon/rings/cycles.h"
#include "daemon/rings/stacks.h"
#include "daemon/sys/machine.h"
#include "daemon/sys/pmu.h"

enum { SWITCH_MAX = 64, NO_SKID = 2, IBS_PERIOD_STEP = 16 };

#define LOOK_INTERVAL NSEC_PER_SEC

struct sampler {
	struct core_kinds kinds;
	bool precise[CORE_KINDS_MAX];
	bool counts_guests;
	uint64_t cycle_rate;
};

uint64_t sampling_coverage(const struct source *source, uint64_t ring_size)
{
	/* A copy leaves out the records that may be half overwritten. */
	return saturating_sub(ring_size / source->record_max, 8) * NSEC_PER_SEC /
	       source->settings.sample_frequency;
}

/*
 * The period is fixed. In frequency mode, one event would keep the tick running on every nohz_full CPU, and
 * an idle CPU would be interrupted as often as a busy one. Returns 0 for a CPU whose speed is not known.
 */
static uint64_t period_on(const struct source *source, int cpu)
{
	const struct sampler *sampler = source->private;

	if (source->attr.type != PERF_TYPE_HARDWARE)
		return NSEC_PER_SEC / source->settings.sample_frequency;
	return align_up(MAX(sampler->cycle_rate, cycles_top_rate(cpu)) / source->settings.sample_frequency,
			IBS_PERIOD_STEP);
}

/* The next best event, after one that was refused. AMD's precise one, IBS, cannot leave guests out. */
static bool ask_for_less(struct perf_event_attr *attr)
{
	if (!attr->precise_ip)
		return false;
	attr->precise_ip -= !attr->exclude_guest;
	attr->exclude_guest = !attr->exclude_guest;
	return true;
}

static int open_sampler(struct source *source, int cpu, size_t size, struct perf_ring *ring,
			struct error *error)
{
	struct sampler *sampler = source->private;
	struct perf_event_attr attr = source->attr;
	size_t kind = core_kind_of(&sampler->kinds, cpu);
	int r;

	if (!(attr.sample_period = period_on(source, cpu)))
		return error_set(error, -ENODATA, "the speed of CPU %d is not known", cpu);
	if (attr.type == PERF_TYPE_HARDWARE) {
		attr.config = sampler->kinds.list[kind].config;
		attr.precise_ip = source->settings.precise ? NO_SKID : 0;
	}
	do
		r = perf_ring_open(ring, &attr, &source->scope, cpu, size, 0, error);
	while (r < 0 && r != -ENOBUFS && r != -ENOMEM && ask_for_less(&attr));
	source->attr.sample_type = attr.sample_type;
	source->attr.sample_id_all = attr.sample_id_all;
	if (r < 0)
		return r;
	sampler->precise[kind] = attr.precise_ip;
	sampler->counts_guests = !attr.exclude_guest || attr.type != PERF_TYPE_HARDWARE;
	return 0;
}

/* Not each CPU: the first hardware event and the last close make the kernel work for all CPUs. */
static int try_each_kind_of_core(struct source *source, struct error *error)
{
	const struct sampler *sampler = source->private;
	unsigned tried = 0;

	for (int cpu = 0; cpu < CPUS_MAX; cpu++) {
		unsigned kind = 1U << core_kind_of(&sampler->kinds, cpu);
		struct perf_ring ring = {0};

		if (!cpu_mask_has(&source->settings.cpus, cpu) || tried & kind)
			continue;
		tried |= kind;

		int r = open_sampler(source, cpu, (size_t)getpagesize(), &ring, error);

		/* The event exists. Memory may be short only until the rings that it replaces are closed. */
		if (r < 0 && r != -ENOBUFS)
			return r;
		perf_ring_close(&ring);
	}
	return 0;
}

static bool try_cycles(struct source *source)
{
	struct sampler *sampler = source->private;

	/* Their gain is that they interrupt any kernel code. For user code alone, a clock tells time better.
	 */
	if (!source->settings.kernel && !source->settings.precise)
		return false;
	source->attr.type = PERF_TYPE_HARDWARE;
	sampler->cycle_rate = cycles_measure_rate();
	return try_each_kind_of_core(source, NULL) == 0;
}

static int sampling_probe(struct source *source, struct error *error)
{
	const struct source_settings *settings = &source->settings;
	uint64_t rate_max = UINT64_MAX;
	struct sampler *sampler = source->private = calloc(1, sizeof(*sampler));

	if (!sampler)
		return error_set(error, -ENOMEM, "%m");
	read_u64(&rate_max, "/proc/sys/kernel/perf_event_max_sample_rate");
	if (settings->sample_frequency > rate_max)
		return error_set(error, -EINVAL,
				 "SampleFrequency=%" PRIu64
				 " is over kernel.perf_event_max_sample_rate, %" PRIu64,
				 settings->sample_frequency, rate_max);

	source->attr = (struct perf_event_attr){
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD,
		.exclude_kernel = !settings->kernel,
		.exclude_user = !settings->user,
		/* Otherwise KVM could start no machine that has a mediated PMU. */
		.exclude_guest = 1,
		.write_backward = 1,
	};
	stacks_configure(source);
	source->wanted_size = sampling_source.smallest_ring;
	while (sampling_coverage(source, source->wanted_size) < SAMPLING_WINDOW)
		source->wanted_size *= 2;
	core_kinds_read(PMU_DIRECTORY, &sampler->kinds);
	if (try_cycles(source))
		return 0;
	source->attr.type = PERF_TYPE_SOFTWARE;
	source->attr.config = PERF_COUNT_SW_CPU_CLOCK;
	return try_each_kind_of_core(source, error);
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
	/* A sample disturbs as a tick does. The ring stays empty, for a crash dump's reader to find. */
	if (cpu_mask_has(&source->settings.tickless, cpu->cpu)) {
		ring_copy_done(&cpu->copies[STREAM_SAMPLES]);
		return open_sampler(source, cpu->cpu, (size_t)getpagesize(), &cpu->ring, error);
	}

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
	if (!cpu_mask_has(&source->settings.tickless, cpu->cpu))
		ring_copy_records(&cpu->copies[STREAM_SAMPLES], &cpu->ring, source->record_max);
}

static void switches_copy(const struct source *source, struct source_cpu *cpu, bool frozen UNUSED)
{
	ring_copy_records(&cpu->copies[STREAM_SWITCHES], &cpu->ring, source->record_max);
}

static uint64_t sampling_monitor(const struct source *source, struct source_cpu *cpu)
{
	if (source->attr.type != PERF_TYPE_HARDWARE)
		return TIME_NEVER;
	multiplexing_look(source, cpu);
	return LOOK_INTERVAL;
}

static int warn_of_tickless(const struct source_settings *settings, struct manifest *manifest)
{
	size_t count = 0;

	for (int cpu = 0; cpu < CPUS_MAX; cpu++)
		count += cpu_mask_has(&settings->cpus, cpu) && cpu_mask_has(&settings->tickless, cpu);
	if (!count)
		return 0;
	return manifest_warn(
		manifest,
		"no samples are taken on %zu of %zu CPUs, which are nohz_full, unless CPUs= names them",
		count, cpu_mask_size(&settings->cpus));
}

static int sampling_describe(const struct source *source, struct manifest *manifest)
{
	const struct sampler *sampler = source->private;
	size_t precise = 0, all = cpu_mask_size(&source->settings.cpus);

	for (int cpu = 0; sampler && cpu < CPUS_MAX; cpu++)
		precise += cpu_mask_has(&source->settings.cpus, cpu) &&
			   sampler->precise[core_kind_of(&sampler->kinds, cpu)];
	manifest->recorder.precise = precise > 0;
	if (source->settings.precise && precise < all &&
	    manifest_warn(manifest,
			  "Precise=yes has no effect on %zu of %zu CPUs, which cannot take precise samples",
			  all - precise, all) < 0)
		return -ENOMEM;
	if (warn_of_tickless(&source->settings, manifest) < 0)
		return -ENOMEM;
	manifest->layouts[STREAM_SAMPLES] = perf_layout_of(&source->attr);
	manifest->recorder.sample_frequency = (uint32_t)source->settings.sample_frequency;
	manifest->recorder.fixed_period = true;
	manifest->recorder.guests_left_out = sampler && !sampler->counts_guests && machine_has_run_guests();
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
	.monitor = sampling_monitor,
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
