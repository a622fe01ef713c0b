/* An ELF file on its way to an object image, for the files that implement elf-image.h. */
#pragma once

#include <gelf.h>

#include "common/format/object.h"

enum { CODE_SEGMENTS_MAX = 64 };

struct elf_strings {
	const char *data;
	size_t size;
};

struct elf_symbols {
	Elf_Data *data; /* NULL if the table is absent or damaged */
	struct elf_strings names;
};

struct elf_reader {
	Elf *elf;
	const uint8_t *file;
	size_t size;
	uint64_t limit;
	uint64_t extent_bytes, symbol_bytes; /* added so far */
	struct object_info info;
	struct elf_strings section_names;
	size_t segment_count;
	GElf_Phdr code[CODE_SEGMENTS_MAX]; /* the executable segments, clipped to the file, in its order */
	size_t code_count;
	struct object_builder *builder;
};

/* "" if it is damaged. */
const char *elf_section_name(const struct elf_reader *reader, const GElf_Shdr *header);
/* The first section of this name that has bytes in the file, or NULL. */
Elf_Scn *elf_section(const struct elf_reader *reader, const char *name, GElf_Shdr *header);
struct elf_strings elf_strings_in(const struct elf_reader *reader, size_t section);
struct elf_symbols elf_symbols_of_type(const struct elf_reader *reader, uint32_t section_type);
/* NULL past the end of the table, and "" for a symbol whose name is damaged. */
const char *elf_symbol_at(const struct elf_symbols *symbols, size_t index, GElf_Sym *symbol);

/* Names the code at a link address, if there is some. An empty name is a boundary. -EFBIG past the limit. */
int elf_name_code(struct elf_reader *reader, uint64_t address, uint64_t size, const char *name,
		  enum symbol_rank rank);
int elf_add_symbols(struct elf_reader *reader);
int elf_add_plt_names(struct elf_reader *reader);
