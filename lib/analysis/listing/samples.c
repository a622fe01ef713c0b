#include "lib/analysis/listing/samples.h"

#include "common/base/time-queue.h"

/* Where all have one time, the queue gives one CPU after the other. */
static uint64_t rank_of(const struct perf_sample *sample, bool by_time)
{
	return by_time ? sample->origin.time : 0;
}

int list_samples(const struct query *query, bool by_time, const struct sample_visitor *visitor)
{
	const struct recording *recording = query->recording;
	CLEANUP(freep) size_t *passed = calloc(recording->manifest.cpu_count + 1, sizeof(*passed));
	CLEANUP(time_queue_done) struct time_queue queue = {0};
	int r = passed ? 0 : -ENOMEM;

	for (size_t i = 0; r >= 0 && i < recording->manifest.cpu_count; i++)
		if (query_has_cpu_index(query, i) && recording->cpus[i].sample_count)
			r = time_queue_add(&queue, i, rank_of(recording->cpus[i].samples, by_time));
	while (r >= 0 && queue.count) {
		size_t cpu_index = queue.items->row;
		const struct recording_cpu *cpu = &recording->cpus[cpu_index];
		const struct perf_sample *sample = &cpu->samples[passed[cpu_index]++];
		struct task_name task;

		if (query_has_sample(query, sample, &task))
			r = visitor->visit(visitor->context, cpu->info->cpu, sample, &task);
		if (passed[cpu_index] < cpu->sample_count)
			time_queue_advance(&queue, rank_of(sample + 1, by_time));
		else
			time_queue_remove_first(&queue);
	}
	return r;
}
