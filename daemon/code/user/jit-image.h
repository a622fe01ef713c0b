/* The image of the code that a process generated, named from its /tmp/perf-PID.map. */
#pragma once

#include "daemon/code/user/process-memory.h"

/*
 * Fills an empty buffer with the terminated text of the map, if the process has one that is surely its own.
 * Needs privileges, and may hang.
 */
int jit_map_read(int32_t pid, struct buffer *text);

/*
 * Makes an image whose offsets are addresses; without pages it has only names. Changes the text, which may be
 * empty and is hostile. -ENOENT if there is nothing to put in it.
 */
int jit_image_build(const struct page_set *pages, struct buffer *text, uint64_t limit, struct buffer *image);
