#include "lib/export/svg-canvas.h"

#include <stdarg.h>

#include "common/base/text.h"

/* Of the fixed-width font in its three sizes, which is what lets text be cut to fit without a script. */
#define LABEL_COLUMN_WIDTH 6.03
#define COLUMN_WIDTH 6.63
#define HEADING_COLUMN_WIDTH 7.85

enum { LABEL_PADDING = 2, LABEL_COLUMNS_MIN = 4, SWATCH = 10 };

static const struct {
	const char *style, *colour;
} task_colours[TASK_COLOURS] = {
	{"t0", "#8fd3a8"}, {"t1", "#c5aee8"}, {"t2", "#e9dc7e"}, {"t3", "#7fd0d0"}, {"t4", "#efb3d6"},
	{"t5", "#bcd98a"}, {"t6", "#cdb49c"}, {"t7", "#a5a9e0"}, {"t8", "#9dbfae"},
};

void canvas_style_sheet(FILE *out)
{
	fputs("<style>\n"
	      "text{font:11px 'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#1f2328;white-space:pre}\n"
	      ".l{font-size:10px;pointer-events:none}rect:hover{stroke:#1f2328}\n"
	      ".title{font-size:13px;font-weight:bold}.dim{fill:#636c76}.mid{text-anchor:middle}\n"
	      ".good{fill:#1a7f37}.bad,.mark{fill:#cf222e}.mark{text-anchor:end}\n"
	      ".grid{stroke:#d8dee4}.trigger{stroke:#cf222e;stroke-width:1.5}\n"
	      ".u{fill:#9ecbf5}.k{fill:#fbc48a}.i{fill:#f0796e}.n{fill:#dde1e6}.t{fill:#b4bcc6}\n"
	      ".idle{fill:#eef0f3}.window{fill:#cdd9e5}.none{fill:url(#none)}.gap{fill:url(#gap)}\n",
	      out);
	for (size_t i = 0; i < TASK_COLOURS; i++)
		fprintf(out, ".%s{fill:%s}", task_colours[i].style, task_colours[i].colour);
	fputs("\n</style>\n<defs>\n"
	      "<pattern id=\"none\" width=\"6\" height=\"6\" patternUnits=\"userSpaceOnUse\">"
	      "<path d=\"M0 6L6 0\" stroke=\"#c8cfd6\"/></pattern>\n"
	      "<pattern id=\"gap\" width=\"6\" height=\"6\" patternUnits=\"userSpaceOnUse\">"
	      "<path d=\"M0 0H6V6H0Z\" fill=\"#32383f\"/><path d=\"M0 6L6 0\" "
	      "stroke=\"#8c959f\"/></pattern>\n"
	      "</defs>\n",
	      out);
}

const char *canvas_style(const struct canvas *canvas, const struct name *name)
{
	static const char *const styles[NAME_KINDS] = {
		[NAME_USER] = "u",   [NAME_KERNEL] = "k", [NAME_INTERRUPT] = "i",
		[NAME_THREAD] = "t", [NAME_NOTE] = "n",
	};

	for (size_t i = 0; i < TASK_COLOURS; i++)
		if (canvas->busiest[i] == name)
			return task_colours[i].style;
	return styles[name->kind];
}

/* U+FFFE and U+FFFF are UTF-8 and no controls, but XML forbids them. */
static bool is_noncharacter(const char *text)
{
	return startswith(text, "\xef\xbf\xbe") || startswith(text, "\xef\xbf\xbf");
}

static void put_escaped(FILE *out, const char *text, const char *end)
{
	for (; text < end; text++) {
		if (*text == '<' || *text == '>' || *text == '&') {
			fputs(*text == '<' ? "&lt;" : *text == '>' ? "&gt;" : "&amp;", out);
		} else if (is_noncharacter(text)) {
			fprintf(out, "\\xef\\xbf\\x%02x", (uint8_t)text[2]);
			text += 2;
		} else {
			putc_unlocked(*text, out);
		}
	}
}

/* Where text has filled this many columns. A character of three bytes or more may be a wide one. */
static const char *after_columns(const char *text, size_t columns)
{
	for (; *text; text++) {
		uint8_t byte = (uint8_t)*text;
		size_t width = is_noncharacter(text) ? 12 : byte >= 0xe0 ? 2 : (byte & 0xc0) != 0x80;

		if (width > columns)
			break;
		columns -= width;
	}
	return text;
}

static void put_fitted(struct canvas *canvas, double x, int baseline, const char *style, const char *text,
		       size_t columns)
{
	const char *end = after_columns(text, columns);

	if (*end && columns < LABEL_COLUMNS_MIN)
		return;
	fprintf(canvas->out, "<text x=\"%.0f\" y=\"%d\"", x, baseline);
	if (style)
		fprintf(canvas->out, " class=\"%s\"", style);
	putc('>', canvas->out);
	put_escaped(canvas->out, text, *end ? after_columns(text, columns - 1) : end);
	fputs(*end ? "\xe2\x80\xa6</text>\n" : "</text>\n", canvas->out);
}

void canvas_box(struct canvas *canvas, struct box box, const char *style, const char *tooltip, ...)
{
	char text[2 * LABEL_MAX], whole[2 * LABEL_MAX];
	va_list arguments;

	va_start(arguments, tooltip);
	vsnprintf(text, sizeof(text), tooltip, arguments);
	va_end(arguments);

	/* Again, because a text that was too long may now end within a character. */
	size_t length = text_escape(whole, sizeof(whole), text);

	fprintf(canvas->out, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" class=\"%s\"><title>",
		box.x, box.y, box.width, box.height, style);
	put_escaped(canvas->out, whole, whole + length);
	fputs("</title></rect>\n", canvas->out);
}

void canvas_label(struct canvas *canvas, struct box box, const char *label)
{
	if (box.width > 2 * LABEL_PADDING)
		put_fitted(canvas, box.x + LABEL_PADDING, box.y + box.height / 2 + 4, "l", label,
			   (size_t)((box.width - 2 * LABEL_PADDING) / LABEL_COLUMN_WIDTH));
}

void canvas_text(struct canvas *canvas, double x, int baseline, const char *style, const char *text)
{
	put_fitted(canvas, x, baseline, style, text, SIZE_MAX);
}

void canvas_rule(struct canvas *canvas, double x, int top, int bottom, const char *style)
{
	fprintf(canvas->out, "<path d=\"M%.1f %dV%d\" class=\"%s\"/>\n", x, top, bottom, style);
}

void canvas_line(struct canvas *canvas, const char *style, const char *text)
{
	double column = streq(style, "title") ? HEADING_COLUMN_WIDTH : COLUMN_WIDTH;

	canvas->y += LINE_HEIGHT;
	put_fitted(canvas, MARGIN, canvas->y - 5, style, text, (size_t)(CONTENT_WIDTH / column));
}

static double legend_width(const struct legend_entry *entry)
{
	return SWATCH + (double)(strlen(entry->text) + 3) * COLUMN_WIDTH;
}

void canvas_heading(struct canvas *canvas, const char *title, const char *remark,
		    const struct legend_entry *legend)
{
	double x = PAGE_WIDTH - MARGIN + 2 * COLUMN_WIDTH;

	canvas->y += LINE_HEIGHT;
	canvas_line(canvas, "title", title);

	int baseline = canvas->y - 5;

	canvas_text(canvas, MARGIN + (double)(strlen(title) + 2) * HEADING_COLUMN_WIDTH, baseline, "dim",
		    remark);
	for (const struct legend_entry *entry = legend; entry->style; entry++)
		x -= legend_width(entry);
	for (; legend->style; legend++) {
		canvas_box(canvas, (struct box){x, SWATCH, baseline - SWATCH + 1, SWATCH}, legend->style,
			   "%s", legend->text);
		canvas_text(canvas, x + SWATCH + 4, baseline, "dim", legend->text);
		x += legend_width(legend);
	}
	canvas->y += 6;
}
