/* `lookback tree`: a thread's lines are gathered first, since a call's duration comes before its callees. */
#pragma once

#include "client/views/call-view.h"
#include "common/hashmap.h"

enum tree_line_type { LINE_CALL, LINE_OFF_CPU, LINE_GAP };

struct tree_line {
	uint64_t start, duration;
	union {
		struct {
			const struct function *function;
			const char *event;
			uint64_t off_cpu, interrupted, idle;
		};
		struct gap gap;
	};
	uint32_t depth;
	int16_t cpu; /* of time off the CPU: where the thread went on, or -1 */
	uint8_t type : 4, kind : 4;
	uint8_t flags;
};

struct tree_lines {
	struct tree_line *lines;
	size_t count, capacity;
};

struct tree_printer {
	const struct view *view;
	struct hashmap quoted; /* JSON strings, by the address of their text */
	bool started;
};

/* `name` is NULL for gaps that belong to no thread that is shown. */
int tree_print(struct tree_printer *printer, const struct task_name *name, bool callers_unknown,
	       const struct tree_lines *lines);
void tree_printer_done(struct tree_printer *printer);

/* Two spaces for each level, as far as the line has room after `used` columns, and then the depth itself. */
char *tree_put_indent(char *at, unsigned depth, size_t used);
