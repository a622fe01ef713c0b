/* The lines of `lookback tree`, formatted by hand: there are millions. */
#include "client/output.h"
#include "client/terminal.h"
#include "client/views/json.h"
#include "client/views/tree.h"
#include "common/text.h"

enum { START_COLUMNS = 13, DURATION_COLUMNS = 14, NAME_COLUMNS_MIN = 32, INDENT_LEVELS_MAX = 100 };

static char *put_spaces(char *at, size_t count)
{
	return (char *)memset(at, ' ', count) + count;
}

static inline char *put_indent(char *at, unsigned depth, size_t room)
{
	size_t levels = MIN(saturating_sub(room, NAME_COLUMNS_MIN) / 2, (size_t)INDENT_LEVELS_MAX);

	if (depth <= levels)
		return put_spaces(at, 2 * (size_t)depth);
	return put_text(put_decimal(put_text(put_spaces(at, 2 * levels), "("), depth, 1), ") ");
}

char *tree_put_indent(char *at, unsigned depth, size_t used)
{
	return put_indent(at, depth, saturating_sub(terminal_width(), used));
}

static char *put_microseconds(char *at, uint64_t nanoseconds)
{
	at = put_decimal(at, nanoseconds / NSEC_PER_USEC, 1);
	*at++ = '.';
	return put_decimal(at, nanoseconds % NSEC_PER_USEC, 3);
}

/* Ten seconds or more, which may not fit. */
static char *put_wide_column(char *at, const char *prefix, uint64_t nanoseconds, size_t columns)
{
	char text[32];
	size_t length = put_microseconds(put_text(text, prefix), nanoseconds) - text;

	return put_bytes(put_spaces(at, length < columns ? columns - length : 1), text, length);
}

/* Without a branch on the number of digits, which is chance. */
static ALWAYS_INLINE char *put_column(char *at, const char *prefix, size_t prefix_length, uint64_t nanoseconds,
				      size_t columns)
{
	char *point = at + columns - 4;

	if (unlikely(nanoseconds >= 10 * NSEC_PER_SEC))
		return put_wide_column(at, prefix, nanoseconds, columns);
	put_spaces(at, 2);
	put_bytes(put_right_aligned(point - 8, (uint32_t)(nanoseconds / NSEC_PER_USEC)) - prefix_length, prefix,
		  prefix_length);
	return put_thousandths(put_text(point, "."), nanoseconds);
}

static char *put_times(char *at, const struct view *view, const struct tree_line *line)
{
	int64_t start = view_time(view, line->start);

	if (!line->start)
		return put_text(
			put_spaces(put_text(put_spaces(at, START_COLUMNS - 1), "?"), DURATION_COLUMNS - 1),
			"?");
	at = put_column(at, start < 0 ? "-" : "+", 1, start < 0 ? -(uint64_t)start : (uint64_t)start,
			START_COLUMNS);
	if (line->type == LINE_GAP)
		return put_spaces(at, DURATION_COLUMNS);
	if (unlikely(line->flags & CALL_CUT))
		return put_column(at, ">=", 2, line->duration, DURATION_COLUMNS);
	return put_column(at, "", 0, line->duration, DURATION_COLUMNS);
}

static char *put_styled(char *at, enum style style, const char *text)
{
	return put_text(put_text(put_text(at, terminal_style(style)), text), terminal_style(STYLE_PLAIN));
}

static char *put_share(char *at, const char *name, uint64_t nanoseconds)
{
	return nanoseconds ? put_microseconds(put_text(at, name), nanoseconds) : at;
}

static char *put_call(char *at, const struct tree_line *line)
{
	at = put_bytes(at, line->function->label, line->function->length);
	if (line->event)
		at = put_text(put_styled(put_text(at, "  ["), STYLE_ACCENT, line->event), "]");
	if (!(line->flags & (CALL_SAMPLED | CALL_TAIL)) && !(line->off_cpu | line->interrupted | line->idle))
		return at;

	at = put_text(at, terminal_style(STYLE_DIM));
	if (line->flags & CALL_SAMPLED)
		at = put_text(at, "  (sampled)");
	if (line->flags & CALL_TAIL)
		at = put_text(at, "  (tail call)");
	at = put_share(at, "  off-cpu ", line->off_cpu);
	at = put_share(at, "  irq/fault ", line->interrupted);
	at = put_share(at, "  idle ", line->idle);
	return put_text(at, terminal_style(STYLE_PLAIN));
}

static char *put_off_cpu(char *at, const struct tree_line *line)
{
	at = put_text(put_text(at, terminal_style(STYLE_WARNING)), "-- off-cpu");
	if (line->cpu >= 0)
		at = put_decimal(put_text(at, ", then on cpu"), line->cpu, 1);
	return put_text(at, terminal_style(STYLE_PLAIN));
}

static char *put_gap(char *at, const struct tree_line *line)
{
	char detail[LABEL_MAX];

	at = put_decimal(put_text(put_text(at, terminal_style(STYLE_BAD)), "-- gap on cpu"), line->cpu, 1);
	at = put_text(put_text(put_text(at, ": "), gap_cause_name(line->gap.cause)), ": ");
	at += text_escape(at, LABEL_MAX, gap_describe(&line->gap, detail, sizeof(detail)));
	return put_text(at, terminal_style(STYLE_PLAIN));
}

static void print_text(const struct view *view, const struct tree_line *line, size_t width)
{
	char *start = output_start_line(), *at = put_text(put_times(start, view, line), "  ");

	at = put_indent(at, line->depth, saturating_sub(width, at - start));
	if (line->type == LINE_CALL)
		at = put_call(at, line);
	else
		at = line->type == LINE_GAP ? put_gap(at, line) : put_off_cpu(at, line);
	if ((size_t)(at - start) > width) {
		*at = '\0';
		at = start + strlen(terminal_fit(start, width));
	}
	output_end_line(at);
}

static void print_heading(const struct tree_printer *printer, const struct task_name *name,
			  bool callers_unknown, int cpu)
{
	output_flush();
	if (printer->started)
		putchar('\n');
	if (name)
		terminal_line("%s%s%s  first on cpu%d", STYLED(STYLE_BOLD, name->text), cpu);
	else
		terminal_line("%s%s%s", STYLED(STYLE_BOLD, "gaps outside these threads"));
	terminal_line("%*s%*s%s", START_COLUMNS, "start us", DURATION_COLUMNS, "duration us",
		      callers_unknown ? "  (callers unknown)" : "");
}

/* NULL without memory. */
static const char *quoted(struct tree_printer *printer, const char *text)
{
	char *known = text ? hashmap_get(&printer->quoted, (uintptr_t)text) : "null";

	if (known)
		return known;

	json_auto_t *value = text_json(text);
	CLEANUP(freep) char *made = json_dumps(value, JSON_ENCODE_ANY);

	return made && hashmap_put(&printer->quoted, (uintptr_t)text, made) >= 0 ? TAKE_PTR(made) : NULL;
}

static char *put_number(char *at, const char *key, uint64_t value)
{
	return put_decimal(put_text(at, key), value, 1);
}

static char *put_json_times(char *at, const struct view *view, const struct tree_line *line)
{
	int64_t start = view_time(view, line->start);

	if (!line->start)
		return put_text(at, ",\"start\":null,\"duration\":null");
	at = start < 0 ? put_number(at, ",\"start\":-", -(uint64_t)start)
		       : put_number(at, ",\"start\":", start);
	return put_number(at, ",\"duration\":", line->duration);
}

static char *put_json_flags(char *at, unsigned flags)
{
	at = put_text(at, ",\"flags\":[");
	for (size_t i = 0; i < ARRAY_SIZE(call_flag_names); i++)
		if (flags & 1U << i)
			at = put_text(put_text(put_text(at, "\""), call_flag_names[i]), "\",");
	return put_text(at - (at[-1] == ','), "]");
}

static int print_json(struct tree_printer *printer, const char *task, const struct tree_line *line)
{
	if (line->type == LINE_GAP)
		return output_json(object_with(json_pack("{s:s, s:o}", "type", "gap", "task",
							 json_loads(task, JSON_DECODE_ANY, NULL)),
					       gap_json(printer->view, line->cpu, line->start, &line->gap)),
				   true);

	char *at = put_text(output_start_line(), line->type == LINE_CALL ? "{\"type\":\"call\",\"task\":"
									 : "{\"type\":\"off-cpu\",\"task\":");

	at = put_text(put_text(at, task), ",\"cpu\":");
	at = line->cpu < 0 ? put_text(at, "null") : put_decimal(at, line->cpu, 1);
	at = put_json_times(put_number(at, ",\"depth\":", line->depth), printer->view, line);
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
	output_end_line(put_text(put_json_flags(at, line->flags), "}"));
	return 0;
}

int tree_print(struct tree_printer *printer, const struct task_name *name, bool callers_unknown,
	       struct tree_lines *lines)
{
	json_auto_t *task_value = name ? task_json(name) : json_null();
	CLEANUP(freep) char *task = json_dumps(task_value, JSON_COMPACT | JSON_ENCODE_ANY);
	bool json = printer->view->cli->json;
	size_t width = terminal_width();
	struct tree_line line;
	int r = task ? tree_lines_get(lines, 0, &line, NULL) : -ENOMEM;

	if (r < 0)
		return r;
	if (!json)
		print_heading(printer, name, callers_unknown, line.cpu);
	else if (name)
		r = output_json(json_pack("{s:s, s:O, s:b}", "type", "thread", "task", task_value,
					  "callers_unknown", callers_unknown),
				true);
	printer->started = true;

	for (size_t i = 0; r >= 0 && i < lines->count; i++) {
		if ((r = tree_lines_get(lines, i, &line, NULL)) < 0 ||
		    (line.type == LINE_OFF_CPU && !line.duration))
			continue;
		if (json)
			r = print_json(printer, task, &line);
		else
			print_text(printer->view, &line, width);
		if (output_failed())
			r = -EPIPE;
	}
	return r;
}

void tree_printer_done(struct tree_printer *printer)
{
	hashmap_done_free(&printer->quoted);
}
