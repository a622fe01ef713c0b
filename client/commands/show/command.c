/* `lookback show`: the trigger, what can be trusted, and where each CPU was. */
#include <inttypes.h>

#include "client/commands/json.h"
#include "client/commands/show/cause.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"
#include "lib/analysis/crash-path.h"
#include "lib/analysis/headline.h"
#include "lib/analysis/samples/hot-stacks.h"
#include "lib/analysis/trigger-state.h"
#include "lib/input/samples.h"
#include "lib/model/private-data.h"

enum { GAP_LINES = 5, HOT_STACKS_SHOWN = 5 };

static const char *or_unknown(const char *text)
{
	return text ? text : "?";
}

static void print_header(const struct survey *survey)
{
	const struct recording *recording = survey->reading->recording;
	char text[HEADLINE_MAX];

	puts(headline_trigger(&recording->manifest, text));
	if (recording->manifest.crash.message)
		printf("%s%s%s\n", STYLED(STYLE_BAD, TEXT(recording->manifest.crash.message)));

	int verdict = (int)strcspn(headline_trust(survey, text), ":");

	printf("%s%.*s%s%s\n",
	       terminal_style(recording->damage_count ? STYLE_BAD
			      : survey->gap_count     ? STYLE_WARNING
						      : STYLE_GOOD),
	       verdict, text, terminal_style(STYLE_PLAIN), text + verdict);
}

static void print_hot_stacks(const struct reading *reading, const struct hot_stacks *hot)
{
	char stack[STACK_TEXT_MAX];
	struct task_name name;

	if (hot->count)
		printf("\n%shottest stacks%s, of %" PRIu64 " busy sample%s%s:\n", terminal_style(STYLE_BOLD),
		       terminal_style(STYLE_PLAIN), hot->busy, plural(hot->busy), SHARES_SINCE(reading));
	for (size_t i = 0; i < MIN(hot->count, (size_t)HOT_STACKS_SHOWN); i++) {
		query_has_sample(&reading->query, &hot->stacks[i]->sample, &name);

		const char *comm = TEXT(or_unknown(name.comm));
		size_t room = terminal_room(strlen("100.0%    ") + terminal_columns(comm));

		terminal_line("%5.1f%%  %s  %s", 100.0 * (double)hot->stacks[i]->weight / (double)hot->weight,
			      comm, stack_text_within(reading, &hot->stacks[i]->sample, room, stack));
	}
}

static void print_private_data(const struct reading *reading)
{
	const struct private_data found = private_data_find(reading->recording);
	const char *separator = "\nprivate data: ";
	bool has_memory = false;

	for (enum private_kind kind = 0; kind < PRIVATE_KINDS; kind++) {
		if (!found.holds[kind])
			continue;
		if (!has_memory && kind >= PRIVATE_GENERATED_PAGES)
			separator = "; until `lookback trim`, also ";
		has_memory |= kind >= PRIVATE_GENERATED_PAGES;
		printf("%s%s", separator, private_kind_text(kind));
		separator = ", ";
	}
	puts(has_memory ? ", which may hold secrets" : "");
}

static json_t *private_data_json(const struct private_data *found)
{
	json_t *names = json_array();

	for (enum private_kind kind = 0; kind < PRIVATE_KINDS; kind++)
		if (found->holds[kind])
			names = array_with(names, json_string(private_kind_name(kind)));
	return names;
}

static int print_text(const struct survey *survey, const struct moments *moments,
		      const struct crash_path *crash, const struct hot_stacks *hot)
{
	print_header(survey);
	survey_print_scope(survey);

	int r = survey_print_findings(survey, GAP_LINES);

	if (r >= 0)
		r = moments_print(survey, moments);
	crash_path_print(crash);
	cause_print(survey->reading);
	print_hot_stacks(survey->reading, hot);
	print_private_data(survey->reading);
	return r;
}

static json_t *hot_stacks_json(const struct reading *reading, const struct hot_stacks *hot)
{
	json_t *stacks = json_array();
	struct task_name name;

	for (size_t i = 0; i < MIN(hot->count, (size_t)HOT_STACKS_SHOWN); i++) {
		const struct hot_stack *stack = hot->stacks[i];

		query_has_sample(&reading->query, &stack->sample, &name);
		stacks = array_with(stacks,
				    json_pack("{s:I, s:f, s:o, s:o}", "samples", (json_int_t)stack->count,
					      "share", (double)stack->weight / (double)hot->weight, "comm",
					      text_json(name.comm), "stack",
					      stack_json(reading, &stack->sample)));
	}
	return stacks;
}

static int print_json(const struct survey *survey, const struct moments *moments,
		      const struct crash_path *crash, const struct hot_stacks *hot)
{
	const struct reading *reading = survey->reading;
	const struct manifest *manifest = &reading->recording->manifest;
	const struct private_data private_data = private_data_find(reading->recording);
	char time[64];

	// clang-format off
	json_t *result = json_pack("{s:o, s:o, s:{s:s, s:o, s:o, s:o}, s:o, s:o, s:b, s:o, s:o, s:o, s:o, s:I, s:o}",
		"file", text_json(reading->reader->path),
		"host", text_json(manifest->host),
		"trigger",
			"time", wall_time_text(time, "T", "Z", manifest->trigger.wall_time),
			"kind", text_json(manifest->trigger.kind),
			"reason", text_json(manifest->trigger.reason),
			"detail", text_json(manifest->trigger.detail),
		"crash", crash_path_json(crash),
		"source", text_json(manifest->recorder.source),
		"has_stack_bytes", private_data.holds[PRIVATE_STACK_BYTES],
		"private_data", private_data_json(&private_data),
		"trace_window", span_json(reading, survey_common_window(survey, STREAM_TRACE)),
		"sample_window", span_json(reading, survey_common_window(survey, STREAM_SAMPLES)),
		"cpus", moments_json(survey, moments),
		"busy_samples", (json_int_t)hot->busy,
		"hot_stacks", hot_stacks_json(reading, hot));
	// clang-format on

	cause_add_json(reading, json_object_get(result, "trigger"));
	return output_json(survey_add_findings(survey, result), false);
}

struct sifting {
	const struct reading *reading;
	struct hot_stacks *hot;
};

static int look_at_samples(void *context, size_t cpu_index, uint64_t *since)
{
	const struct sifting *sifting = context;
	const struct reading *reading = sifting->reading;

	*since = MIN(*since, moment_sampled_since(reading, cpu_index));
	return query_has_cpu_index(&reading->query, cpu_index)
		       ? hot_stacks_count(reading, &reading->recording->cpus[cpu_index], sifting->hot)
		       : 0;
}

static int show(struct reading *reading)
{
	CLEANUP(survey_done) struct survey survey = {0};
	CLEANUP(moments_done) struct moments moments = {0};
	CLEANUP(hot_stacks_done) struct hot_stacks hot = {0};
	struct crash_path crash;
	int r = samples_sift(reading->recording, look_at_samples, &(struct sifting){reading, &hot});

	if (r >= 0)
		r = moments_find(reading, &survey, &moments);
	if (r >= 0)
		r = crash_path_find(reading, &moments, &crash);
	if (r < 0)
		return r;
	hot_stacks_sort(&hot);
	return reading->cli->json ? print_json(&survey, &moments, &crash, &hot)
				  : print_text(&survey, &moments, &crash, &hot);
}

int command_show(const struct cli *cli)
{
	return reading_run_without_stacks(cli, show);
}
