#include "client/commands/findings.h"

#include <inttypes.h>

#include "client/commands/coverage-view.h"
#include "client/commands/json.h"
#include "common/base/text.h"
#include "lib/analysis/headline.h"

static void print_gap_group(const struct reading *reading, const struct gap_group *group)
{
	const struct found_gap *first = group->first;
	char detail[LABEL_MAX];

	gap_describe(&first->gap, detail, sizeof(detail));
	printf("%s: %s: %s (", gap_is_error(first->gap.cause) ? "error" : "gap",
	       gap_cause_name(first->gap.cause), TEXT(detail));
	if (group->count > 1)
		printf("%zu times, first ", group->count);
	printf("on cpu%d", first->cpu);
	if (first->time)
		printf(" at %s", TEXT_DURATION(recording_time(reading->recording, first->time)));
	if (first->gap.address)
		printf(", address %" PRIx64, first->gap.address);
	puts(")");
}

void findings_print_scope(const struct reading *reading)
{
	char text[HEADLINE_MAX];

	for (enum scope_line line = 0; line < SCOPE_LINES; line++)
		if (headline_scope(&reading->recording->manifest, line, text))
			puts(text);
}

static void print_trimming(const struct reading *reading)
{
	const struct manifest *manifest = &reading->recording->manifest;

	if (!manifest->trimmed.code)
		return;
	printf("trimmed to: the code that ran%s%s", manifest->trimmed.cpus ? ", some CPUs" : "",
	       manifest->trimmed.tasks ? ", some tasks" : "");
	if (manifest->trimmed.from)
		printf(", from %s",
		       TEXT_DURATION(recording_time(reading->recording, manifest->trimmed.from)));
	if (manifest->trimmed.until)
		printf(", until %s",
		       TEXT_DURATION(recording_time(reading->recording, manifest->trimmed.until)));
	putchar('\n');
}

static json_t *trimming_json(const struct reading *reading)
{
	const struct manifest *manifest = &reading->recording->manifest;

	if (!manifest->trimmed.code)
		return json_null();
	return json_pack("{s:b, s:b, s:o, s:o}", "cpus", manifest->trimmed.cpus, "tasks",
			 manifest->trimmed.tasks, "from", time_json(reading, manifest->trimmed.from), "until",
			 time_json(reading, manifest->trimmed.until));
}

static bool reaches_across(const struct recording *recording, const struct suspend *suspend)
{
	return coverage_of_all(recording).from < suspend->time;
}

static int64_t duration_of(const struct suspend *suspend)
{
	return (int64_t)MIN(suspend->duration, (uint64_t)INT64_MAX);
}

static void print_suspends(const struct recording *recording)
{
	const struct manifest *manifest = &recording->manifest;

	for (const struct suspend *s = manifest->suspends; s < manifest->suspends + manifest->suspend_count;
	     s++)
		if (reaches_across(recording, s))
			printf("suspended: for %s, just before %s; times leave that out\n",
			       TEXT_DURATION(duration_of(s)),
			       TEXT_DURATION(recording_time(recording, s->time)));
}

static json_t *suspends_json(const struct reading *reading)
{
	const struct manifest *manifest = &reading->recording->manifest;
	json_t *list = json_array();

	for (const struct suspend *s = manifest->suspends; s < manifest->suspends + manifest->suspend_count;
	     s++)
		if (reaches_across(reading->recording, s))
			list = array_with(list, json_pack("{s:o, s:I}", "time", time_json(reading, s->time),
							  "duration", (json_int_t)duration_of(s)));
	return list;
}

int findings_print(const struct reading *reading, const struct summary *summary, unsigned kinds,
		   size_t gap_lines)
{
	const struct recording *recording = reading->recording;
	CLEANUP(freep) struct gap_group *groups = NULL;
	ssize_t count = summary_group_gaps(summary, &groups);
	size_t rest = summary->gap_count;

	if (count < 0)
		return (int)count;
	for (size_t i = 0; i < MIN((size_t)count, gap_lines); i++) {
		print_gap_group(reading, &groups[i]);
		rest -= groups[i].count;
	}
	if (rest)
		printf("gap: %zu more, which `lookback check` lists\n", rest);

	holes_print(reading, &summary->coverage, kinds);
	print_suspends(recording);
	print_trimming(reading);
	for (size_t i = 0; i < recording->damage_count; i++)
		printf("damage: %s\n", TEXT(recording->damage[i]));
	for (size_t i = 0; i < recording->manifest.warning_count; i++)
		printf("warning: %s\n", TEXT(recording->manifest.warnings[i]));
	return 0;
}

static json_t *coverage_json(const struct reading *reading, const struct summary *summary)
{
	const struct coverage *coverage = &summary->coverage;
	json_t *spans = json_object();

	for (enum knowledge kind = 0; kind < KNOWLEDGE_KINDS; kind++)
		if (coverage->of[kind].asked)
			spans = object_with(spans, json_pack("{s:o}", knowledge_name(kind),
							     span_json(reading, coverage->of[kind].stated)));
	return json_pack("{s:b, s:o, s:o}", "complete", summary_is_complete(summary), "coverage", spans,
			 "holes", holes_json(reading, coverage, KNOWLEDGE_ALL));
}

json_t *findings_add_json(const struct reading *reading, const struct summary *summary, json_t *object)
{
	const struct recording *recording = reading->recording;
	const struct manifest *manifest = &recording->manifest;
	json_t *gaps = json_array();

	for (size_t i = 0; i < summary->gap_count; i++) {
		const struct found_gap *found = &summary->gaps[i];

		gaps = array_with(gaps, gap_json(reading, found->cpu, found->time, &found->gap));
	}

	json_t *findings =
		json_pack("{s:I, s:o, s:o, s:o, s:o, s:o}", "errors", (json_int_t)summary->errors, "gaps",
			  gaps, "damage", texts_json(recording->damage, recording->damage_count), "warnings",
			  texts_json(manifest->warnings, manifest->warning_count), "trimmed",
			  trimming_json(reading), "suspends", suspends_json(reading));

	return object_with(object_with(object, coverage_json(reading, summary)), findings);
}
