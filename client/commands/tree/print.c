/* Prints the threads' trees in order, while several threads format their text. */
#include "client/commands/tree/print.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/pipeline.h"

struct slot {
	struct tree_piece piece;
	const struct tree_section *opens; /* if it is that one's first */
	struct buffer text;
};

struct printer {
	struct reading *reading;
	const struct tree_section *first, *next, *end;
	struct slot slots[PIPELINE_SLOTS];
	struct tree_json json;
};

static int take(void *context, size_t index)
{
	struct printer *printer = context;
	struct slot *slot = &printer->slots[index];

	if (printer->next == printer->end)
		return 0;

	struct tree_lines *lines = printer->next->lines;

	slot->opens = lines->taken ? NULL : printer->next;

	int r = tree_lines_take(lines, &slot->piece, &printer->reading->error);

	printer->next += lines->taken == lines->count;
	return r < 0 ? r : 1;
}

static int format(void *context, size_t index, size_t thread UNUSED)
{
	struct printer *printer = context;
	struct slot *slot = &printer->slots[index];

	slot->text.size = 0;
	return printer->reading->cli->json ? 0
					   : tree_format_text(printer->reading, &slot->piece, &slot->text);
}

static void print_text(const struct printer *printer, const struct slot *slot)
{
	struct tree_line line;

	if (slot->opens) {
		if (slot->opens != printer->first)
			putchar('\n');
		tree_piece_get(&slot->piece, 0, &line);
		tree_print_heading(slot->opens, line.cpu);
	}
	output_write(slot->text.data, slot->text.size);
}

static int deliver(void *context, size_t index)
{
	struct printer *printer = context;
	struct slot *slot = &printer->slots[index];
	int r = 0;

	if (!printer->reading->cli->json)
		print_text(printer, slot);
	else if (!slot->opens || (r = tree_json_begin(&printer->json, slot->opens)) >= 0)
		r = tree_json_print(&printer->json, &slot->piece);
	tree_piece_done(&slot->piece);
	return r >= 0 && output_failed() ? -EPIPE : r;
}

int tree_print(struct reading *reading, const struct tree_section *sections, size_t count)
{
	static const struct pipeline_ops ops = {take, format, deliver};
	struct printer printer = {.reading = reading,
				  .first = sections,
				  .next = sections,
				  .end = sections + count,
				  .json.reading = reading};
	/* Asking also settles the width and the styles. Fitting a line to a terminal is not for threads. */
	bool is_plain = terminal_width() == TERMINAL_UNLIMITED && !*terminal_style(STYLE_PLAIN);
	int r = pipeline_run(is_plain && !reading->cli->json ? reading->cli->threads : 1, &ops, &printer);

	for (struct slot *slot = printer.slots; slot < printer.slots + PIPELINE_SLOTS; slot++) {
		tree_piece_done(&slot->piece);
		buffer_done(&slot->text);
	}
	tree_json_done(&printer.json);
	return r;
}
