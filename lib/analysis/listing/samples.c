#include "lib/analysis/listing/samples.h"

#include <assert.h>

#include "common/base/time-queue.h"

static int merge_by_time(const struct query *query, const struct sample_visitor *visitor)
{
	const struct recording *recording = query->recording;
	CLEANUP(freep) size_t *passed = calloc(recording->manifest.cpu_count + 1, sizeof(*passed));
	CLEANUP(time_queue_done) struct time_queue queue = {0};
	int r = passed ? 0 : -ENOMEM;

	for (size_t i = 0; r >= 0 && i < recording->manifest.cpu_count; i++)
		if (query_has_cpu_index(query, i) && recording->cpus[i].sample_count)
			r = time_queue_add(&queue, i, recording->cpus[i].samples->origin.time);
	while (r >= 0 && queue.count) {
		size_t cpu_index = queue.items->row;
		const struct recording_cpu *cpu = &recording->cpus[cpu_index];
		const struct perf_sample *sample = &cpu->samples[passed[cpu_index]++];
		struct task_name task;

		if (query_has_sample(query, sample, &task))
			r = visitor->visit(visitor->context, cpu->info->cpu, sample, &task);
		if (passed[cpu_index] < cpu->sample_count)
			time_queue_advance(&queue, sample[1].origin.time);
		else
			time_queue_remove_first(&queue);
	}
	return r;
}

struct listing {
	const struct query *query;
	const struct sample_visitor *visitor;
};

static int list_cpu(void *context, const struct recording_cpu *cpu)
{
	const struct listing *listing = context;
	struct task_name task;
	int r = 0;

	for (size_t i = 0; i < cpu->sample_count && r >= 0; i++)
		if (query_has_sample(listing->query, &cpu->samples[i], &task))
			r = listing->visitor->visit(listing->visitor->context, cpu->info->cpu,
						    &cpu->samples[i], &task);
	return r;
}

int list_samples(struct reader *reader, const struct query *query, bool by_time,
		 const struct sample_visitor *visitor)
{
	assert(!by_time || !reader->recording->counts_samples_only);
	if (by_time)
		return merge_by_time(query, visitor);
	return reader_visit_cpus(reader, query, STREAM_SAMPLES, list_cpu, &(struct listing){query, visitor});
}
