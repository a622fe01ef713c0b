/* An ELF file of this machine that has been shown to describe an object image. For one thread. */
#pragma once

#include "common/elf/reader.h"

struct debug_file {
	/* Its `code` is that of the image: offsets in the image, and addresses as this file has them. */
	struct elf_reader reader;
	struct object *symbols; /* of .symtab, by offset in the image; NULL if there is none */
};

/*
 * The path may be hostile. -ENOENT if there is no such file; for any other failure, error says why the file
 * cannot be used. A running kernel has moved and patched its code, so it is matched by other means.
 */
int debug_file_open(const char *path, struct object *image, bool is_kernel, struct debug_file **file,
		    struct error *error);
void debug_file_free(struct debug_file *file);
DEFINE_CLEANUP(struct debug_file *, debug_file_free)

/* The symbols of .gnu_debugdata ("mini debug info"), for the caller to free. NULL if there are none. */
struct object *debug_file_mini_symbols(const struct debug_file *file);
/* Turns an offset in the image into an address of the file. */
bool debug_file_address(const struct debug_file *file, uint64_t offset, uint64_t *address);
