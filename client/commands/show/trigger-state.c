/* Each CPU at the trigger, as text and as JSON. */
#include <inttypes.h>

#include "client/commands/json.h"
#include "client/commands/show/sections.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"
#include "lib/analysis/samples/busy.h"

#define SAMPLED_MARK "~"

enum { STACK_COLUMNS_MIN = 72, STACK_INDENT = 6 };

struct line {
	const struct reading *reading;
	size_t columns;
	bool marked; /* some line has had a SAMPLED_MARK */
};

static void add(struct line *line, enum style style, const char *text)
{
	bool plain = style == STYLE_PLAIN;

	printf("%s%s%s", plain ? "" : terminal_style(style), text, plain ? "" : terminal_style(STYLE_PLAIN));
	line->columns += terminal_columns(text);
}

static void add_time(struct line *line, const char *before, uint64_t time, const char *after)
{
	add(line, STYLE_PLAIN, before);
	add(line, STYLE_PLAIN, TEXT_DURATION(recording_time(line->reading->recording, time)));
	add(line, STYLE_PLAIN, after);
}

/* A stack that would be left with little room goes on a line of its own. */
static int add_stack(struct line *line, const char *separator, const char *const *names, size_t count)
{
	CLEANUP(freep) char *whole = terminal_stack(names, count, TERMINAL_UNLIMITED);

	if (!whole)
		return -ENOMEM;
	if (line->columns + strlen(separator) + MIN(terminal_columns(whole), (size_t)STACK_COLUMNS_MIN) >
	    terminal_width()) {
		printf("\n%*s", STACK_INDENT, "");
		line->columns = STACK_INDENT;
	} else {
		add(line, STYLE_PLAIN, separator);
	}

	CLEANUP(freep) char *text = terminal_stack(names, count, terminal_room(line->columns));

	if (!text)
		return -ENOMEM;
	line->marked |= startswith(text, SAMPLED_MARK) || strstr(text, "> " SAMPLED_MARK);
	add(line, STYLE_PLAIN, text);
	return 0;
}

static size_t count_inlined(const struct source_scope *scope)
{
	size_t count = 0;

	for (; scope && scope->caller; scope = scope->caller)
		count += !source_scope_is_library_detail(scope);
	return count;
}

/* The calls from `first` up to `end`. */
static int add_calls(struct line *line, const char *separator, const struct sighting *sighting, size_t first,
		     size_t end)
{
	struct reader *reader = line->reading->reader;
	const struct call *calls = sighting->stack.calls;
	size_t used = 0, count = 1, size = 1;

	for (const struct call *call = calls + first; call < calls + end; call++) {
		const struct source_scope *scope = sighting_source(reader, sighting, call).scope;

		size += call->flags & CALL_SAMPLED ? call->function->length + sizeof(SAMPLED_MARK) : 0;
		count += 1 + count_inlined(scope);
	}

	CLEANUP(freep) const char **names = calloc(count, sizeof(*names));
	CLEANUP(freep) char *marked = malloc(size);
	char *at = marked;

	if (!names || !marked)
		return -ENOMEM;
	if (!first && sighting->stack.callers_unknown)
		names[used++] = "(callers unknown)";
	for (const struct call *call = calls + first; call < calls + end; call++) {
		const struct source_scope *innermost = sighting_source(reader, sighting, call).scope;

		names[used] = call->flags & CALL_SAMPLED ? at : call->function->label;
		if (call->flags & CALL_SAMPLED)
			at = stpcpy(stpcpy(at, SAMPLED_MARK), call->function->label) + 1;
		used += 1 + count_inlined(innermost);

		const char **name = names + used;

		for (const struct source_scope *scope = innermost; scope && scope->caller;
		     scope = scope->caller)
			if (!source_scope_is_library_detail(scope))
				*--name = symbolize_inlined(reader->symbolizer, scope)->text;
	}
	return add_stack(line, separator, names, used);
}

static int add_sample(struct line *line, const struct sighting *sighting)
{
	struct frame frames[FRAMES_MAX];
	const char *names[FRAMES_MAX];
	size_t count = symbolize_sample_inlined(line->reading->reader->symbolizer, sighting->sample, frames);

	for (size_t i = 0; i < count; i++)
		names[count - 1 - i] = frames[i].place.label->text;
	add_time(line, "  (sampled at ", sighting->sample->origin.time, "");
	if (sighting->sampled_task.task.tid != sighting->task.task.tid) {
		add(line, STYLE_PLAIN, ", in ");
		add(line, STYLE_PLAIN, sighting->sampled_task.text);
	}
	add(line, STYLE_PLAIN, ")");
	return add_stack(line, " ", names, count);
}

static const struct place *place_of(const struct reading *reading, const struct trace_position *position)
{
	return symbolize(reading->reader->symbolizer, position->task.pid, position->address, position->time);
}

static int add_place(struct line *line, const struct trace_position *position)
{
	const struct place *place = place_of(line->reading, position);
	bool left = position->state == POSITION_LEFT;
	char text[LABEL_MAX + 96], *at = stpcpy(text, left ? "left the trace in " : "");

	if (place->mapping)
		at += sprintf(at, "%.*s+0x%" PRIx64, LABEL_MAX, place->label->text, place->offset);
	else
		at += sprintf(at, "%" PRIx64, position->address);
	if (left)
		sprintf(at, " at %s",
			TEXT_DURATION(recording_time(line->reading->recording, position->time)));
	return add_stack(line, "  ", (const char *[]){text}, 1);
}

static int add_position(struct line *line, const struct cpu_state *on_cpu)
{
	const struct trace_position *position = on_cpu->position;
	const struct sighting *now = &on_cpu->now;
	bool left = position && position->state == POSITION_LEFT;

	if (now->stack.depth && on_cpu->stopped_at)
		add_time(line, "  (stopped at ", on_cpu->stopped_at, ")");
	else if (now->stack.depth && left)
		add_time(line, "  (left the trace at ", position->time, ")");
	if (now->stack.depth)
		return add_calls(line, left || on_cpu->stopped_at ? " " : "  ", now, 0, now->stack.depth);
	if (position)
		return add_place(line, position);
	return now->sample && now->sampled_task.task.tid != 0 ? add_sample(line, now) : 0;
}

/* The idle loop is of no interest, but an interrupt that it takes is. */
static int add_idle(struct line *line, const struct cpu_state *on_cpu)
{
	const struct sighting *now = &on_cpu->now;

	add(line, STYLE_DIM, "idle");
	if (on_cpu->since)
		add_time(line, " since ", on_cpu->since, "");
	for (size_t i = 0; i < now->stack.depth; i++)
		if (now->stack.calls[i].kind == CALL_INTERRUPT)
			return add_calls(line, ", in ", now, i, now->stack.depth);
	return 0;
}

/* Every task stops in the same few functions, which would crowd out those that say why. */
static size_t depth_outside_scheduler(const struct sighting *sighting)
{
	for (size_t depth = sighting->stack.depth; depth > 1; depth--) {
		const struct function *function = sighting->stack.calls[depth - 1].function;

		if (function->role == ROLE_SCHEDULER)
			return depth - 1;
	}
	return sighting->stack.depth;
}

static int add_displaced(struct line *line, const struct cpu_state *on_cpu, int indent)
{
	const struct sighting *before = &on_cpu->before;

	putchar('\n');
	line->columns = (size_t)printf("%*s  ", indent, "before it");
	add(line, STYLE_BOLD, before->task.text);
	add(line, STYLE_PLAIN, TASK_TAG(&before->task));
	add_time(line, " until ", on_cpu->ran.until, on_cpu->idle_between ? ", then idle" : "");
	if (before->stack.depth)
		return add_calls(line, "  ", before, 0, depth_outside_scheduler(before));
	return before->sample ? add_sample(line, before) : 0;
}

static int print_cpu(const struct reading *reading, const struct summary *summary, size_t index,
		     const struct cpu_state *on_cpu, struct line *line)
{
	const struct manifest *manifest = &reading->recording->manifest;
	const struct task_name *task = &on_cpu->now.task;
	int digits = snprintf(NULL, 0, "%d", manifest->cpus[manifest->cpu_count - 1].cpu);
	int64_t covered =
		recording_reach(reading->recording,
				summary_window(summary, index,
					       recording_has_trace(reading->recording) ? KNOWLEDGE_TRACE
										       : KNOWLEDGE_SAMPLES));
	int indent = printf("cpu%-*d  %8s", digits, manifest->cpus[index].cpu,
			    covered ? TEXT_DURATION(covered) : "-");

	line->columns = (size_t)indent;
	add(line, STYLE_PLAIN, "  ");
	if (manifest->cpus[index].unfrozen)
		add(line, STYLE_BAD, "(did not stop)  ");
	if (task->task.tid != 0)
		add(line, on_cpu->recorder ? STYLE_PLAIN : STYLE_BOLD,
		    task_is_busy(task->task) ? task->text : "no recorded task");
	add(line, STYLE_PLAIN, TASK_TAG(task));
	if (on_cpu->exited_at)
		add_time(line, "  (exited at ", on_cpu->exited_at, ")");

	int r = task->task.tid == 0 ? add_idle(line, on_cpu) : add_position(line, on_cpu);

	if (r >= 0 && on_cpu->ran.until)
		r = add_displaced(line, on_cpu, indent);
	putchar('\n');
	return r;
}

int trigger_state_print(const struct reading *reading, const struct summary *summary,
			const struct trigger_state *state)
{
	struct line line = {.reading = reading};
	int r = 0;

	for (size_t i = 0; r >= 0 && i < reading->recording->manifest.cpu_count; i++)
		if (query_has_cpu_index(&reading->query, i))
			r = print_cpu(reading, summary, i, &state->cpus[i], &line);
	if (line.marked)
		terminal_line("%s%s%s",
			      STYLED(STYLE_DIM, SAMPLED_MARK " marks a caller that only a sample shows"));
	return r;
}

static json_t *position_json(const struct reading *reading, const struct trace_position *position)
{
	if (!position)
		return json_null();
	return json_pack("{s:o, s:b, s:o}", "time", time_json(reading, position->time), "left",
			 position->state == POSITION_LEFT, "place",
			 place_json(position->address, place_of(reading, position)));
}

static json_t *sample_json(const struct reading *reading, const struct sighting *sighting)
{
	if (!sighting->sample)
		return json_null();
	return json_pack("{s:o, s:o, s:o}", "time", time_json(reading, sighting->sample->origin.time), "task",
			 task_details_json(&sighting->sampled_task), "stack",
			 stack_json(reading, sighting->sample));
}

static json_t *open_call_json(const struct reading *reading, const struct call *call)
{
	const struct function *function = call->function;

	// clang-format off
	return json_pack("{s:o, s:o, s:o, s:s, s:o, s:b}",
		"function", text_json(function->label),
		"symbol", text_json(function->symbol),
		"object", text_json(function->mapping ? function->mapping->map->name : NULL),
		"kind", call_kind_name(call->kind),
		"start", time_json(reading, call->flags & CALL_ENTERED_BEFORE ? 0 : call->start),
		"sampled", !!(call->flags & CALL_SAMPLED));
	// clang-format on
}

static json_t *call_stack_json(const struct reading *reading, const struct sighting *sighting)
{
	if (!sighting->stack.depth)
		return json_null();

	json_t *calls = json_array();

	for (size_t i = sighting->stack.depth; i-- > 0;)
		calls = array_with(
			calls, object_with(open_call_json(reading, &sighting->stack.calls[i]),
					   source_place_json(reading->reader->symbolizer,
							     sighting_source(reading->reader, sighting,
									     &sighting->stack.calls[i]))));
	return json_pack("{s:o, s:b}", "calls", calls, "callers_unknown", sighting->stack.callers_unknown);
}

static json_t *displaced_json(const struct reading *reading, const struct cpu_state *on_cpu)
{
	if (!on_cpu->ran.until)
		return json_null();
	return json_pack("{s:o, s:o, s:o, s:o}", "task", task_details_json(&on_cpu->before.task), "until",
			 time_json(reading, on_cpu->ran.until), "call_stack",
			 call_stack_json(reading, &on_cpu->before), "sampled",
			 sample_json(reading, &on_cpu->before));
}

json_t *trigger_state_json(const struct reading *reading, const struct summary *summary,
			   const struct trigger_state *state)
{
	const struct manifest *manifest = &reading->recording->manifest;
	json_t *cpus = json_array();

	for (size_t i = 0; i < manifest->cpu_count; i++) {
		const struct cpu_state *on_cpu = &state->cpus[i];

		if (!query_has_cpu_index(&reading->query, i))
			continue;
		// clang-format off
		cpus = array_with(cpus, json_pack("{s:i, s:b, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:b, s:o}",
			"cpu", manifest->cpus[i].cpu,
			"unfrozen", manifest->cpus[i].unfrozen,
			"stopped", time_json(reading, on_cpu->stopped_at),
			"trace_window", span_json(reading, summary_window(summary, i, KNOWLEDGE_TRACE)),
			"sample_window", span_json(reading, summary_window(summary, i, KNOWLEDGE_SAMPLES)),
			"task", task_details_json(&on_cpu->now.task),
			"since", time_json(reading, on_cpu->since),
			"exited", time_json(reading, on_cpu->exited_at),
			"traced", position_json(reading, on_cpu->position),
			"sampled", sample_json(reading, &on_cpu->now),
			"call_stack", call_stack_json(reading, &on_cpu->now),
			"recorder", on_cpu->recorder,
			"before", displaced_json(reading, on_cpu)));
		// clang-format on
	}
	return cpus;
}
