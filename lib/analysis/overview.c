#include "lib/analysis/overview.h"

#include "lib/input/samples.h"

struct sifting {
	struct reader *reader;
	const struct query *query;
	struct hot_stacks *hot;
};

static int look_at_samples(void *context, size_t cpu_index, uint64_t *since)
{
	const struct sifting *sifting = context;
	const struct query *query = sifting->query;

	*since = MIN(*since, trigger_state_sampled_since(query, cpu_index));
	if (!query_has_cpu_index(query, cpu_index))
		return 0;
	return hot_stacks_add_cpu(sifting->reader, query, &query->recording->cpus[cpu_index], sifting->hot);
}

int overview_take(struct reader *reader, const struct query *query, struct overview *overview,
		  struct error *error)
{
	int r = samples_sift(reader->recording, look_at_samples,
			     &(struct sifting){reader, query, &overview->hot});

	if (r >= 0)
		r = hot_stacks_finish(reader, &overview->hot);
	if (r >= 0)
		r = trigger_state_find(reader, query, &overview->summary, &overview->state, error);
	return r < 0 ? r : crash_path_find(reader, &overview->state, &overview->crash, error);
}

void overview_done(struct overview *overview)
{
	hot_stacks_done(&overview->hot);
	trigger_state_done(&overview->state);
	summary_done(&overview->summary);
}
