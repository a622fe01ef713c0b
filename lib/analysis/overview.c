#include "lib/analysis/overview.h"

struct sifting {
	struct reader *reader;
	const struct query *query;
	struct overview *overview;
};

static int look_at_samples(void *context, const struct recording_cpu *cpu)
{
	const struct sifting *sifting = context;
	int r = trigger_state_see_cpu(&sifting->overview->state, cpu);

	if (r < 0 || !query_has_cpu(sifting->query, cpu->info->cpu))
		return r;
	return hot_stacks_add_cpu(sifting->reader, sifting->query, cpu, &sifting->overview->hot);
}

int overview_take(struct reader *reader, const struct query *query, struct overview *overview,
		  struct error *error)
{
	int r = trigger_state_begin(query, &overview->state);

	if (r >= 0)
		r = samples_sift(reader->recording, reader->unwinder, look_at_samples,
				 &(struct sifting){reader, query, overview});
	if (r >= 0)
		r = hot_stacks_finish(reader, &overview->hot);
	if (r >= 0)
		r = trigger_state_finish(reader, &overview->state, &overview->summary, error);
	if (r >= 0)
		r = crash_path_find(reader, &overview->state, &overview->crash, error);
	return r < 0 ? r : crash_site_find(reader, &overview->state, &overview->crash, &overview->site);
}

void overview_done(struct overview *overview)
{
	hot_stacks_done(&overview->hot);
	crash_site_done(&overview->site);
	trigger_state_done(&overview->state);
	summary_done(&overview->summary);
}
