/* Source lines and inlined functions, from the DWARF of a debug file. For one thread. */
#pragma once

#include "lib/model/recording.h"
#include "lib/symbols/debug-file.h"
#include "lib/symbols/source.h"

struct debug_lines;

/*
 * Borrows the files. The supplement is what dwz has moved out of it, and may be NULL. `owner` goes into each
 * source_file. -ENOENT if it has no DWARF, -EBADMSG if none of that can be read.
 */
int debug_lines_open(struct debug_file *file, struct debug_file *supplement, void *owner,
		     struct debug_lines **lines);
/* By offset in the image. */
struct source_place debug_lines_find(struct debug_lines *lines, uint64_t offset, struct shortage *shortage);
/* The lines whose statements begin there, as far as they fit. Returns their count. */
size_t debug_lines_statements(struct debug_lines *lines, uint64_t offset, struct source_line *found,
			      size_t room);
void debug_lines_free(struct debug_lines *lines);
DEFINE_CLEANUP(struct debug_lines *, debug_lines_free)
