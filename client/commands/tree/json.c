/* The lines of `lookback tree --json`, formatted by hand: there are millions. */
#include "client/commands/json.h"
#include "client/commands/tree/print.h"
#include "client/tty/output.h"
#include "common/base/text.h"

/* NULL without memory. */
static const char *quoted(struct tree_json *printer, const char *text)
{
	char *known = text ? hashmap_get(&printer->quoted, (uintptr_t)text) : "null";

	if (known)
		return known;

	json_auto_t *value = text_json(text);
	CLEANUP(freep) char *made = text_json_dumps(value, JSON_ENCODE_ANY);

	return made && hashmap_put(&printer->quoted, (uintptr_t)text, made) >= 0 ? TAKE_PTR(made) : NULL;
}

static char *put_number(char *at, const char *key, uint64_t value)
{
	return put_decimal(put_text(at, key), value, 1);
}

static char *put_json_times(char *at, const struct reading *reading, const struct tree_line *line)
{
	int64_t start = recording_time(reading->recording, line->start);

	if (!line->start || reading->recording->dated_late)
		return put_text(at, ",\"start\":null,\"duration\":null");
	at = start < 0 ? put_number(at, ",\"start\":-", -(uint64_t)start)
		       : put_number(at, ",\"start\":", start);
	return put_number(at, ",\"duration\":", line->duration);
}

static char *put_json_flags(char *at, const struct tree_line *line)
{
	at = put_text(at, ",\"flags\":[");
	for (size_t i = 0; i < ARRAY_SIZE(call_flag_names); i++)
		if (line->flags & 1U << i)
			at = put_text(put_text(put_text(at, "\""), call_flag_names[i]), "\",");
	if (line->type == LINE_CALL && line->function->is_inlined)
		at = put_text(at, line->flags & CALL_RESUMED ? "\"inlined\",\"continued\"," : "\"inlined\",");
	return put_text(at - (at[-1] == ','), "]");
}

static int print_json(struct tree_json *printer, const char *task, const struct tree_line *line)
{
	if (line->type == LINE_GAP)
		return output_json(
			object_with(json_pack("{s:s, s:o}", "type", "gap", "task",
					      json_loads(task, JSON_DECODE_ANY, NULL)),
				    gap_json(printer->reading, line->cpu, line->start, &line->gap)),
			true);

	char *at = put_text(output_start_line(), line->type == LINE_CALL ? "{\"type\":\"call\",\"task\":"
									 : "{\"type\":\"off-cpu\",\"task\":");

	at = put_text(put_text(at, task), ",\"cpu\":");
	at = line->cpu < 0 ? put_text(at, "null") : put_decimal(at, line->cpu, 1);
	at = put_json_times(put_number(at, ",\"depth\":", line->depth), printer->reading, line);
	if (line->type == LINE_CALL) {
		const char *function = quoted(printer, line->function->label);
		const char *event = quoted(printer, line->event);

		if (!function || !event)
			return -ENOMEM;
		at = put_text(put_text(at, ",\"function\":"), function);
		at = put_text(put_text(at, ",\"kind\":\""), call_kind_name(line->kind));
		at = put_text(put_text(at, "\",\"event\":"), event);
		at = put_number(at, ",\"off_cpu\":", line->off_cpu);
		at = put_number(at, ",\"interrupted\":", line->interrupted);
		at = put_number(at, ",\"idle\":", line->idle);
	}
	output_end_line(put_text(put_json_flags(at, line), "}"));
	return 0;
}

int tree_json_begin(struct tree_json *printer, const struct tree_section *section)
{
	json_auto_t *task = section->name ? task_json(section->name) : json_null();

	free(printer->task);
	printer->task = text_json_dumps(task, JSON_COMPACT | JSON_ENCODE_ANY);
	if (!printer->task)
		return -ENOMEM;
	if (!section->name)
		return 0;
	return output_json(json_pack("{s:s, s:o, s:b}", "type", "thread", "task",
				     task_details_json(section->name), "callers_unknown",
				     section->callers_unknown),
			   true);
}

int tree_json_print(struct tree_json *printer, const struct tree_piece *piece)
{
	struct tree_line line;
	int r = 0;

	for (size_t i = 0; r >= 0 && i < piece->count; i++) {
		tree_piece_get(piece, i, &line);
		r = print_json(printer, printer->task, &line);
	}
	return r;
}

void tree_json_done(struct tree_json *printer)
{
	hashmap_done_free(&printer->quoted);
	free(printer->task);
}
