/* What an automatic trigger saw: the task and its stack, or the kernel's report. */
#include <inttypes.h>

#include "client/commands/json.h"
#include "client/commands/show/sections.h"
#include "client/commands/source-view.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"
#include "lib/analysis/samples/busy.h"

enum { FRAMES_SHOWN = 40, LOG_LINES_SHOWN = 60 };

static void print_stack(const struct reading *reading, const struct perf_sample *sample)
{
	struct symbolizer *symbolizer = reading->reader->symbolizer;
	struct frame frames[FRAMES_MAX];
	size_t count = sample->chain_count ? symbolize_sample(symbolizer, sample, frames) : 0;

	if (count > FRAMES_SHOWN)
		terminal_line("  (%zu outer calls)", count - FRAMES_SHOWN);
	for (size_t i = MIN(count, (size_t)FRAMES_SHOWN); i-- > 0;) {
		const struct place *place = &frames[i].place;
		char name[2 * LABEL_MAX + 32];

		if (frames[i].is_mark)
			snprintf(name, sizeof(name), "%s", place->label->text);
		else if (!place->mapping)
			snprintf(name, sizeof(name), "0x%" PRIx64 " (no known code)", frames[i].address);
		else if (place->mapping->map->kind == MAP_KIND_KERNEL || *place->label->text == '[')
			snprintf(name, sizeof(name), "%s+0x%" PRIx64, place->label->text, place->offset);
		else
			snprintf(name, sizeof(name), "%s+0x%" PRIx64 " [%s]", place->label->text,
				 place->offset, TEXT(basename(place->mapping->map->name)));
		source_print_frame(reading, "  ", name, symbolize_frame(symbolizer, sample, &frames[i]));
	}
}

static void print_task(const struct reading *reading)
{
	const struct manifest *manifest = &reading->recording->manifest;
	struct perf_sample sample = manifest_cause_sample(manifest);
	uint64_t since = manifest->cause.since;
	struct task_name name;

	task_name_of_sample(reading->recording, &sample, &name);
	terminal_line("\n%s%s fired%s in %s%s on cpu%d%s%s%s", terminal_style(STYLE_BOLD),
		      TEXT(manifest->trigger.name ?: manifest->trigger.kind ?: "?"), terminal_style(STYLE_PLAIN), name.text,
		      TASK_TAG(&name), manifest->cause.cpu, since ? ", for a call that began at " : "",
		      since ? TEXT_DURATION(recording_time(reading->recording, since)) : "",
		      sample.chain_count ? ":" : "");
	print_stack(reading, &sample);
}

static void print_log(const char *log)
{
	terminal_line("\n%sthe kernel's log%s from there:", terminal_style(STYLE_BOLD),
		      terminal_style(STYLE_PLAIN));
	for (int shown = 0; *log && shown < LOG_LINES_SHOWN; shown++) {
		size_t length = strcspn(log, "\n");
		char line[1024];

		snprintf(line, sizeof(line), "%.*s", (int)MIN(length, sizeof(line)), log);
		terminal_line("  %s", TEXT(line));
		log += length + (log[length] != '\0');
	}
	if (*log)
		terminal_line("  (--json has the rest)");
}

void cause_print(const struct reading *reading, bool has_site)
{
	const struct manifest *manifest = &reading->recording->manifest;

	victim_print(manifest);
	if (manifest->cause.has_task && !has_site)
		print_task(reading);
	if (manifest->trigger.log && !has_site)
		print_log(manifest->trigger.log);
}

static json_t *cause_json(const struct reading *reading)
{
	const struct manifest *manifest = &reading->recording->manifest;
	struct perf_sample sample = manifest_cause_sample(manifest);
	struct task_name name;

	if (!manifest->cause.has_task)
		return json_null();
	task_name_of_sample(reading->recording, &sample, &name);
	return json_pack("{s:o, s:i, s:o, s:o}", "task", task_details_json(&name), "cpu", manifest->cause.cpu,
			 "since", time_json(reading, manifest->cause.since), "stack",
			 sample.chain_count ? stack_json(reading, &sample) : json_array());
}

void cause_add_json(const struct reading *reading, json_t *trigger)
{
	const struct manifest *manifest = &reading->recording->manifest;

	json_object_set_new(trigger, "name", text_json(manifest->trigger.name));
	json_object_set_new(trigger, "log", text_json(manifest->trigger.log));
	json_object_set_new(trigger, "cause", cause_json(reading));
	json_object_set_new(trigger, "victim", victim_json(manifest));
	json_object_set_new(trigger, "sender", sender_json(manifest));
}
