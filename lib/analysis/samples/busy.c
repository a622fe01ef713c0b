#include "lib/analysis/samples/busy.h"

#include "common/base/text.h"
#include "lib/model/sample-weight.h"

uint64_t shares_since(const struct query *query)
{
	const struct manifest *manifest = &query->recording->manifest;
	uint64_t since = query->from;

	if (query_chooses_time(query) || query_chooses_tasks(query))
		return since;
	for (size_t i = 0; i < manifest->cpu_count; i++)
		if (query_has_cpu_index(query, i) && manifest->cpus[i].streams[STREAM_SAMPLES].wrapped)
			since = MAX(since, query->recording->cpus[i].tracks[KNOWLEDGE_SAMPLES].span.from);
	return since;
}

const char *shares_since_text(char out[static 48], const struct query *query)
{
	uint64_t since = shares_since(query);

	*out = '\0';
	if (since > query->from)
		snprintf(out, 48, " since %s", TEXT_DURATION(recording_time(query->recording, since)));
	return out;
}

int busy_samples_visit(struct reader *reader, const struct query *query, const struct recording_cpu *cpu,
		       busy_visitor *visit, void *context)
{
	uint64_t since = shares_since(query);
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
		r = visit(context, &busy);
	}
	return r;
}
