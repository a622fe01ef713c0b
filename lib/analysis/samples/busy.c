#include "lib/analysis/samples/busy.h"

#include "lib/model/sample-weight.h"

int busy_samples_visit(struct reader *reader, const struct query *query, const struct recording_cpu *cpu,
		       busy_visitor *visit, void *context)
{
	uint64_t since = coverage_of_shares(query).from;
	struct busy_sample busy;
	int r = 0;

	for (size_t i = 0; i < cpu->sample_count && r >= 0; i++) {
		busy.sample = &cpu->samples[i];
		if (busy.sample->origin.time < since || !query_has_sample(query, busy.sample, &busy.task) ||
		    busy.task.task.tid == 0)
			continue;
		busy.weight = sample_weight(query->recording, cpu, busy.sample);
		if (!busy.weight)
			continue;
		busy.frame_count = symbolize_sample(reader->symbolizer, busy.sample, busy.frames);
		if (query->inlined)
			busy.frame_count = symbolize_add_inlined(reader->symbolizer, busy.sample, busy.frames,
								 busy.frame_count);
		r = visit(context, &busy);
	}
	return r;
}
