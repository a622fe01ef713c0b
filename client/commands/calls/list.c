/* `lookback calls FUNCTION --list`: each call, in the order of their numbers. */
#include "client/commands/calls/command.h"
#include "client/commands/coverage-view.h"
#include "client/commands/json.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"

/* A line for each, since there may be millions. */
static int print_json(const struct reading *reading, const struct call_list *list, size_t shown)
{
	int r = 0;

	for (size_t i = 0; i < shown && r >= 0 && !output_failed(); i++)
		r = output_json(
			object_with(call_record_json(reading, reading->cli->function, &list->records[i]),
				    json_pack("{s:I}", "gaps", (json_int_t)list->gaps)),
			true);
	coverage_view_note(reading, KNOWLEDGE_TRACE, false);
	return r;
}

/* Not cut to the terminal's width: the name comes last, and is there to be pasted. */
static int print_row(const struct reading *reading, const struct call_record *record, size_t task_columns)
{
	CLEANUP(freep) char *name = call_name_for_shell(reading->cli->function, record);
	char start[32] = "?", duration[32] = "?";

	if (!name)
		return -ENOMEM;
	if (record->id.start)
		snprintf(start, sizeof(start), "%+.3f",
			 (double)recording_time(reading->recording, record->id.start) / NSEC_PER_USEC);
	if (call_view_is_timed(reading))
		snprintf(duration, sizeof(duration), "%s%.3f", record->flags & CALL_CUT ? ">=" : "",
			 (double)call_record_wall(record) / NSEC_PER_USEC);
	printf("%13s %13s %4d  %s  %s\n", start, duration, record->id.cpu,
	       PADDED(CALL_TASK_TEXT(reading, record), task_columns), name);
	return 0;
}

static int print_text(const struct reading *reading, const struct call_list *list, size_t shown)
{
	size_t task_columns = strlen("task");
	int r = 0;

	for (size_t i = 0; i < shown; i++) {
		size_t columns = terminal_columns(CALL_TASK_TEXT(reading, &list->records[i]));

		task_columns = MAX(task_columns, columns);
	}
	call_view_print_coverage(reading, list->gaps);
	terminal_line("%s     start us   duration us  cpu  %s  call%s", terminal_style(STYLE_BOLD),
		      PADDED("task", task_columns), terminal_style(STYLE_PLAIN));
	for (size_t i = 0; i < shown && r >= 0 && !output_failed(); i++)
		r = print_row(reading, &list->records[i], task_columns);
	call_view_print_rest(shown, list->count);
	return r;
}

int calls_list(struct reading *reading)
{
	const struct cli *cli = reading->cli;
	CLEANUP(call_list_done) struct call_list list = {0};
	int r = call_list_find(reading->reader, &reading->query,
			       (struct call_subject){cli->function, cli->syscalls}, &list, &reading->error);
	size_t shown = cli->top ? MIN(list.count, (size_t)cli->top) : list.count;

	if (r < 0)
		return r;
	return cli->json ? print_json(reading, &list, shown) : print_text(reading, &list, shown);
}
