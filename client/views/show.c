/* `lookback show`: the trigger, what can be trusted, and where each CPU was. */
#include <inttypes.h>
#include <time.h>

#include "client/output.h"
#include "client/views/hot-stacks.h"
#include "client/views/json.h"
#include "client/views/survey.h"
#include "common/text.h"

enum { GAP_LINES = 5, HOT_STACKS_SHOWN = 5 };

/* A CPU at the trigger. */
struct moment {
	struct task_name task;
	uint64_t since;                        /* when the task began to run; 0 if not known */
	const struct trace_position *position; /* NULL if the trace does not say */
	const struct perf_sample *sample;      /* the last one before; may be NULL */
	struct task_name sampled_task;
};

static void find_moment(const struct survey *survey, size_t index, struct moment *moment)
{
	const struct recording *recording = survey->view->recording;
	const struct recording_cpu *cpu = &recording->cpus[index];
	const struct trace_position *position = &survey->positions[index];
	uint64_t trigger = recording->manifest.trigger.time;
	const struct task_switch *change = &cpu->switches[recording_switch_at(cpu, trigger)];
	struct task_id task = position->state == POSITION_INSIDE ? position->task : change->task;
	size_t samples = cpu->sample_count;

	*moment = (struct moment){.since = task.tid == change->task.tid ? change->in_time : 0};
	task_name_at(recording, task, trigger, &moment->task);
	if (position->state != POSITION_UNKNOWN && position->task.tid == task.tid)
		moment->position = position;

	while (samples && cpu->samples[samples - 1].origin.time > trigger)
		samples--;
	if (samples) {
		moment->sample = &cpu->samples[samples - 1];
		view_wants_sample(survey->view, moment->sample, &moment->sampled_task);
	}
}

static const struct place *place_of(const struct view *view, const struct trace_position *position)
{
	return symbolize(view->symbolizer, position->task.pid, position->address, position->time);
}

static const char *or_unknown(const char *text)
{
	return text ? text : "?";
}

static const char *wall_time_text(char out[static 64], const char *separator, const char *zone, uint64_t time)
{
	time_t seconds = (time_t)(time / NSEC_PER_SEC);
	struct tm parts = {0};
	char date[16], clock[16];

	gmtime_r(&seconds, &parts);
	strftime(date, sizeof(date), "%Y-%m-%d", &parts);
	strftime(clock, sizeof(clock), "%H:%M:%S", &parts);
	snprintf(out, 64, "%s%s%s.%03u%s", date, separator, clock,
		 (unsigned)(time % NSEC_PER_SEC / NSEC_PER_MSEC), zone);
	return out;
}

static void print_header(const struct manifest *manifest)
{
	const char *detail = manifest->trigger.detail;
	char time[64];

	printf("%s %s  %s  %s\n", TEXT(or_unknown(manifest->host)),
	       wall_time_text(time, " ", " UTC", manifest->trigger.wall_time),
	       TEXT(or_unknown(detail && *detail ? detail : manifest->trigger.reason)),
	       TEXT(or_unknown(manifest->recorder.source)));
}

/* What was left out on purpose, which matters as much as a gap to whoever looks for something. */
static void print_scope(const struct manifest *manifest)
{
	if (manifest->trace_format == TRACE_NONE && manifest->recorder.why)
		printf("no hardware trace: %s\n", TEXT(manifest->recorder.why));
	if (manifest->recorder.kernel != manifest->recorder.user)
		printf("recorded only: %s code\n", manifest->recorder.kernel ? "kernel" : "user");
	if (manifest->recorder.scope)
		printf("recorded only: %s\n", TEXT(manifest->recorder.scope));
	if (manifest->recorder.filter && *manifest->recorder.filter)
		printf("traced only: %s\n", TEXT(manifest->recorder.filter));
}

/* How far a window reaches back from the trigger; 0 if not at all. */
static int64_t reach(const struct view *view, struct time_span window)
{
	return window.from && window.from < view->recording->manifest.trigger.time
		       ? -view_time(view, window.from)
		       : 0;
}

static void print_verdict(const struct survey *survey)
{
	const struct view *view = survey->view;
	int64_t traced = reach(view, survey_common_window(survey, STREAM_TRACE));
	int64_t sampled = reach(view, survey_common_window(survey, STREAM_SAMPLES));

	fputs(view->recording->damage_count ? "damaged: "
	      : survey->gap_count           ? "incomplete: "
					    : "complete: ",
	      stdout);
	if (survey->gap_count)
		printf("%zu gap%s", survey->gap_count, plural(survey->gap_count));
	else
		fputs(view->recording->damage_count ? "what is intact follows" : "no gaps", stdout);
	if (survey->errors)
		printf(" (%" PRIu64 " error%s)", survey->errors, plural(survey->errors));

	if (traced)
		printf("; %severy CPU covered for the last %s", survey->gap_count ? "otherwise " : "",
		       TEXT_DURATION(traced));
	else if (view_has_trace(view))
		fputs("; not every CPU's trace covers the trigger", stdout);
	if (sampled)
		printf("%s sampled for the last %s", traced ? "," : "; every CPU", TEXT_DURATION(sampled));
	putchar('\n');
}

static void print_position(const struct view *view, const struct trace_position *position)
{
	const struct place *place = place_of(view, position);

	fputs(position->state == POSITION_LEFT ? "  left the trace in " : "  ", stdout);
	if (place->mapping)
		printf("%s+0x%" PRIx64, place->label->text, place->offset);
	else
		printf("%" PRIx64, position->address);
	if (position->state == POSITION_LEFT)
		printf(" at %s", TEXT_DURATION(view_time(view, position->time)));
}

static void print_moment(const struct view *view, const struct moment *moment)
{
	char stack[STACK_TEXT_MAX];

	if (moment->task.task.tid == 0) {
		fputs("idle", stdout);
		if (moment->since)
			printf(" since %s", TEXT_DURATION(view_time(view, moment->since)));
		return;
	}

	fputs(moment->task.task.tid > 0 ? moment->task.text : "no recorded task", stdout);
	if (moment->position) {
		print_position(view, moment->position);
	} else if (moment->sample && moment->sampled_task.task.tid != 0) {
		printf("  (sampled at %s", TEXT_DURATION(view_time(view, moment->sample->origin.time)));
		if (moment->sampled_task.task.tid != moment->task.task.tid)
			printf(", in %s", moment->sampled_task.text);
		printf(") %s", stack_text(view, moment->sample, stack));
	}
}

static void print_cpus(const struct survey *survey)
{
	const struct view *view = survey->view;
	const struct manifest *manifest = &view->recording->manifest;
	enum stream_kind kind = view_has_trace(view) ? STREAM_TRACE : STREAM_SAMPLES;
	struct moment moment;

	for (size_t i = 0; i < manifest->cpu_count; i++) {
		if (!view->cpus[i])
			continue;

		int width = snprintf(NULL, 0, "%d", manifest->cpus[manifest->cpu_count - 1].cpu);
		int64_t covered = reach(view, survey_window(survey, i, kind));

		printf("cpu%-*d  %8s  ", width, manifest->cpus[i].cpu,
		       covered ? TEXT_DURATION(covered) : "-");
		find_moment(survey, i, &moment);
		print_moment(view, &moment);
		puts(manifest->cpus[i].unfrozen ? "  (did not stop)" : "");
	}
}

static int print_text(const struct survey *survey, const struct hot_stacks *hot)
{
	const struct manifest *manifest = &survey->view->recording->manifest;

	print_header(manifest);
	print_verdict(survey);
	print_scope(manifest);

	int r = survey_print_findings(survey, GAP_LINES);

	print_cpus(survey);
	if (hot->count)
		printf("\nhottest stacks, of %" PRIu64 " busy sample%s:\n", hot->busy, plural(hot->busy));
	for (size_t i = 0; i < MIN(hot->count, (size_t)HOT_STACKS_SHOWN); i++)
		printf("%5.1f%%  %s\n", 100.0 * (double)hot->stacks[i]->count / (double)hot->busy,
		       hot->stacks[i]->text);
	return r;
}

static json_t *position_json(const struct view *view, const struct trace_position *position)
{
	if (!position)
		return json_null();
	return json_pack("{s:o, s:b, s:o}", "time", time_json(view, position->time), "left",
			 position->state == POSITION_LEFT, "place",
			 place_json(position->address, place_of(view, position)));
}

static json_t *last_sample_json(const struct view *view, const struct moment *moment)
{
	if (!moment->sample)
		return json_null();
	return json_pack("{s:o, s:o, s:o}", "time", time_json(view, moment->sample->origin.time), "task",
			 task_json(&moment->sampled_task), "stack", stack_json(view, moment->sample));
}

static json_t *cpus_json(const struct survey *survey)
{
	const struct view *view = survey->view;
	const struct manifest *manifest = &view->recording->manifest;
	json_t *cpus = json_array();
	struct moment moment;

	for (size_t i = 0; i < manifest->cpu_count; i++) {
		if (!view->cpus[i])
			continue;
		find_moment(survey, i, &moment);
		// clang-format off
		cpus = array_with(cpus, json_pack("{s:i, s:b, s:o, s:o, s:o, s:o, s:o, s:o}",
			"cpu", manifest->cpus[i].cpu,
			"unfrozen", manifest->cpus[i].unfrozen,
			"trace_window", span_json(view, survey_window(survey, i, STREAM_TRACE)),
			"sample_window", span_json(view, survey_window(survey, i, STREAM_SAMPLES)),
			"task", task_json(&moment.task),
			"since", time_json(view, moment.since),
			"traced", position_json(view, moment.position),
			"sampled", last_sample_json(view, &moment)));
		// clang-format on
	}
	return cpus;
}

static json_t *hot_stacks_json(const struct view *view, const struct hot_stacks *hot)
{
	json_t *stacks = json_array();
	struct task_name name;

	for (size_t i = 0; i < MIN(hot->count, (size_t)HOT_STACKS_SHOWN); i++) {
		const struct hot_stack *stack = hot->stacks[i];

		view_wants_sample(view, stack->sample, &name);
		stacks = array_with(stacks, json_pack("{s:I, s:o, s:o}", "samples", (json_int_t)stack->count,
						      "comm", text_json(name.comm), "stack",
						      stack_json(view, stack->sample)));
	}
	return stacks;
}

static int print_json(const struct survey *survey, const struct hot_stacks *hot)
{
	const struct view *view = survey->view;
	const struct manifest *manifest = &view->recording->manifest;
	char time[64];

	// clang-format off
	json_t *result = json_pack("{s:o, s:o, s:{s:s, s:o, s:o, s:o}, s:o, s:o, s:o, s:o, s:I, s:o}",
		"file", text_json(view->path),
		"host", text_json(manifest->host),
		"trigger",
			"time", wall_time_text(time, "T", "Z", manifest->trigger.wall_time),
			"kind", text_json(manifest->trigger.kind),
			"reason", text_json(manifest->trigger.reason),
			"detail", text_json(manifest->trigger.detail),
		"source", text_json(manifest->recorder.source),
		"trace_window", span_json(view, survey_common_window(survey, STREAM_TRACE)),
		"sample_window", span_json(view, survey_common_window(survey, STREAM_SAMPLES)),
		"cpus", cpus_json(survey),
		"busy_samples", (json_int_t)hot->busy,
		"hot_stacks", hot_stacks_json(view, hot));
	// clang-format on

	return output_json(survey_add_findings(survey, result), false);
}

static int show(struct view *view)
{
	CLEANUP(survey_done) struct survey survey = {0};
	CLEANUP(hot_stacks_done) struct hot_stacks hot = {0};
	int r = survey_take(view, true, &survey);

	if (r >= 0)
		r = hot_stacks_count(view, &hot);
	if (r < 0)
		return r;
	return view->cli->json ? print_json(&survey, &hot) : print_text(&survey, &hot);
}

int command_show(const struct cli *cli)
{
	return view_run(cli, show);
}
