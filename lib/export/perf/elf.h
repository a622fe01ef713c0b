/* The ELF files that perf reads code from. */
#pragma once

#include <elf.h>

#include "common/format/object.h"

/* The extents of code follow each other from here on, and addresses are offsets. */
enum { PERF_ELF_CODE_START = 4096 };

/* The room before an extent that starts inside a function, which keeps perf's offsets in that function right.
 */
uint64_t perf_elf_padding(struct object *object, size_t extent_index);

/* Into an empty file: an object image's code, end to end, and its symbols. */
int perf_elf_write(int fd, struct object *object);
/* Likewise. Each segment's p_offset is one in `text`. */
int perf_elf_write_kcore(int fd, const Elf64_Phdr *segments, size_t count, const struct buffer *text);
