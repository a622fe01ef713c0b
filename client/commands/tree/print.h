/* The printers of `lookback tree`, from a trace. */
#pragma once

#include "client/commands/call-view.h"
#include "common/base/hashmap.h"
#include "lib/analysis/calls/tree.h"

/* Uses the lines up. */
int tree_print(struct reading *reading, const struct tree_section *sections, size_t count);

/* `cpu` is that of its first line. */
void tree_print_heading(const struct tree_section *section, int cpu);
/* Appends the lines. Returns 0 or -ENOMEM. */
int tree_format_text(const struct reading *reading, const struct tree_piece *piece, struct buffer *text);

struct tree_json {
	const struct reading *reading;
	struct hashmap quoted; /* JSON strings, by the address of their text */
	char *task;            /* that of the section */
};

int tree_json_begin(struct tree_json *printer, const struct tree_section *section);
int tree_json_print(struct tree_json *printer, const struct tree_piece *piece);
void tree_json_done(struct tree_json *printer);

/* Two spaces for each level, as far as the line has room after `used` columns, and then the depth itself. */
char *tree_put_indent(char *at, unsigned depth, size_t used);
