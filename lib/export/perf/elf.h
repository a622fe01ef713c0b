/* An object image as an ELF file that holds its code, end to end, and its symbols. */
#pragma once

#include "common/format/object.h"

/* The extents of code follow each other from here on, and addresses are offsets. */
enum { PERF_ELF_CODE_START = 4096 };

/* The room before an extent that starts inside a function, which keeps perf's offsets in that function right.
 */
uint64_t perf_elf_padding(struct object *object, size_t extent_index);

/* Fills an empty buffer. */
int perf_elf_build(struct object *object, struct buffer *file);
