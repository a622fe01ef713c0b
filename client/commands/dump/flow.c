/* `lookback dump --branches` and `--instructions` */
#include "client/commands/dump/branch-lines.h"
#include "client/commands/json.h"
#include "common/base/text.h"
#include "lib/trace/format.h"
#include "lib/trace/range-walk.h"

enum { LOOKAHEAD = 8 };

struct dumper {
	struct reading *reading;
	struct branch_lines *branches;
	size_t cpu_index;
	int cpu;
	struct task_name task;
	bool task_wanted;
	uint64_t position;       /* the last address known to have been reached */
	struct source_line line; /* of the last instruction that was printed */

	/* Many lines in a row have one time. */
	uint64_t time;
	char stamp[48];
	size_t stamp_length;
};

static void set_task(struct dumper *d, struct task_id task, uint64_t time)
{
	task_name_at(d->reading->recording, task, time, &d->task);
	d->task_wanted = query_has_task(&d->reading->query, &d->task);
}

static void set_time(struct dumper *d, uint64_t time)
{
	d->time = time;
	d->stamp_length = put_stamp(d->stamp, d->reading, d->cpu, time) - d->stamp;
	if (time < d->task.span.from || time >= d->task.span.until)
		set_task(d, d->task.task, time);
}

static void start_cpu(struct dumper *d, size_t cpu_index)
{
	d->cpu_index = cpu_index;
	d->cpu = d->reading->recording->cpus[cpu_index].info->cpu;
	d->position = 0;
	d->line = (struct source_line){0};
	set_task(d, (struct task_id){TASK_UNKNOWN, TASK_UNKNOWN}, 0);
	set_time(d, 0);
}

static const struct place *place_at(const struct dumper *d, uint64_t address)
{
	return symbolize(d->reading->reader->symbolizer, d->task.task.pid, address, d->time);
}

static char *start_stamped(const struct dumper *d)
{
	return (char *)memcpy(output_start_line(), d->stamp, sizeof(d->stamp)) + d->stamp_length;
}

static char *start_line(const struct dumper *d, uint64_t address)
{
	return put_hex(start_stamped(d), address);
}

static char *put_task(char *at, const struct dumper *d)
{
	return put_text(put_bytes(put_text(at, "  "), d->task.text, d->task.length), " ");
}

/* Takes over the fields. */
static int print_object(const struct dumper *d, const char *type, json_t *fields)
{
	json_t *object = json_pack("{s:s, s:i, s:o, s:o}", "type", type, "cpu", d->cpu, "time",
				   time_json(d->reading, d->time), "task", task_json(&d->task));

	if (json_object_update_new(object, fields) == 0)
		return output_json(object, true);
	json_decref(object);
	return -ENOMEM;
}

static json_t *address_place_json(const struct dumper *d, uint64_t address)
{
	return place_json(address, place_at(d, address));
}

static int print_gap(const struct dumper *d, const struct gap *gap)
{
	char detail[LABEL_MAX];

	if (d->reading->cli->json)
		return print_object(d, "gap", gap_json(d->reading, d->cpu, d->time, gap));

	char *at = put_text(start_line(d, gap->address), " => 0  gap: ");

	at = put_text(put_text(at, gap_cause_name(gap->cause)), ": ");
	output_end_line(at + text_escape(at, LABEL_MAX, gap_describe(gap, detail, sizeof(detail))));
	return 0;
}

static int print_branch(const struct dumper *d, const char *kind, uint64_t from, uint64_t to)
{
	if (d->reading->cli->json)
		return print_object(d, "branch",
				    json_pack("{s:s, s:o, s:o}", "kind", kind, "from",
					      address_place_json(d, from), "to", address_place_json(d, to)));

	output_end_line(put_branch(start_stamped(d), d->branches, &d->task, d->time, kind, from, to));
	return 0;
}

static bool is_same_line(struct source_line a, struct source_line b)
{
	return a.number == b.number && (a.file == b.file || (a.file && b.file && streq(a.file, b.file)));
}

static char *put_line_if_new(char *at, struct dumper *d, struct source_line line)
{
	if (is_same_line(line, d->line))
		return at;
	d->line = line;
	at = put_text(at, "  # ");
	if (!line.file)
		return put_text(at, "?");
	at += text_escape(at, LABEL_MAX, line.file);
	return put_decimal(put_text(at, ":"), line.number, 1);
}

static int print_instruction(struct dumper *d, const struct range_walk *walk)
{
	struct source_line line =
		symbolize_line(d->reading->reader->symbolizer, walk->pid, walk->address, d->time);
	char text[256], bytes[2 * INSTRUCTION_MAX + 1];

	if (instruction_text(walk->bytes, walk->size, walk->range->flags, walk->address, text, sizeof(text)) <
	    0)
		snprintf(text, sizeof(text), "?");
	if (d->reading->cli->json)
		return print_object(d, "instruction",
				    json_pack("{s:o, s:s, s:s, s:o}", "place",
					      address_place_json(d, walk->address), "bytes",
					      text_hex(bytes, walk->bytes, walk->size), "text", text,
					      "source", source_json(line)));

	char *at = put_place(put_task(start_line(d, walk->address), d), place_at(d, walk->address));

	output_end_line(put_line_if_new(put_text(put_text(at, "  "), text), d, line));
	return 0;
}

static int print_instructions(struct dumper *d, const struct flow_event *range)
{
	struct range_walk walk = {
		.recording = d->reading->recording,
		.symbolizer = d->reading->reader->symbolizer,
		.range = range,
		.pid = d->task.task.pid,
	};
	int r;

	while ((r = range_walk_next(&walk)) > 0)
		if ((r = print_instruction(d, &walk)) < 0)
			return r;
	if (r < 0)
		return print_gap(d, &(struct gap){walk.address, place_at(d, walk.address)->mapping,
						  GAP_CODE_CHANGED, false});
	return 0;
}

static int print_event(struct dumper *d, const struct flow_event *event)
{
	/* Whatever the task filters say, since a gap may hide the very task that they ask for. */
	if (event->kind == FLOW_GAP)
		return print_gap(d, &event->gap);
	if (!d->task_wanted)
		return 0;
	if (d->reading->cli->listing == LISTING_INSTRUCTIONS)
		return event->kind == FLOW_RANGE ? print_instructions(d, event) : 0;

	if (flow_is_branch(event))
		return print_branch(d, branch_kind_name(event->branch), event->from, event->to);
	if (event->kind == FLOW_BEGIN)
		return print_branch(d, "begin", 0, event->to);
	return event->kind == FLOW_END ? print_branch(d, "end", d->position, 0) : 0;
}

static int visit(void *context, size_t cpu_index, const struct flow_batch *batch)
{
	struct dumper *d = context;

	if (cpu_index != d->cpu_index)
		start_cpu(d, cpu_index);

	for (const struct flow_event *event = batch->events; event < batch->events + batch->count; event++) {
		if (batch->events + batch->count - event > LOOKAHEAD)
			branch_lines_expect(d->branches, d->task.task.pid, event[LOOKAHEAD].from,
					    event[LOOKAHEAD].to);
		if (event->time != d->time)
			set_time(d, event->time);
		if (event->kind == FLOW_TASK)
			set_task(d, event->task, event->time);
		else if (event->kind == FLOW_RANGE || event->kind == FLOW_BEGIN)
			d->position = event->to ? event->to : event->from;
		else if (event->kind == FLOW_GAP)
			d->position = 0;

		int r = event->time >= d->reading->query.from && event->time <= d->reading->query.until
				? print_event(d, event)
				: 0;

		if (r < 0)
			return r;
	}
	return 0;
}

int dump_flow(struct reading *reading)
{
	CLEANUP(freep) struct branch_lines *branches = NULL;
	int r = branch_lines_new(reading, &branches);
	struct dumper dumper = {.reading = reading, .branches = branches, .cpu_index = SIZE_MAX};

	if (r >= 0 && reading->cli->listing == LISTING_INSTRUCTIONS)
		r = trace_load_disassembler(reading->recording->manifest.trace_format, &reading->error);
	return r < 0 ? r
		     : reader_decode(reading->reader, &reading->query,
				     &(struct flow_visitor){.context = &dumper, .visit = visit},
				     &reading->error);
}
