#include "lib/model/sample-weight.h"

/* A CPU with fewer to go by takes the mean rate of all. */
enum { SAMPLES_FOR_OWN_RATE = 20 };
/* Far above any real one, and low enough that sums cannot overflow. */
#define WEIGHT_MAX (1ULL << 36)

static const char *sampler_of(const struct manifest *manifest)
{
	return manifest->recorder.sampler ?: "";
}

bool sampler_is_clock(const struct manifest *manifest)
{
	return streq(sampler_of(manifest), "cpu-clock") || streq(sampler_of(manifest), "task-clock");
}

bool sampler_is_cycles(const struct manifest *manifest)
{
	return startswith(sampler_of(manifest), "cycles");
}

/* Switch records tell how long tasks ran. That is the time of the samples only if none are left out. */
static bool samples_all_that_runs(const struct manifest *manifest)
{
	return streq(sampler_of(manifest), "cycles") && manifest->recorder.kernel &&
	       manifest->recorder.user && !manifest->recorder.guests_left_out && !manifest->trimmed.tasks;
}

bool sample_times_are_lower_bounds(const struct recording *recording)
{
	const struct manifest *manifest = &recording->manifest;

	return sampler_is_cycles(manifest) && manifest->recorder.fixed_period &&
	       (!manifest->recorder.kernel || !manifest->recorder.user || manifest->recorder.guests_left_out);
}

/* For how long a task ran on from this switch. Empty if it is idle, or if that is not known. */
static struct time_span busy_span(const struct recording_cpu *cpu, size_t index)
{
	const struct task_switch *run = &cpu->switches[index], *next = run + 1;
	size_t later = cpu->switch_count - index - 1;

	if (run->task.tid <= 0)
		return (struct time_span){0};
	return (struct time_span){run->in_time, later ? next->out_time : TIME_NEVER};
}

/*
 * Between the first sample and the last, the periods of those that fell in a task's run are set against the
 * length of all runs. That holds whether or not the counter stops while the CPU is idle.
 */
static struct cycle_count count_cycles(const struct recording_cpu *cpu)
{
	const struct perf_sample *sample = cpu->samples, *end = sample + cpu->sample_count;
	uint64_t known_from = cpu->switches[0].task.tid != TASK_UNKNOWN || cpu->switch_count == 1
				      ? 0
				      : cpu->switches[1].in_time;
	struct cycle_count count = {0};

	while (sample < end && (sample->origin.time < known_from || !sample->period))
		sample++;
	while (sample < end && !end[-1].period)
		end--;
	if (sample == end)
		return count;

	const struct time_span all = {sample->origin.time, end[-1].origin.time};

	for (size_t i = recording_switch_at(cpu, all.from); i < cpu->switch_count; i++) {
		struct time_span run = busy_span(cpu, i);

		run = (struct time_span){MAX(run.from, all.from), MIN(run.until, all.until)};
		count.time += saturating_sub(run.until, run.from);
		for (; sample < end && sample->origin.time <= run.until; sample++)
			if (sample->origin.time > run.from && sample->period) {
				count.cycles += MIN(sample->period, WEIGHT_MAX);
				count.samples++;
			}
	}
	return count;
}

/* The recorder chose the period so that a CPU at full speed is sampled at the frequency asked for. */
static struct cycle_count nominal_cycles(const struct manifest *manifest, const struct recording_cpu *cpu)
{
	return (struct cycle_count){MIN(cpu->samples->period, WEIGHT_MAX), cpu->sample_count,
				    NSEC_PER_SEC / MAX(manifest->recorder.sample_frequency, 1)};
}

void sample_weights_measure(struct recording *recording, size_t cpu_index)
{
	struct recording_cpu *cpu = &recording->cpus[cpu_index];
	const struct manifest *manifest = &recording->manifest;

	if (samples_all_that_runs(manifest) && cpu->info->streams[STREAM_SWITCHES].present)
		cpu->counted = count_cycles(cpu);
	if (!cpu->counted.cycles && manifest->recorder.fixed_period && cpu->sample_count)
		cpu->counted = nominal_cycles(manifest, cpu);
}

static uint64_t rate_of(struct cycle_count count)
{
	return count.time ? (uint64_t)MIN((unsigned __int128)count.cycles * NSEC_PER_SEC / count.time,
					  (unsigned __int128)WEIGHT_MAX)
			  : 0;
}

void sample_weights_finish(struct recording *recording)
{
	struct manifest *manifest = &recording->manifest;
	struct cycle_count all = {0};
	bool all_have_rates = true;

	for (size_t i = 0; i < manifest->cpu_count; i++) {
		all.cycles = saturating_add(all.cycles, recording->cpus[i].counted.cycles);
		all.time = saturating_add(all.time, recording->cpus[i].counted.time);
	}
	for (size_t i = 0; i < manifest->cpu_count; i++) {
		struct cycle_count own = recording->cpus[i].counted;
		struct cpu_info *info = &manifest->cpus[i];

		if (!info->cycle_rate)
			info->cycle_rate = rate_of(own.samples >= SAMPLES_FOR_OWN_RATE ? own : all);
		all_have_rates = all_have_rates && info->cycle_rate;
	}
	if (sampler_is_cycles(manifest))
		recording->sample_unit = all_have_rates ? UNIT_NANOSECONDS : UNIT_CYCLES;
	else
		recording->sample_unit = sampler_is_clock(manifest) ? UNIT_NANOSECONDS : UNIT_EVENTS;
}

uint64_t sample_weight(const struct recording *recording, const struct recording_cpu *cpu,
		       const struct perf_sample *sample)
{
	uint64_t period = MIN(sample->period, WEIGHT_MAX);

	/* The event is not known, and so the period may be missing. */
	if (!recording->manifest.recorder.sampler)
		return MAX(period, 1);
	if (!period || recording->sample_unit != UNIT_NANOSECONDS || !sampler_is_cycles(&recording->manifest))
		return period;

	unsigned __int128 time = (unsigned __int128)period * NSEC_PER_SEC / cpu->info->cycle_rate;

	return time ? (uint64_t)MIN(time, (unsigned __int128)WEIGHT_MAX) : 1;
}
