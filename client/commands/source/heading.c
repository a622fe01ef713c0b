#include "client/commands/source/heading.h"

#include <inttypes.h>

#include "client/commands/json.h"
#include "client/commands/source-view.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"

char *heading_function(const struct cli *cli)
{
	return cli->function ? strdup(cli->function) : strndup(cli->call.text, cli->call.length);
}

/* A program's -1 only says that something failed. */
static const char *error_name(const struct paths *paths, const struct path *path,
			      const struct tracked_value *value)
{
	return value->constant != -1 || path_leg(paths, path, value->step)->function->in_kernel
		       ? strerrorname_np(-value->constant)
		       : NULL;
}

const char *error_value_text(char out[static 48], const struct paths *paths, const struct path *path,
			     const struct tracked_value *value)
{
	const char *name = error_name(paths, path, value);

	snprintf(out, 48, "%d%s%s%s", value->constant, name ? " (" : "", name ?: "", name ? ")" : "");
	return out;
}

json_t *error_value_json(const struct paths *paths, const struct path *path,
			 const struct tracked_value *value)
{
	if (!value_is_error(value))
		return json_null();
	return json_pack(
		"{s:i, s:o, s:o}", "value", value->constant, "name",
		text_json(error_name(paths, path, value)), "source",
		source_json(leg_source(paths, path_leg(paths, path, value->step), value->loaded_at).line));
}

static struct source_line stopping_line(const struct paths *paths, const struct path *path)
{
	if (!(path->record->flags & CALL_UNFINISHED) || !path->stopped_at)
		return (struct source_line){0};

	const struct leg stand_in = {.range.time = path->record->id.end, .pid = path->record->task.pid};

	return leg_source(paths, &stand_in, path->stopped_at).line;
}

int heading_print(const struct reading *reading, const struct paths *paths, const struct path *path)
{
	const struct call_record *record = path->record;
	CLEANUP(freep) char *function = heading_function(reading->cli);
	CLEANUP(freep) char *name = function ? call_name_for_shell(function, record) : NULL;
	const struct tracked_value result = path_result(paths, path);
	const struct source_line stop = stopping_line(paths, path);
	char start[48] = "", value[48];

	if (!name)
		return -ENOMEM;
	if (call_view_is_timed(reading))
		snprintf(start, sizeof(start), "at %s, ",
			 TEXT_DURATION(recording_time(reading->recording, record->id.start)));
	terminal_line("%s%s%s  %s  %s%" PRIu64 " instruction%s%s%s%s%s%s%s", STYLED(STYLE_BOLD, name),
		      CALL_TASK_TEXT(reading, record), start, path->instructions, plural(path->instructions),
		      value_is_error(&result) ? ", returns " : "",
		      value_is_error(&result) ? error_value_text(value, paths, path, &result) : "",
		      record->flags & CALL_ENTERED_BEFORE ? "; its start is not in the trace" : "",
		      record->flags & CALL_UNFINISHED ? "; its trace ends before it does" : "",
		      stop.file ? ", at " : "", SOURCE_LINE(stop));
	return 0;
}

json_t *heading_json(const struct reading *reading, const struct paths *paths, const struct path *path)
{
	CLEANUP(freep) char *function = heading_function(reading->cli);
	const struct tracked_value result = path_result(paths, path);

	if (!function)
		return NULL;
	return object_with(call_record_json(reading, function, path->record),
			   json_pack("{s:I, s:o, s:o}", "instructions", (json_int_t)path->instructions,
				     "error", error_value_json(paths, path, &result), "stopped_at",
				     source_json(stopping_line(paths, path))));
}
