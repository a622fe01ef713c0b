#include "lib/input/samples.h"

#include <assert.h>

#include "lib/input/outside-tasks.h"
#include "lib/trace/format.h"

static int compare_samples(const void *a, const void *b)
{
	const struct perf_sample *x = a, *y = b;

	return COMPARE(x->origin.time, y->origin.time);
}

ssize_t samples_read(struct recording_cpu *cpu, enum stream_kind kind, const struct record_run *run)
{
	struct perf_sample **samples = kind == STREAM_WAITS ? &cpu->waits : &cpu->samples;
	size_t *count = kind == STREAM_WAITS ? &cpu->wait_count : &cpu->sample_count;
	const struct perf_event_header *record;
	size_t offset = 0, capacity = 0;
	ssize_t malformed = 0;

	assert(stream_has_samples(kind) && !*count);
	while (perf_record_next(run->records, run->size, &offset, &record) > 0) {
		if (record->type != PERF_RECORD_SAMPLE)
			continue;
		if (ARRAY_RESERVE(*samples, capacity, *count + 1) < 0)
			return -ENOMEM;
		if (perf_parse_sample(run->layout, record, &(*samples)[*count]) < 0)
			malformed++;
		else
			++*count;
	}
	sort_if_needed(*samples, *count, sizeof(**samples), compare_samples);
	return malformed;
}

/* Keeps the first, and those from this index on. */
static void keep_from(struct recording_cpu *cpu, size_t index)
{
	size_t kept = 0;

	for (size_t i = 0; i < cpu->sample_count; i = MAX(i + 1, index))
		cpu->samples[kept++] = sample_with_chain(&cpu->samples[i], cpu->samples[i].chain);
	if (kept)
		cpu->samples = reallocarray(cpu->samples, kept, sizeof(*cpu->samples)) ?: cpu->samples;
	cpu->samples_left_out = cpu->sample_count - kept;
	cpu->sample_count = kept;
}

int samples_drop_stacks(struct recording_cpu *cpu)
{
	keep_from(cpu, saturating_sub(cpu->sample_count, 1));
	for (size_t i = 0; i < cpu->sample_count; i++)
		cpu->samples[i] = (struct perf_sample){.origin = cpu->samples[i].origin};
	for (size_t i = 0; i < cpu->wait_count; i++)
		if (buffer_append(&cpu->wait_times, &cpu->waits[i].origin.time, sizeof(uint64_t)) < 0)
			return -ENOMEM;
	cpu->wait_count = 0;
	free(TAKE_PTR(cpu->waits));
	return 0;
}

static int keep_since(struct recording_cpu *cpu, uint64_t since)
{
	CLEANUP(samples_free_chains) struct buffer old_chains = cpu->own_chains;
	size_t index = cpu->sample_count;
	int r = 0;

	while (index && cpu->samples[--index].origin.time >= since)
		;
	keep_from(cpu, index);
	cpu->own_chains = (struct buffer){0};
	for (size_t i = 0; i < cpu->sample_count && r >= 0; i++)
		r = samples_own_chain(cpu, &cpu->samples[i], cpu->samples[i].chain,
				      cpu->samples[i].chain_count);
	return r;
}

/* Only the switch records, which are gone, could tell a wait from a preemption. */
static void keep_known_waits(struct recording_cpu *cpu)
{
	const uint64_t *times = (const void *)cpu->wait_times.data;
	size_t kept = 0;

	for (size_t i = 0; i < cpu->wait_count && kept < cpu->wait_times.size / sizeof(*times); i++)
		if (cpu->waits[i].origin.time == times[kept])
			cpu->waits[kept++] = cpu->waits[i];
	cpu->wait_count = kept;
}

/* A copy of a CPU that owns its samples or its waits, and holds their records in memory. */
struct reread {
	struct recording_cpu cpu;
	struct blob *loaded;
	size_t size;
};

static void reread_done(struct reread *again)
{
	samples_done(&again->cpu);
	if (again->loaded)
		blob_unload(again->loaded, 0, again->size);
}

static size_t dropped_size(const struct recording_cpu *cpu, enum stream_kind kind)
{
	assert(kind == STREAM_SAMPLES || kind == STREAM_WAITS);
	return kind == STREAM_WAITS ? cpu->dropped_wait_size : cpu->dropped_size;
}

static int read_again(struct recording *recording, struct unwinder *unwinder, const struct recording_cpu *cpu,
		      enum stream_kind kind, struct reread *again)
{
	struct blob *records = kind == STREAM_WAITS ? cpu->wait_records : cpu->sample_records;
	const struct record_run run = {.layout = &recording->manifest.layouts[kind],
				       .records = records->data,
				       .size = dropped_size(cpu, kind)};
	int r = blob_load(records, 0, run.size);

	if (r < 0)
		return r;
	*again = (struct reread){*cpu, records, run.size};
	again->cpu.samples = NULL;
	again->cpu.sample_count = again->cpu.samples_left_out = 0;
	again->cpu.own_chains = (struct buffer){0};
	if (samples_read(&again->cpu, kind, &run) < 0 ||
	    outside_tasks_mark_samples(recording, &again->cpu) < 0)
		return -ENOMEM;
	keep_known_waits(&again->cpu);
	return unwind_cpu(unwinder, &again->cpu);
}

int samples_visit(struct recording *recording, struct unwinder *unwinder, size_t cpu_index,
		  enum stream_kind kind, samples_visitor *visit, void *context)
{
	const struct recording_cpu *cpu = &recording->cpus[cpu_index];
	CLEANUP(reread_done) struct reread again = {0};

	assert(cpu_index < recording->manifest.cpu_count);
	if (!dropped_size(cpu, kind))
		return visit(context, cpu);

	int r = read_again(recording, unwinder, cpu, kind, &again);

	return r < 0 ? r : visit(context, &again.cpu);
}

static int sift_cpu(struct recording *recording, struct unwinder *unwinder, struct recording_cpu *cpu,
		    samples_visitor *visit, void *context)
{
	CLEANUP(reread_done) struct reread again = {0};
	int r = read_again(recording, unwinder, cpu, STREAM_SAMPLES, &again);

	if (r >= 0 && visit)
		r = visit(context, &again.cpu);
	if (r >= 0)
		r = keep_since(&again.cpu, trace_start_time(recording, cpu));
	if (r < 0)
		return r;
	samples_done(cpu);
	*cpu = again.cpu;
	again.cpu = (struct recording_cpu){0};
	return 0;
}

int samples_sift(struct recording *recording, struct unwinder *unwinder, samples_visitor *visit,
		 void *context)
{
	int r = 0;

	for (size_t i = 0; i < recording->manifest.cpu_count && r >= 0; i++) {
		if (recording->cpus[i].dropped_size && !recording->samples_sifted)
			r = sift_cpu(recording, unwinder, &recording->cpus[i], visit, context);
		else if (visit)
			r = samples_visit(recording, unwinder, i, STREAM_SAMPLES, visit, context);
	}
	recording->samples_sifted |= r >= 0;
	return r;
}
