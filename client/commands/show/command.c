/* `lookback show`: the trigger, what can be trusted, and where each CPU was. */
#include <inttypes.h>

#include "client/commands/findings.h"
#include "client/commands/json.h"
#include "client/commands/show/sections.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"
#include "lib/analysis/headline.h"
#include "lib/analysis/samples/busy.h"
#include "lib/model/private-data.h"

enum { GAP_LINES = 5, HOT_STACKS_SHOWN = 5 };

static const char *or_unknown(const char *text)
{
	return text ? text : "?";
}

static void print_header(const struct reading *reading, const struct summary *summary)
{
	const struct recording *recording = reading->recording;
	char text[HEADLINE_MAX];

	puts(headline_trigger(&recording->manifest, text));
	if (recording->manifest.crash.message)
		printf("%s%s%s\n", STYLED(STYLE_BAD, TEXT(recording->manifest.crash.message)));

	int verdict = (int)strcspn(headline_trust(summary, text), ":");

	printf("%s%.*s%s%s\n",
	       terminal_style(recording->damage_count         ? STYLE_BAD
			      : !summary_is_complete(summary) ? STYLE_WARNING
							      : STYLE_GOOD),
	       verdict, text, terminal_style(STYLE_PLAIN), text + verdict);
}

/* Without the outer frames that do not fit. */
static const char *stack_text_within(const struct reading *reading, const struct perf_sample *sample,
				     size_t columns, char out[static STACK_TEXT_MAX])
{
	struct frame frames[FRAMES_MAX];
	size_t count = hot_stack_frames(reading->reader, sample, frames);
	size_t shown = 0, used = strlen("...");

	for (; shown < hot_stack_depth(frames, count); shown++) {
		used += terminal_columns(frames[shown].place.label->text) + strlen(" > ");
		if (shown && used > columns)
			break;
	}
	return hot_stack_text(frames, count, shown, out);
}

static void print_hot_stacks(const struct reading *reading, const struct hot_stacks *hot)
{
	uint64_t busy = hot->profile.root.samples;
	char text[STACK_TEXT_MAX];
	struct task_name name;

	if (hot->count)
		printf("\n%shottest stacks%s, of %" PRIu64 " busy sample%s, %s:\n",
		       terminal_style(STYLE_BOLD), terminal_style(STYLE_PLAIN), busy, plural(busy),
		       SHARES_SPAN(&reading->query));
	else if (query_chooses_tasks(&reading->query) || query_chooses_time(&reading->query))
		puts("\nno busy samples that the filters let through");
	for (size_t i = 0; i < MIN(hot->count, (size_t)HOT_STACKS_SHOWN); i++) {
		const struct hot_stack *stack = &hot->stacks[i];

		task_name_of_sample(reading->recording, stack->sample, &name);

		const char *comm = TEXT(or_unknown(name.comm)), *tag = TASK_TAG(&name);
		size_t room =
			terminal_room(strlen("100.0%    ") + terminal_columns(comm) + terminal_columns(tag));

		terminal_line("%5.1f%%  %s%s  %s",
			      100.0 * (double)stack->weight / (double)hot->profile.root.total, comm, tag,
			      stack_text_within(reading, stack->sample, room, text));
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

static int print_text(const struct reading *reading, const struct overview *overview)
{
	const struct summary *summary = &overview->summary;

	print_header(reading, summary);
	findings_print_scope(reading);

	int r = findings_print(reading, summary, KNOWLEDGE_ALL, GAP_LINES);

	if (r >= 0)
		r = crash_site_print(reading, &overview->site);
	if (r >= 0)
		r = trigger_state_print(reading, summary, &overview->state);
	crash_path_print(reading, &overview->crash, !overview->site.frame_count);
	cause_print(reading, overview->site.frame_count);
	/* A crash is to fit a screen. */
	if (!overview->site.frame_count || query_chooses_tasks(&reading->query) ||
	    query_chooses_time(&reading->query))
		print_hot_stacks(reading, &overview->hot);
	print_private_data(reading);
	return r;
}

static json_t *hot_stacks_json(const struct reading *reading, const struct hot_stacks *hot)
{
	json_t *stacks = json_array();
	struct task_name name;

	for (size_t i = 0; i < MIN(hot->count, (size_t)HOT_STACKS_SHOWN); i++) {
		const struct hot_stack *stack = &hot->stacks[i];

		task_name_of_sample(reading->recording, stack->sample, &name);
		stacks = array_with(
			stacks, json_pack("{s:I, s:f, s:o, s:o, s:o}", "samples", (json_int_t)stack->count,
					  "share", (double)stack->weight / (double)hot->profile.root.total,
					  "comm", text_json(name.comm), "task", task_details_json(&name),
					  "stack", stack_json(reading, stack->sample)));
	}
	return stacks;
}

static int print_json(const struct reading *reading, const struct overview *overview)
{
	const struct summary *summary = &overview->summary;
	const struct manifest *manifest = &reading->recording->manifest;
	const struct private_data private_data = private_data_find(reading->recording);
	char time[64];

	// clang-format off
	json_t *result = json_pack("{s:o, s:o, s:{s:s, s:o, s:o, s:o}, s:o, s:o, s:b, s:o, s:o, s:o, s:o, s:I, s:o, s:o}",
		"file", text_json(reading->reader->path),
		"host", text_json(manifest->host),
		"trigger",
			"time", wall_time_text(time, "T", "Z", manifest->trigger.wall_time),
			"kind", text_json(manifest->trigger.kind),
			"reason", text_json(manifest->trigger.reason),
			"detail", text_json(manifest->trigger.detail),
		"crash", crash_path_json(reading, &overview->crash),
		"source", text_json(manifest->recorder.source),
		"has_stack_bytes", private_data.holds[PRIVATE_STACK_BYTES],
		"private_data", private_data_json(&private_data),
		"trace_window", span_json(reading, summary->coverage.of[KNOWLEDGE_TRACE].common),
		"sample_window", span_json(reading, summary->coverage.of[KNOWLEDGE_SAMPLES].common),
		"cpus", trigger_state_json(reading, summary, &overview->state),
		"busy_samples", (json_int_t)overview->hot.profile.root.samples,
		"busy_span", span_json(reading, coverage_of_shares(&reading->query)),
		"hot_stacks", hot_stacks_json(reading, &overview->hot));
	// clang-format on

	json_object_set_new(json_object_get(result, "trigger"), "fault",
			    crash_fault_json(reading, &overview->crash));
	json_object_set_new(json_object_get(result, "trigger"), "site",
			    crash_site_json(reading, &overview->site));
	cause_add_json(reading, json_object_get(result, "trigger"));
	return output_json(findings_add_json(reading, summary, result), false);
}

static int show(struct reading *reading)
{
	CLEANUP(overview_done) struct overview overview = {0};
	int r = overview_take(reading->reader, &reading->query, &overview, &reading->error);

	if (r < 0)
		return r;
	debug_info_forget_misses(reading->reader->debug);
	reading->needs_lines = overview.site.frame_count;
	return reading->cli->json ? print_json(reading, &overview) : print_text(reading, &overview);
}

int command_show(const struct cli *cli)
{
	return reading_run(cli, show);
}
