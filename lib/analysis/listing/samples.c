#include "lib/analysis/listing/samples.h"

#include "common/base/time-queue.h"
#include "lib/analysis/listing/sample-runs.h"

#define MERGE_MEMORY (64 * MIB)

static int add_run(void *context, const struct recording_cpu *cpu)
{
	return sample_runs_add(context, cpu);
}

static int merge_by_time(struct sample_runs *runs, const struct query *query,
			 const struct sample_visitor *visitor)
{
	CLEANUP(time_queue_done) struct time_queue queue = {0};
	int r = 0;

	for (size_t i = 0; r >= 0 && i < runs->count; i++)
		if ((r = sample_runs_advance(runs, i)) > 0)
			r = time_queue_add(&queue, i, runs->items[i].sample.origin.time);
	while (r >= 0 && queue.count) {
		const struct sample_run *run = &runs->items[queue.items->row];
		struct task_name task;

		if (query_has_sample(query, &run->sample, &task))
			r = visitor->visit(visitor->context, run->cpu, &run->sample, &task);
		if (r >= 0)
			r = sample_runs_advance(runs, queue.items->row);
		if (r > 0)
			time_queue_advance(&queue, run->sample.origin.time);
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
		 const struct sample_visitor *visitor, struct error *error)
{
	if (!by_time)
		return reader_visit_cpus(reader, query, STREAM_SAMPLES, list_cpu,
					 &(struct listing){query, visitor});

	CLEANUP(sample_runs_done)
	struct sample_runs runs = {.budget = MERGE_MEMORY, .fd = -1, .error = error};
	int r = reader_visit_cpus(reader, query, STREAM_SAMPLES, add_run, &runs);

	return r < 0 ? r : merge_by_time(&runs, query, visitor);
}
