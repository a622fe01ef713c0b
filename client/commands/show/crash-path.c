/* How the CPU that crashed got there, as text and as JSON. */
#include <inttypes.h>

#include "client/commands/json.h"
#include "client/commands/show/sections.h"
#include "client/commands/source-view.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"
#include "lib/analysis/samples/busy.h"

enum { FRAMES_SHOWN = 40, PLACE_TEXT_MAX = 160 };

static const struct place *place_at(const struct reading *reading, const struct crash_path *path,
				    uint64_t address, uint64_t time)
{
	return symbolize(reading->reader->symbolizer, path->sighting->task.task.pid, address, time);
}

static const char *place_text(char out[static PLACE_TEXT_MAX], const struct reading *reading,
			      const struct crash_path *path, uint64_t address, uint64_t time)
{
	const struct place *place = place_at(reading, path, address, time);

	if (place->mapping)
		snprintf(out, PLACE_TEXT_MAX, "%.*s+0x%" PRIx64, PLACE_TEXT_MAX - 20, place->label->text,
			 place->offset);
	else
		snprintf(out, PLACE_TEXT_MAX, "0x%" PRIx64 " (no known code)", address);
	return out;
}
#define PLACE_TEXT(reading, path, address, time)                                                             \
	place_text((char[PLACE_TEXT_MAX]){0}, reading, path, address, time)

static void print_frame(const struct reading *reading, const char *time, const char *name,
			const struct mapping *mapping, const char *event, struct source_place place)
{
	/* A name in brackets is the object's already. */
	const char *object = mapping && mapping->map->kind != MAP_KIND_KERNEL && *name != '['
				     ? basename(mapping->map->name)
				     : "";
	char lead[48], text[3 * LABEL_MAX + 16];

	snprintf(lead, sizeof(lead), "  %10s  ", time);
	snprintf(text, sizeof(text), "%s%s%s%s%s%s%s", name, *object ? " [" : "", TEXT(object),
		 *object ? "]" : "", event ? "  (" : "", event ? event : "", event ? ")" : "");
	source_print_frame(reading, lead, text, place);
}

static void print_calls(const struct reading *reading, const struct crash_path *path)
{
	const struct sighting *sighting = path->sighting;
	size_t first = saturating_sub(sighting->stack.depth, FRAMES_SHOWN);

	if (first)
		terminal_line("  %10s  (%zu outer calls)", "", first);
	else if (sighting->stack.callers_unknown)
		terminal_line("  %10s  (callers unknown)", "");
	for (const struct call *call = sighting->stack.calls + first;
	     call < sighting->stack.calls + sighting->stack.depth; call++)
		print_frame(reading,
			    call->flags & CALL_SAMPLED ? "sampled"
			    : call->flags & CALL_ENTERED_BEFORE
				    ? "earlier"
				    : TEXT_DURATION(recording_time(reading->recording, call->start)),
			    call->function->label, call->function->mapping,
			    call->kind == CALL_FUNCTION ? NULL : call->event,
			    sighting_source(reading->reader, sighting, call));
}

static void print_branches(const struct reading *reading, const struct crash_path *path)
{
	terminal_line("\n%sits last branches%s before the %s at %s:", terminal_style(STYLE_BOLD),
		      terminal_style(STYLE_PLAIN), path->fault->event,
		      PLACE_TEXT(reading, path, path->arrival.from, path->arrival.time));
	for (const struct flow_event *event = path->branches; event < path->branches + path->branch_count;
	     event++)
		terminal_line("  %10s  %s => %s", branch_kind_name(event->branch),
			      PLACE_TEXT(reading, path, event->from, event->time),
			      PLACE_TEXT(reading, path, event->to, event->time));
}

static void print_sample(const struct reading *reading, const struct crash_path *path, int cpu)
{
	const struct sighting *sighting = path->sighting;
	struct frame frames[FRAMES_MAX];
	size_t count = symbolize_sample(reading->reader->symbolizer, sighting->sample, frames);

	terminal_line("\n%sthe last sample of cpu%d%s, at %s in %s%s (no trace shows what followed):",
		      terminal_style(STYLE_BOLD), cpu, terminal_style(STYLE_PLAIN),
		      TEXT_DURATION(recording_time(reading->recording, sighting->sample->origin.time)),
		      sighting->sampled_task.text, TASK_TAG(&sighting->sampled_task));
	for (size_t i = MIN(count, (size_t)FRAMES_SHOWN); i-- > 0;)
		print_frame(reading, "", frames[i].place.label->text, frames[i].place.mapping, NULL,
			    symbolize_frame(reading->reader->symbolizer, sighting->sample, &frames[i]));
}

void crash_path_print(const struct reading *reading, const struct crash_path *path, bool with_calls)
{
	int cpu = path->cpu;

	if (!path->sighting)
		return;
	if (!path->sighting->stack.depth) {
		if (path->sighting->sample && with_calls)
			print_sample(reading, path, cpu);
		return;
	}
	if (with_calls) {
		terminal_line("\n%show cpu%d got there%s, in %s%s:", terminal_style(STYLE_BOLD), cpu,
			      terminal_style(STYLE_PLAIN), path->sighting->task.text,
			      TASK_TAG(&path->sighting->task));
		print_calls(reading, path);
	}
	if (path->arrival.to)
		print_branches(reading, path);
}

static json_t *end_json(const struct reading *reading, const struct crash_path *path, uint64_t address,
			uint64_t time)
{
	return place_json(address, place_at(reading, path, address, time));
}

json_t *crash_fault_json(const struct reading *reading, const struct crash_path *path)
{
	if (!path->arrival.to)
		return json_null();

	json_t *branches = json_array();

	for (const struct flow_event *event = path->branches; event < path->branches + path->branch_count;
	     event++) {
		json_t *from = end_json(reading, path, event->from, event->time);

		branches = array_with(branches, json_pack("{s:s, s:o, s:o}", "kind",
							  branch_kind_name(event->branch), "from", from, "to",
							  end_json(reading, path, event->to, event->time)));
	}
	return json_pack("{s:s, s:o, s:o}", "event", path->fault->event, "place",
			 end_json(reading, path, path->arrival.from, path->arrival.time), "branches",
			 branches);
}

json_t *crash_path_json(const struct reading *reading, const struct crash_path *path)
{
	const struct manifest *manifest = &reading->recording->manifest;

	if (!manifest_is_of_crash(manifest))
		return json_null();
	return json_pack("{s:o, s:o, s:o}", "message", text_json(manifest->crash.message), "cpu",
			 manifest->crash.cpu_known ? json_integer(manifest->crash.cpu) : json_null(), "fault",
			 crash_fault_json(reading, path));
}
