/* An object image as an ELF file that holds its code, end to end, and its symbols. */
#pragma once

#include "common/object.h"

/* Where the first extent of code is. Each of the others follows the one before, and addresses are offsets. */
enum { PERF_ELF_CODE_START = 4096 };

/* Fills an empty buffer. */
int perf_elf_build(struct object *object, struct buffer *file);
