#include "lib/analysis/summary.h"

#include <inttypes.h>

#include "client/commands/json.h"
#include "common/base/text.h"
#include "lib/analysis/headline.h"

static void follow(struct trace_position *position, const struct flow_event *event)
{
	switch (event->kind) {
	case FLOW_RANGE:
	case FLOW_BEGIN:
		position->state = POSITION_INSIDE;
		position->address = event->to ? event->to : event->from;
		position->time = event->time;
		break;
	case FLOW_END:
		if (position->state == POSITION_INSIDE)
			position->state = POSITION_LEFT;
		position->time = event->time;
		break;
	case FLOW_TASK:
		/* Where another task left the trace says nothing about this one. */
		if (position->state == POSITION_LEFT)
			position->state = POSITION_UNKNOWN;
		position->task = event->task;
		break;
	default:
		position->state = POSITION_UNKNOWN;
	}
}

static void end_gap(struct survey *survey, size_t cpu_index, uint64_t time)
{
	if (survey->open_gaps[cpu_index])
		survey->gaps[survey->open_gaps[cpu_index] - 1].until = time;
	survey->open_gaps[cpu_index] = 0;
}

static int add_gap(struct survey *survey, size_t cpu_index, const struct flow_event *event)
{
	int cpu = survey->reading->recording->cpus[cpu_index].info->cpu;

	if (ARRAY_RESERVE(survey->gaps, survey->gap_capacity, survey->gap_count + 1) < 0)
		return -ENOMEM;
	survey->gaps[survey->gap_count] =
		(struct found_gap){event->gap, event->time, cpu, survey->gap_count, TIME_NEVER};
	survey->open_gaps[cpu_index] = ++survey->gap_count;
	survey->errors += gap_is_error(event->gap.cause);
	return 0;
}

static int visit(void *context, size_t cpu_index, const struct flow_batch *batch)
{
	struct survey *survey = context;
	uint64_t trigger = survey->reading->recording->manifest.trigger.time;

	if (!query_has_cpu_index(&survey->reading->query, cpu_index))
		return 0;
	for (const struct flow_event *event = batch->events; event < batch->events + batch->count; event++) {
		if (event->kind == FLOW_BEGIN || event->kind == FLOW_GAP)
			end_gap(survey, cpu_index, event->time);
		if (event->kind == FLOW_GAP && add_gap(survey, cpu_index, event) < 0)
			return -ENOMEM;
		if (event->time && event->time <= trigger)
			follow(&survey->positions[cpu_index], event);
	}
	return 0;
}

int survey_begin(struct reading *reading, struct survey *survey, struct flow_visitor *visitor)
{
	size_t count = reading->recording->manifest.cpu_count;

	*survey = (struct survey){.reading = reading,
				  .totals = calloc(count + 1, sizeof(*survey->totals)),
				  .positions = calloc(count + 1, sizeof(*survey->positions)),
				  .open_gaps = calloc(count + 1, sizeof(*survey->open_gaps))};
	if (!survey->totals || !survey->positions || !survey->open_gaps)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		survey->positions[i].task = (struct task_id){TASK_UNKNOWN, TASK_UNKNOWN};
	*visitor = (struct flow_visitor){.context = survey, .visit = visit, .totals = survey->totals};
	return 0;
}

static int compare_places(const void *a, const void *b)
{
	const struct found_gap *x = a, *y = b;

	return x->cpu != y->cpu ? COMPARE(x->cpu, y->cpu) : COMPARE(x->order, y->order);
}

void survey_end(struct survey *survey)
{
	const struct reading *reading = survey->reading;

	sort_if_needed(survey->gaps, survey->gap_count, sizeof(*survey->gaps), compare_places);
	for (size_t i = 0; i < reading->recording->manifest.cpu_count; i++) {
		if (!query_has_cpu_index(&reading->query, i)) {
			survey->totals[i] = (struct flow_totals){0};
			continue;
		}
		survey->instructions += survey->totals[i].instructions;
		survey->branches += survey->totals[i].branches;
		survey->samples += reading->recording->cpus[i].sample_count +
				   reading->recording->cpus[i].samples_left_out;
	}
}

int survey_take(struct reading *reading, struct survey *survey)
{
	struct flow_visitor visitor;
	int r = survey_begin(reading, survey, &visitor);

	visitor.skip_ranges = true;
	if (r >= 0 && recording_has_trace(reading->recording))
		r = reader_decode(reading->reader, &reading->query, &visitor, &reading->error);
	if (r >= 0)
		survey_end(survey);
	return r;
}

void survey_done(struct survey *survey)
{
	free(survey->totals);
	free(survey->positions);
	free(survey->open_gaps);
	free(survey->gaps);
}

void survey_narrow(struct survey *survey, struct time_span span)
{
	size_t kept = 0;

	survey->errors = 0;
	for (size_t i = 0; i < survey->gap_count; i++) {
		if (survey->gaps[i].time > span.until || survey->gaps[i].until < span.from)
			continue;
		survey->errors += gap_is_error(survey->gaps[i].gap.cause);
		survey->gaps[kept++] = survey->gaps[i];
	}
	survey->gap_count = kept;
}

struct time_span survey_window(const struct survey *survey, size_t cpu_index, enum stream_kind kind)
{
	const struct recording *recording = survey->reading->recording;
	const struct recording_cpu *cpu = &recording->cpus[cpu_index];
	const struct cpu_info *info = cpu->info;
	struct time_span span = {0};

	if (kind == STREAM_TRACE)
		span = survey->totals[cpu_index].window;
	else if (cpu->sample_count)
		span = (struct time_span){cpu->samples[0].origin.time,
					  cpu->samples[cpu->sample_count - 1].origin.time};
	if (!info->streams[kind].present || recording->damage_count)
		return span;

	/* A CPU that ran nothing in scope wrote nothing, and is covered all the same. */
	bool silent = !span.from && (kind != STREAM_TRACE || !info->streams[kind].size);

	if (!info->streams[kind].wrapped && info->started_at && (silent || info->started_at < span.from))
		span.from = info->started_at;
	if (span.from && !info->unfrozen)
		span.until = MAX(span.until, info->frozen_at);
	return span.from <= span.until ? span : (struct time_span){0};
}

struct time_span survey_common_window(const struct survey *survey, enum stream_kind kind)
{
	struct time_span common = {0, TIME_NEVER};

	for (size_t i = 0; i < survey->reading->recording->manifest.cpu_count; i++) {
		if (!query_has_cpu_index(&survey->reading->query, i))
			continue;

		struct time_span span = survey_window(survey, i, kind);

		if (!span.from)
			return span;
		common = (struct time_span){MAX(common.from, span.from), MIN(common.until, span.until)};
	}
	return common.from <= common.until ? common : (struct time_span){0};
}

static const char *object_name(const struct gap *gap)
{
	return gap->mapping ? gap->mapping->map->name : "";
}

/* Errors first. */
static int compare_kinds(const struct gap *a, const struct gap *b)
{
	return a->cause != b->cause ? COMPARE(b->cause, a->cause) : strcmp(object_name(a), object_name(b));
}

static int compare_gaps(const void *a, const void *b)
{
	const struct found_gap *x = a, *y = b;
	int order = compare_kinds(&x->gap, &y->gap);

	return order ? order : x->time != y->time ? COMPARE(x->time, y->time) : COMPARE(x->cpu, y->cpu);
}

static void print_gap_group(const struct survey *survey, const struct found_gap *first, size_t count)
{
	char detail[LABEL_MAX];

	gap_describe(&first->gap, detail, sizeof(detail));
	printf("%s: %s: %s (", gap_is_error(first->gap.cause) ? "error" : "gap",
	       gap_cause_name(first->gap.cause), TEXT(detail));
	if (count > 1)
		printf("%zu times, first ", count);
	printf("on cpu%d", first->cpu);
	if (first->time)
		printf(" at %s", TEXT_DURATION(recording_time(survey->reading->recording, first->time)));
	if (first->gap.address)
		printf(", address %" PRIx64, first->gap.address);
	puts(")");
}

void survey_print_scope(const struct survey *survey)
{
	char text[HEADLINE_MAX];

	for (enum scope_line line = 0; line < SCOPE_LINES; line++)
		if (headline_scope(&survey->reading->recording->manifest, line, text))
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

int survey_print_findings(const struct survey *survey, size_t gap_lines)
{
	const struct recording *recording = survey->reading->recording;
	CLEANUP(freep) struct found_gap *gaps = calloc(survey->gap_count + 1, sizeof(*gaps));
	size_t count = survey->gap_count, done = 0;

	if (!gaps)
		return -ENOMEM;
	if (count)
		memcpy(gaps, survey->gaps, count * sizeof(*gaps));
	qsort(gaps, count, sizeof(*gaps), compare_gaps);

	for (size_t lines = 0; done < count && lines < gap_lines; lines++) {
		size_t first = done;

		while (done < count && compare_kinds(&gaps[first].gap, &gaps[done].gap) == 0)
			done++;
		print_gap_group(survey, &gaps[first], done - first);
	}
	if (done < count)
		printf("gap: %zu more, which `lookback check` lists\n", count - done);

	print_trimming(survey->reading);
	for (size_t i = 0; i < recording->damage_count; i++)
		printf("damage: %s\n", TEXT(recording->damage[i]));
	for (size_t i = 0; i < recording->manifest.warning_count; i++)
		printf("warning: %s\n", TEXT(recording->manifest.warnings[i]));
	return 0;
}

json_t *survey_add_findings(const struct survey *survey, json_t *object)
{
	const struct recording *recording = survey->reading->recording;
	const struct manifest *manifest = &recording->manifest;
	json_t *gaps = json_array();

	for (size_t i = 0; i < survey->gap_count; i++) {
		const struct found_gap *found = &survey->gaps[i];

		gaps = array_with(gaps, gap_json(survey->reading, found->cpu, found->time, &found->gap));
	}

	json_t *findings =
		json_pack("{s:I, s:o, s:o, s:o, s:o}", "errors", (json_int_t)survey->errors, "gaps", gaps,
			  "damage", texts_json(recording->damage, recording->damage_count), "warnings",
			  texts_json(manifest->warnings, manifest->warning_count), "trimmed",
			  trimming_json(survey->reading));

	if (json_object_update_new(object, findings) == 0)
		return object;
	json_decref(object);
	return NULL;
}
