/* `lookback check`: decode everything, count, and list the gaps. */
#include <inttypes.h>

#include "client/commands/findings.h"
#include "client/commands/json.h"
#include "client/tty/output.h"
#include "common/base/text.h"

/* Whether the recorder stopped the trace for this snapshot, and started it again. */
static bool was_paused(const struct cpu_info *cpu)
{
	return cpu->streams[STREAM_TRACE].present && cpu->frozen_at && cpu->resumed_at >= cpu->frozen_at;
}

static struct time_span claim_of(const struct summary *summary, size_t index, enum knowledge kind)
{
	return coverage_claim(summary->query->recording, &summary->coverage, index, kind, summary->bounds);
}

static json_t *coverage_json(const struct reading *reading, const struct summary *summary, size_t index)
{
	json_t *spans = json_object();

	for (enum knowledge kind = 0; kind < KNOWLEDGE_NAMES; kind++)
		if (summary->coverage.of[kind].asked)
			spans = object_with(spans,
					    json_pack("{s:o}", knowledge_name(kind),
						      span_json(reading, claim_of(summary, index, kind))));
	return spans;
}

static json_t *cpu_json(const struct reading *reading, const struct summary *summary, size_t index)
{
	const struct recording_cpu *cpu = &reading->recording->cpus[index];
	const struct stream_info *trace = &cpu->info->streams[STREAM_TRACE];
	const struct flow_totals *totals = &summary->totals[index];
	uint64_t ended_at = totals->stopped ? totals->window.until : cpu->info->frozen_at;

	// clang-format off
	return json_pack("{s:i, s:I, s:I, s:I, s:b, s:b, s:I, s:I, s:I, s:o, s:o, s:o, s:o, s:o}",
		"cpu", cpu->info->cpu,
		"trace_bytes", (json_int_t)trace->size,
		"first_sync", (json_int_t)totals->first_sync,
		"decoded_bytes", (json_int_t)totals->decoded_bytes,
		"wrapped", trace->wrapped,
		"unfrozen", cpu->info->unfrozen,
		"instructions", (json_int_t)totals->instructions,
		"branches", (json_int_t)totals->branches,
		"samples", (json_int_t)summary->sample_counts[index],
		"trace_window", span_json(reading, summary_window(summary, index, KNOWLEDGE_TRACE)),
		"sample_window", span_json(reading, summary_window(summary, index, KNOWLEDGE_SAMPLES)),
		"coverage", coverage_json(reading, summary, index),
		"freeze_delay", time_json(reading, was_paused(cpu->info) ? ended_at : 0),
		"untraced", was_paused(cpu->info) ? json_integer((int64_t)(cpu->info->resumed_at - ended_at)) : json_null());
	// clang-format on
}

static int print_json(const struct reading *reading, const struct summary *summary)
{
	json_t *cpus = json_array();

	for (size_t i = 0; i < reading->recording->manifest.cpu_count; i++)
		if (query_has_cpu_index(&reading->query, i))
			cpus = array_with(cpus, cpu_json(reading, summary, i));

	json_t *result = json_pack("{s:I, s:I, s:I, s:o}", "instructions", (json_int_t)summary->instructions,
				   "branches", (json_int_t)summary->branches, "samples",
				   (json_int_t)summary->samples, "cpus", cpus);

	return output_json(findings_add_json(reading, summary, result), false);
}

static void print_window(const struct summary *summary, size_t index, enum knowledge kind)
{
	struct time_span span = summary_window(summary, index, kind);

	if (span.from)
		printf(" in %s", TEXT_DURATION((int64_t)(span.until - span.from)));
}

static void print_cpu(const struct reading *reading, const struct summary *summary, size_t index)
{
	const struct recording_cpu *cpu = &reading->recording->cpus[index];
	const struct stream_info *trace = &cpu->info->streams[STREAM_TRACE];
	const struct flow_totals *totals = &summary->totals[index];

	printf("cpu%d: ", cpu->info->cpu);
	if (trace->present) {
		printf("%" PRIu64 " instructions and %" PRIu64 " branches", totals->instructions,
		       totals->branches);
		print_window(summary, index, KNOWLEDGE_TRACE);
		printf(" (%s of %s decoded); ", TEXT_SIZE(totals->decoded_bytes), TEXT_SIZE(trace->size));
	}
	printf("%zu sample%s", summary->sample_counts[index], plural(summary->sample_counts[index]));
	print_window(summary, index, KNOWLEDGE_SAMPLES);
	for (enum knowledge kind = KNOWLEDGE_SWITCHES; kind <= KNOWLEDGE_WAITS; kind++) {
		struct time_span span = claim_of(summary, index, kind);

		if (summary->coverage.of[kind].asked)
			printf("; %s %s", knowledge_name(kind),
			       span.from ? TEXT_DURATION((int64_t)span_length(span)) : "none");
	}
	putchar('\n');
}

static int print_text(const struct reading *reading, const struct summary *summary)
{
	const struct recording *recording = reading->recording;

	for (size_t i = 0; i < recording->manifest.cpu_count; i++)
		if (query_has_cpu_index(&reading->query, i))
			print_cpu(reading, summary, i);

	int r = findings_print(reading, summary, KNOWLEDGE_ALL, SIZE_MAX);

	printf("%s: %" PRIu64 " instructions, %" PRIu64 " branches, %" PRIu64 " sample%s, %zu gap%s, %" PRIu64
	       " error%s%s\n",
	       recording->damage_count ? "damaged"
	       : summary->errors       ? "failed"
				       : "ok",
	       summary->instructions, summary->branches, summary->samples, plural(summary->samples),
	       summary->gap_count, plural(summary->gap_count), summary->errors, plural(summary->errors),
	       query_chooses_time(&reading->query) ? ", in the chosen time" : "");
	return r;
}

static int check(struct reading *reading)
{
	CLEANUP(summary_done) struct summary summary = {0};
	int r = summary_take_within(reading->reader, &reading->query, &summary, &reading->error);

	if (r >= 0)
		r = reading->cli->json ? print_json(reading, &summary) : print_text(reading, &summary);
	if (r < 0)
		return r;
	return summary.errors ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_check(const struct cli *cli)
{
	return reading_run(cli, check);
}
