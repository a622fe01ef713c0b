#include "client/commands/call-view.h"

#include <inttypes.h>

#include "client/commands/coverage-view.h"
#include "client/commands/json.h"
#include "client/commands/source-view.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"

enum { SCREEN_ROWS = 18 };

const char *const call_flag_names[4] = {"entered-before", "unfinished", "sampled", "tail"};

int call_view_need_trace(struct reading *reading, const char *option)
{
	if (!call_view_is_sampled(reading))
		return 0;
	if (recording_has_trace(reading->recording))
		return error_set(&reading->error, -EINVAL,
				 "%s needs the trace, and does not go with --samples", option);
	return error_set(&reading->error, -ENODATA, "%s holds samples only, and %s needs a trace",
			 reading->reader->path, option);
}

void call_view_print_coverage(const struct reading *reading, uint64_t gaps)
{
	coverage_view_print(reading, KNOWLEDGE_TRACE);
	if (gaps)
		terminal_line("%sthe trace has %" PRIu64 " gap%s, in which calls are missing or cut%s",
			      terminal_style(STYLE_WARNING), gaps, plural(gaps), terminal_style(STYLE_PLAIN));
}

int call_view_print_json(const struct reading *reading, uint64_t gaps, json_t *fields)
{
	json_t *head = json_pack("{s:s, s:I}", "from", "trace", "gaps", (json_int_t)gaps);

	return output_json(object_with(coverage_view_add_json(reading, KNOWLEDGE_TRACE, head), fields),
			   false);
}

json_t *call_duration_json(const struct reading *reading, uint64_t time)
{
	return call_view_is_timed(reading) ? json_integer((json_int_t)time) : json_null();
}

static char *call_name(const char *function, const struct call_record *record)
{
	char *name;

	return asprintf(&name, "%s@%" PRIu32, function, record->number) < 0 ? NULL : name;
}

char *call_name_for_shell(const char *function, const struct call_record *record)
{
	CLEANUP(freep) char *name = call_name(function, record);

	return name ? word_for_shell(name) : NULL;
}

const char *call_task_text(const struct reading *reading, const struct call_record *record,
			   char out[static CALL_TASK_TEXT_MAX])
{
	struct task_name task;

	call_record_task(reading->recording, record, &task);
	stpcpy(stpcpy(out, task.text), recorder_mark(&task));
	return out;
}

json_t *call_record_json(const struct reading *reading, const char *function,
			 const struct call_record *record)
{
	CLEANUP(freep) char *name = call_name(function, record);
	json_t *flags = json_array();
	struct task_name task;

	for (size_t i = 0; i < ARRAY_SIZE(call_flag_names); i++)
		if (record->flags & 1U << i)
			flags = array_with(flags, json_string(call_flag_names[i]));
	// clang-format off
	return json_pack("{s:o, s:o, s:i, s:o, s:o, s:o, s:o, s:o, s:o, s:o}",
		"call", name ? text_json(name) : NULL,
		"task", task_details_json(call_record_task(reading->recording, record, &task)),
		"cpu", record->id.cpu,
		"start", time_json(reading, record->id.start),
		"duration", call_duration_json(reading, call_record_wall(record)),
		"own", call_duration_json(reading, call_record_own_time(record)),
		"off_cpu", call_duration_json(reading, record->off_cpu),
		"interrupted", call_duration_json(reading, record->interrupted),
		"idle", call_duration_json(reading, record->idle),
		"flags", flags);
	// clang-format on
}

const char *call_view_filter_note(const struct reading *reading)
{
	const struct filter *filter = &reading->cli->filter;

	return filter->by_cpu || filter_chooses_tasks(filter) || filter_chooses_time(filter)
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
