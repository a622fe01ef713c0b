/* Source lines, from the DWARF of a debug file. For one thread. */
#pragma once

#include "lib/symbols/debug-file.h"

struct source_line {
	const char *file; /* not escaped; NULL if no line is known */
	int number;
};

struct debug_lines;

/* Borrows the file. -ENOENT if it has no DWARF, -EBADMSG if none of that can be read. */
int debug_lines_open(struct debug_file *file, struct debug_lines **lines);
/* By offset in the image. The file's name lasts as long as `lines`. */
struct source_line debug_lines_find(struct debug_lines *lines, uint64_t offset);
void debug_lines_free(struct debug_lines *lines);
DEFINE_CLEANUP(struct debug_lines *, debug_lines_free)
