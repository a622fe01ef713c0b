/* An ELF file of this machine that has been shown to describe an object image. For one thread. */
#pragma once

#include <time.h>

#include "common/elf/reader.h"
#include "common/format/journal/journal.h"

struct debug_file {
	/* Its `code` is that of the image: offsets in the image, and addresses as this file has them. */
	struct elf_reader reader;
	struct object *symbols; /* of .symtab, by offset in the image; NULL if there is none */
	int fd;                 /* until debug_file_close(); libdw finds split DWARF by it */
	char *path, *folder;    /* without symbolic links */
	struct timespec modified;
	bool is_module;
	struct allocation *allocations;
};

/*
 * The path may be hostile. -ENOENT if there is no such file; for any other failure, error says why the file
 * cannot be used. A running kernel has moved and patched its code, so it is matched by other means.
 */
int debug_file_open(const char *path, struct object *image, enum map_kind kind, struct debug_file **file,
		    struct error *error);
/* Likewise for a file without code, which only its build id identifies. */
int debug_file_open_supplement(const char *path, const struct object_info *info, struct debug_file **file,
			       struct error *error);
void debug_file_close(struct debug_file *file);
void debug_file_free(struct debug_file *file);
DEFINE_CLEANUP(struct debug_file *, debug_file_free)
/* Memory that is freed with the file. */
void *debug_file_allocate(struct debug_file *file, size_t size);

/* The symbols of .gnu_debugdata ("mini debug info"), for the caller to free. NULL if there are none. */
struct object *debug_file_mini_symbols(const struct debug_file *file);
/* Turns an offset in the image into an address of the file, and back. */
bool debug_file_address(const struct debug_file *file, uint64_t offset, uint64_t *address);
bool debug_file_offset(const struct debug_file *file, uint64_t address, uint64_t *offset);
/* A module has no addresses, so each section of its code is given one. 0 for any other section. */
uint64_t debug_file_section_start(const struct debug_file *file, size_t section);
