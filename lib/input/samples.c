#include "lib/input/samples.h"

#include <assert.h>

#include "lib/trace/format.h"
#include "lib/unwind/unwind.h"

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

void samples_drop_stacks(struct recording_cpu *cpu)
{
	keep_from(cpu, saturating_sub(cpu->sample_count, 1));
	for (size_t i = 0; i < cpu->sample_count; i++)
		cpu->samples[i] = (struct perf_sample){.origin = cpu->samples[i].origin};
	cpu->wait_count = 0;
	free(TAKE_PTR(cpu->waits));
	blob_free(TAKE_PTR(cpu->wait_records));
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

static int read_again(struct recording *recording, struct recording_cpu *cpu, struct unwinder *unwinder)
{
	const struct record_run run = {.layout = &recording->manifest.layouts[STREAM_SAMPLES],
				       .records = cpu->sample_records->data,
				       .size = cpu->dropped_size};

	samples_done(cpu);
	return samples_read(cpu, STREAM_SAMPLES, &run) < 0 ? -ENOMEM : unwind_cpu(unwinder, cpu);
}

int samples_sift(struct recording *recording, int (*look)(void *context, size_t cpu_index, uint64_t *since),
		 void *context)
{
	CLEANUP(unwinder_freep) struct unwinder *unwinder = unwinder_new(recording);
	int r = unwinder ? 0 : -ENOMEM;

	for (size_t i = 0; i < recording->manifest.cpu_count && r >= 0; i++) {
		struct recording_cpu *cpu = &recording->cpus[i];
		uint64_t since = cpu->dropped_size ? trace_start_time(recording, cpu) : 0;

		if (cpu->dropped_size && (r = blob_load(cpu->sample_records, 0, cpu->dropped_size)) >= 0)
			r = read_again(recording, cpu, unwinder);
		if (r >= 0 && look)
			r = look(context, i, &since);
		if (r >= 0 && cpu->dropped_size && (r = keep_since(cpu, since)) >= 0) {
			cpu->dropped_size = 0;
			blob_free(TAKE_PTR(cpu->sample_records));
		}
	}
	return r;
}
