/*
 * The code through which a function with a uretprobe returns. The kernel puts it at the start of a process's
 * [uprobes] page, which nobody can read, and keeps the original in its own image.
 */
#pragma once

#include "common/format/journal/journal.h"

#define PROBE_PAGE_NAME "[uprobes]"

/* Fills an empty buffer. -ENOENT if this kernel has only a breakpoint there, as all before 6.11 do. */
int probe_trampoline_image(struct buffer *image);
