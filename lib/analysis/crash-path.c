#include "lib/analysis/crash-path.h"

#include <inttypes.h>

#include "client/commands/json.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"
#include "lib/analysis/samples/hot-stacks.h"

enum { FRAMES_SHOWN = 40, PLACE_TEXT_MAX = 160 };

/* The crash is dated by its line in the log, so the stack goes on into printk(). */
static size_t depth_of_crash(const struct sighting *sighting)
{
	size_t printing = sighting->stack.depth;

	for (size_t depth = sighting->stack.depth; depth > 0; depth--) {
		const struct call *call = &sighting->stack.calls[depth - 1];

		if (!call->function->in_kernel)
			break;
		if (call->kind == CALL_FAULT || streq(call->function->label, "panic"))
			return depth;
		if (streq(call->function->label, "_printk"))
			printing = depth - 1;
	}
	return printing;
}

struct search {
	struct crash_path *path;
	size_t cpu_index, count;
	struct flow_event recent[CRASH_BRANCHES];
};

static bool enters_fault(const struct crash_path *path, const struct flow_event *event)
{
	return event->branch == BRANCH_INTERRUPT && event->time == path->fault->start &&
	       symbolize(path->reading->reader->symbolizer, KERNEL_PID, event->to, event->time)->symbol ==
		       path->fault->function->symbol;
}

static int visit(void *context, size_t cpu_index, const struct flow_batch *batch)
{
	struct search *search = context;
	struct crash_path *path = search->path;

	for (const struct flow_event *event = batch->events;
	     cpu_index == search->cpu_index && event < batch->events + batch->count; event++) {
		if (event->kind != FLOW_RANGE) {
			search->count = 0;
			continue;
		}
		if (enters_fault(path, event)) {
			path->arrival = *event;
			path->branch_count = MIN(search->count, (size_t)CRASH_BRANCHES);
			for (size_t i = 0; i < path->branch_count; i++)
				path->branches[i] = search->recent[(search->count - path->branch_count + i) %
								   CRASH_BRANCHES];
		}
		/* One that goes to 0 and leaves the flow running went through a null pointer. */
		if (event->branch != BRANCH_NONE)
			search->recent[search->count++ % CRASH_BRANCHES] = *event;
	}
	return 0;
}

int crash_path_find(struct reading *reading, struct moments *moments, struct crash_path *path)
{
	const struct manifest *manifest = &reading->recording->manifest;
	struct search search = {.path = path,
				.cpu_index = recording_cpu_index(reading->recording, manifest->crash.cpu)};

	*path = (struct crash_path){.reading = reading};
	if (!manifest->crash.cpu_known || search.cpu_index == manifest->cpu_count ||
	    !query_has_cpu_index(&reading->query, search.cpu_index))
		return 0;

	struct sighting *sighting = &moments->cpus[search.cpu_index].now;

	sighting->stack.depth = depth_of_crash(sighting);
	path->sighting = sighting;
	if (!sighting->stack.depth || sighting->stack.calls[sighting->stack.depth - 1].kind != CALL_FAULT)
		return 0;
	path->fault = &sighting->stack.calls[sighting->stack.depth - 1];
	return reader_decode(reading->reader, &reading->query,
			     &(struct flow_visitor){.context = &search, .visit = visit}, &reading->error);
}

static const struct place *place_at(const struct crash_path *path, uint64_t address, uint64_t time)
{
	return symbolize(path->reading->reader->symbolizer, path->sighting->task.task.pid, address, time);
}

static const char *place_text(char out[static PLACE_TEXT_MAX], const struct crash_path *path,
			      uint64_t address, uint64_t time)
{
	const struct place *place = place_at(path, address, time);

	if (place->mapping)
		snprintf(out, PLACE_TEXT_MAX, "%.*s+0x%" PRIx64, PLACE_TEXT_MAX - 20, place->label->text,
			 place->offset);
	else
		snprintf(out, PLACE_TEXT_MAX, "0x%" PRIx64 " (no known code)", address);
	return out;
}
#define PLACE_TEXT(path, address, time) place_text((char[PLACE_TEXT_MAX]){0}, path, address, time)

static void print_frame(const char *time, const char *name, const struct mapping *mapping, const char *event)
{
	/* A name in brackets is the object's already. */
	const char *object = mapping && mapping->map->kind != MAP_KIND_KERNEL && *name != '['
				     ? basename(mapping->map->name)
				     : "";

	terminal_line("  %10s  %s%s%s%s%s%s%s", time, name, *object ? " [" : "", TEXT(object),
		      *object ? "]" : "", event ? "  (" : "", event ? event : "", event ? ")" : "");
}

static void print_calls(const struct crash_path *path)
{
	const struct sighting *sighting = path->sighting;
	size_t first = saturating_sub(sighting->stack.depth, FRAMES_SHOWN);

	if (first)
		terminal_line("  %10s  (%zu outer calls)", "", first);
	else if (sighting->stack.callers_unknown)
		terminal_line("  %10s  (callers unknown)", "");
	for (const struct call *call = sighting->stack.calls + first;
	     call < sighting->stack.calls + sighting->stack.depth; call++)
		print_frame(call->flags & CALL_SAMPLED ? "sampled"
			    : call->flags & CALL_ENTERED_BEFORE
				    ? "earlier"
				    : TEXT_DURATION(recording_time(path->reading->recording, call->start)),
			    call->function->label, call->function->mapping,
			    call->kind == CALL_FUNCTION ? NULL : call->event);
}

static void print_branches(const struct crash_path *path)
{
	terminal_line("\n%sits last branches%s before the %s at %s:", terminal_style(STYLE_BOLD),
		      terminal_style(STYLE_PLAIN), path->fault->event,
		      PLACE_TEXT(path, path->arrival.from, path->arrival.time));
	for (const struct flow_event *event = path->branches; event < path->branches + path->branch_count;
	     event++)
		terminal_line("  %10s  %s => %s", branch_kind_name(event->branch),
			      PLACE_TEXT(path, event->from, event->time),
			      PLACE_TEXT(path, event->to, event->time));
}

static void print_sample(const struct crash_path *path, int cpu)
{
	const struct sighting *sighting = path->sighting;
	struct frame frames[FRAMES_MAX];
	size_t count = sound_frames(path->reading, sighting->sample, frames);

	terminal_line("\n%sthe last sample of cpu%d%s, at %s in %s (no trace shows what followed):",
		      terminal_style(STYLE_BOLD), cpu, terminal_style(STYLE_PLAIN),
		      TEXT_DURATION(recording_time(path->reading->recording, sighting->sample->origin.time)),
		      sighting->sampled_task.text);
	for (size_t i = MIN(count, (size_t)FRAMES_SHOWN); i-- > 0;)
		print_frame("", frames[i].place.label->text, frames[i].place.mapping, NULL);
}

void crash_path_print(const struct crash_path *path)
{
	int cpu = path->reading->recording->manifest.crash.cpu;

	if (!path->sighting)
		return;
	if (!path->sighting->stack.depth) {
		if (path->sighting->sample)
			print_sample(path, cpu);
		return;
	}
	terminal_line("\n%show cpu%d got there%s, in %s:", terminal_style(STYLE_BOLD), cpu,
		      terminal_style(STYLE_PLAIN), path->sighting->task.text);
	print_calls(path);
	if (path->arrival.to)
		print_branches(path);
}

static json_t *end_json(const struct crash_path *path, uint64_t address, uint64_t time)
{
	return place_json(address, place_at(path, address, time));
}

static json_t *fault_json(const struct crash_path *path)
{
	if (!path->arrival.to)
		return json_null();

	json_t *branches = json_array();

	for (const struct flow_event *event = path->branches; event < path->branches + path->branch_count;
	     event++) {
		json_t *from = end_json(path, event->from, event->time);

		branches = array_with(branches,
				      json_pack("{s:s, s:o, s:o}", "kind", branch_kind_name(event->branch),
						"from", from, "to", end_json(path, event->to, event->time)));
	}
	return json_pack("{s:s, s:o, s:o}", "event", path->fault->event, "place",
			 end_json(path, path->arrival.from, path->arrival.time), "branches", branches);
}

json_t *crash_path_json(const struct crash_path *path)
{
	const struct manifest *manifest = &path->reading->recording->manifest;

	if (!manifest_is_of_crash(manifest))
		return json_null();
	return json_pack("{s:o, s:o, s:o}", "message", text_json(manifest->crash.message), "cpu",
			 manifest->crash.cpu_known ? json_integer(manifest->crash.cpu) : json_null(), "fault",
			 fault_json(path));
}
