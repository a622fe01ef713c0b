/* `lookback calls --syscalls`: the slowest system calls. */
#include "lib/analysis/calls/syscalls.h"
#include "client/commands/calls/command.h"
#include "client/commands/json.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"

/* What the columns after the task take, with the start and most functions' names. */
enum { WIDE_COLUMNS = 76 };

static int print_json(const struct reading *reading, const struct syscall_table *table)
{
	json_t *list = json_array();

	for (size_t i = 0; i < call_view_rows(reading, table->count); i++) {
		const struct syscall_row *row = &table->rows[i];

		list = array_with(
			list,
			object_with(json_pack("{s:o, s:o}", "syscall", text_json(row->record.event),
					      "mostly_in",
					      text_json(call_view_is_timed(reading) ? row->mostly_in : NULL)),
				    call_record_json(reading, row->record.event, &row->record)));
	}
	return call_view_print_json(reading, table->gaps, json_pack("{s:o}", "syscalls", list));
}

struct layout {
	size_t name, task;
	bool milliseconds;
	bool start; /* there is room for it */
};

static int lay_out(const struct reading *reading, const struct syscall_row *rows, size_t count,
		   struct layout *layout)
{
	*layout = (struct layout){.milliseconds = call_record_wall(&rows->record) >= NSEC_PER_MSEC};
	for (const struct syscall_row *row = rows; row < rows + count; row++) {
		CLEANUP(freep) char *name = call_name_for_shell(row->record.event, &row->record);
		size_t columns = terminal_columns(CALL_TASK_TEXT(reading, &row->record));

		if (!name)
			return -ENOMEM;
		layout->task = MAX(layout->task, columns);
		layout->name = MAX(layout->name, terminal_columns(name));
	}
	layout->start = terminal_width() >= layout->name + layout->task + WIDE_COLUMNS;
	return 0;
}

static int print_row(const struct reading *reading, const struct layout *layout,
		     const struct syscall_row *row)
{
	const struct call_record *record = &row->record;
	CLEANUP(freep) char *name = call_name_for_shell(record->event, record);
	double unit = layout->milliseconds ? NSEC_PER_MSEC : NSEC_PER_USEC;
	char wall[32], start[40] = "";

	if (!name)
		return -ENOMEM;
	if (!call_view_is_timed(reading)) {
		terminal_line("%s  %s %8s", PADDED(name, layout->name),
			      PADDED(CALL_TASK_TEXT(reading, record), layout->task), "?");
		return 0;
	}
	snprintf(wall, sizeof(wall), "%s%.2f", record->flags & CALL_CUT ? ">=" : "",
		 (double)call_record_wall(record) / unit);
	if (layout->start)
		snprintf(start, sizeof(start), "%10s",
			 record->id.start
				 ? TEXT_DURATION(recording_time(reading->recording, record->id.start))
				 : "?");
	terminal_line("%s  %s %8s %6.2f %8.2f %10.2f%s  %s", PADDED(name, layout->name),
		      PADDED(CALL_TASK_TEXT(reading, record), layout->task), wall,
		      (double)call_record_own_time(record) / unit,
		      (double)(record->off_cpu + record->idle) / unit, (double)record->interrupted / unit,
		      start, row->mostly_in ? row->mostly_in : "-");
	return 0;
}

static int print_text(const struct reading *reading, const struct syscall_table *table)
{
	size_t shown = call_view_rows(reading, table->count);
	struct layout layout;

	call_view_print_coverage(reading, table->gaps);
	if (!shown) {
		terminal_line("the trace shows no system calls%s", call_view_filter_note(reading));
		return 0;
	}

	int r = lay_out(reading, table->rows, shown, &layout);

	if (r < 0)
		return r;
	terminal_line("%s%*s  wall %s    own  off-cpu  irq/fault%s  mostly in%s", terminal_style(STYLE_BOLD),
		      (int)(layout.name + 2 + layout.task), "", layout.milliseconds ? "ms" : "us",
		      layout.start ? "        at" : "", terminal_style(STYLE_PLAIN));
	for (size_t i = 0; i < shown && r >= 0 && !output_failed(); i++)
		r = print_row(reading, &layout, &table->rows[i]);
	call_view_print_rest(shown, table->count);
	/* Without --syscalls, such a name may be that of another call: of the C library's function. */
	terminal_line("for tree, dump or export: %s--syscalls --call NAME@N",
		      reading->cli->recorder ? "--recorder " : "");
	return r;
}

int calls_syscalls(struct reading *reading)
{
	CLEANUP(syscall_table_done) struct syscall_table table = {0};
	int r = syscall_table_make(reading->reader, &reading->query, &table, &reading->error);

	if (r < 0)
		return r;
	return reading->cli->json ? print_json(reading, &table) : print_text(reading, &table);
}
