#include "client/commands/call-view.h"

#include <inttypes.h>

#include "client/commands/json.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"

enum { SCREEN_ROWS = 18 };

const char *const call_flag_names[4] = {"entered-before", "unfinished", "sampled", "tail"};

int call_view_open_with(struct reading *reading, enum flow_detail detail,
			const struct call_visitor *first_visitor, const struct flow_visitor *first_flow,
			struct calls **calls)
{
	struct call_options options = {
		.flow = reader_flow_options(reading->reader),
		.recorder = reading->cli->recorder,
		.first_visitor = first_visitor,
		.first_flow = first_flow,
	};

	options.flow.detail = detail;

	int r = calls_open(reading->recording, reading->reader->symbolizer, &options, calls, &reading->error);

	return r < 0 ? error_wrap(&reading->error, r, "%s", reading->reader->path) : 0;
}

int call_view_open(struct reading *reading, struct calls **calls)
{
	return call_view_open_with(reading, DETAIL_CALLS, NULL, NULL, calls);
}

bool call_view_wants_cpu(const struct reading *reading, int cpu)
{
	const struct filter *filter = &reading->cli->filter;

	return !filter->by_cpu || cpu_mask_has(&filter->cpus, cpu);
}

bool call_view_wants(const struct reading *reading, const struct thread *thread, const struct call *call)
{
	return call->end >= reading->query.from &&
	       (call_view_wants_cpu(reading, call->cpu) || call_view_wants_cpu(reading, thread->cpu)) &&
	       query_has_task(&reading->query, &thread->name);
}

int call_pass_count_gap(void *context, int cpu, uint64_t time, const struct gap *gap UNUSED)
{
	struct call_pass *pass = context;

	pass->gaps += time >= pass->reading->query.from && call_view_wants_cpu(pass->reading, cpu);
	return 0;
}

void call_pass_print_gaps(const struct call_pass *pass)
{
	if (pass->gaps)
		terminal_line("%sthe trace has %" PRIu64 " gap%s, in which calls are missing or cut%s",
			      terminal_style(STYLE_WARNING), pass->gaps, plural(pass->gaps),
			      terminal_style(STYLE_PLAIN));
}

struct call_record call_record_of(const struct thread *thread, const struct call *call)
{
	return (struct call_record){
		.serial = call->serial,
		.start = call->start,
		.wall = call->end - call->start,
		.off_cpu = call->off_cpu,
		.interrupted = call->interrupted,
		.idle = call->idle,
		.task = thread->name.task,
		.cpu = call->cpu,
		.flags = call->flags,
	};
}

int call_record_compare(const void *a, const void *b)
{
	const struct call_record *x = a, *y = b;

	return x->wall != y->wall ? COMPARE(y->wall, x->wall) : COMPARE(x->serial, y->serial);
}

const struct task_name *call_record_task(const struct reading *reading, const struct call_record *record,
					 struct task_name *name)
{
	task_name_at(reading->recording, record->task, record->start + record->wall, name);
	return name;
}

json_t *call_record_json(const struct reading *reading, const struct call_record *record)
{
	json_t *flags = json_array();
	struct task_name name;

	for (size_t i = 0; i < ARRAY_SIZE(call_flag_names); i++)
		if (record->flags & 1U << i)
			flags = array_with(flags, json_string(call_flag_names[i]));
	return json_pack("{s:o, s:i, s:o, s:I, s:I, s:I, s:I, s:I, s:o}", "task",
			 task_json(call_record_task(reading, record, &name)), "cpu", record->cpu, "start",
			 time_json(reading, record->start), "duration", (json_int_t)record->wall, "own",
			 (json_int_t)call_record_own_time(record), "off_cpu", (json_int_t)record->off_cpu,
			 "interrupted", (json_int_t)record->interrupted, "idle", (json_int_t)record->idle,
			 "flags", flags);
}

const char *call_view_filter_note(const struct reading *reading)
{
	const struct filter *filter = &reading->cli->filter;

	return filter->by_cpu || filter->by_pid || filter->by_time || filter->comm
		       ? " that the filters let through"
		       : "";
}

size_t call_view_row_limit(const struct reading *reading)
{
	if (reading->cli->top)
		return reading->cli->top;
	return reading->cli->json || terminal_width() == TERMINAL_UNLIMITED ? SIZE_MAX : SCREEN_ROWS;
}

void call_view_print_rest(size_t shown, size_t count)
{
	if (shown < count)
		terminal_line("%s... and %zu more; --top %zu shows all%s", terminal_style(STYLE_DIM),
			      count - shown, count, terminal_style(STYLE_PLAIN));
}
