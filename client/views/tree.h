/* `lookback tree`: a thread's lines are gathered first, since a call's duration comes before its callees. */
#pragma once

#include "client/views/call-view.h"
#include "client/views/tree-lines.h"
#include "common/hashmap.h"

struct tree_printer {
	const struct view *view;
	struct hashmap quoted; /* JSON strings, by the address of their text */
	bool started;
};

/* `name` is NULL for gaps that belong to no thread that is shown. */
int tree_print(struct tree_printer *printer, const struct task_name *name, bool callers_unknown,
	       struct tree_lines *lines);
void tree_printer_done(struct tree_printer *printer);

/* Two spaces for each level, as far as the line has room after `used` columns, and then the depth itself. */
char *tree_put_indent(char *at, unsigned depth, size_t used);
