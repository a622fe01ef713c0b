/* Turns the bytes of a mapped file, which may be hostile, into an object image. */
#pragma once

#include "common/format/object.h"

/*
 * Of an ELF file (32 or 64 bits, any machine) it keeps the pages of the executable segments, the build id,
 * the unwind tables, and the code symbols of .symtab and .dynsym, with NAME@plt for the stubs. Damaged
 * sections cost only themselves. Any other file, or one whose headers show no code, is kept whole, as code.
 * -EFBIG if the image would exceed limit. libelf may write to file.
 */
int elf_image_build(void *file, size_t size, uint64_t limit, struct buffer *image);
