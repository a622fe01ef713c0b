/* The lines of `lookback tree`, formatted by hand: there are millions. */
#include "common/base/text.h"
#include "client/commands/tree/print.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"

enum { START_COLUMNS = 13, DURATION_COLUMNS = 14, NAME_COLUMNS_MIN = 32, INDENT_LEVELS_MAX = 100 };
enum { INDENT_LEVELS_USUAL = 32 };

static char *put_spaces(char *at, size_t count)
{
	return (char *)memset(at, ' ', count) + count;
}

static inline char *put_indent(char *at, unsigned depth, size_t room)
{
	size_t levels = MIN(saturating_sub(room, NAME_COLUMNS_MIN) / 2, (size_t)INDENT_LEVELS_MAX);

	/* A fixed size needs no call of memset(). */
	if (likely(depth <= MIN(levels, (size_t)INDENT_LEVELS_USUAL)))
		return put_spaces(at, 2 * (size_t)INDENT_LEVELS_USUAL) -
		       2 * (size_t)(INDENT_LEVELS_USUAL - depth);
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
static ALWAYS_INLINE char *put_column(char *at, const char *prefix, size_t prefix_length,
				      uint64_t nanoseconds, size_t columns)
{
	char *point = at + columns - 4;

	if (unlikely(nanoseconds >= 10 * NSEC_PER_SEC))
		return put_wide_column(at, prefix, nanoseconds, columns);
	put_spaces(at, 2);
	put_bytes(put_right_aligned(point - 8, (uint32_t)(nanoseconds / NSEC_PER_USEC)) - prefix_length,
		  prefix, prefix_length);
	return put_thousandths(put_text(point, "."), nanoseconds);
}

static char *put_times(char *at, const struct reading *reading, const struct tree_line *line)
{
	int64_t start = recording_time(reading->recording, line->start);

	if (!line->start || reading->recording->dated_late)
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
	if (unlikely(line->flags & CALL_RESUMED) && line->function->is_inlined)
		at = put_styled(at, STYLE_DIM, "  (continued)");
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

static char *put_line(char *start, const struct reading *reading, const struct tree_line *line, size_t width)
{
	char *at = put_text(put_times(start, reading, line), "  ");

	at = put_indent(at, line->depth, saturating_sub(width, at - start));
	if (line->type == LINE_CALL)
		at = put_call(at, line);
	else
		at = line->type == LINE_GAP ? put_gap(at, line) : put_off_cpu(at, line);
	if ((size_t)(at - start) > width) {
		*at = '\0';
		at = start + strlen(terminal_fit(start, width));
	}
	return put_text(at, "\n");
}

int tree_format_text(const struct reading *reading, const struct tree_piece *piece, struct buffer *text)
{
	size_t width = terminal_width();
	struct tree_line line;

	for (size_t i = 0; i < piece->count; i++) {
		if (ARRAY_RESERVE(text->data, text->capacity, text->size + OUTPUT_LINE_MAX) < 0)
			return -ENOMEM;

		char *start = (char *)text->data + text->size;

		tree_piece_get(piece, i, &line);
		text->size += (size_t)(put_line(start, reading, &line, width) - start);
	}
	return 0;
}

void tree_print_heading(const struct tree_section *section, int cpu)
{
	if (section->name)
		terminal_line("%s%s%s%s  first on cpu%d", STYLED(STYLE_BOLD, section->name->text),
			      TASK_TAG(section->name), cpu);
	else
		terminal_line("%s%s%s", STYLED(STYLE_BOLD, "gaps outside these threads"));
	terminal_line("%*s%*s%s", START_COLUMNS, "start us", DURATION_COLUMNS, "duration us",
		      section->callers_unknown ? "  (callers unknown)" : "");
}
