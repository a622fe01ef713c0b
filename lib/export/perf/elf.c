#include "lib/export/perf/elf.h"

#include <elf.h>

enum { SECTION_TEXT = 1, SECTION_SYMBOLS, SECTION_NAMES, SECTION_COUNT };

/* One string table serves sections and symbols. */
static const char section_names[] = "\0.text\0.symtab\0.strtab";
enum { NAME_TEXT = 1, NAME_SYMBOLS = NAME_TEXT + 6, NAME_NAMES = NAME_SYMBOLS + 8 };

struct elf_parts {
	struct buffer *file;
	struct buffer symbols, names;
	size_t next_symbol;
};

static void parts_done(struct elf_parts *parts)
{
	buffer_done(&parts->symbols);
	buffer_done(&parts->names);
}

static uint64_t end_of(const struct object_extent *extent)
{
	return extent->offset + extent->size;
}

uint64_t perf_elf_padding(struct object *object, size_t extent_index)
{
	size_t count;
	const struct object_extent *extent = object_extents(object, &count) + extent_index;
	const struct object_symbol *symbol = object_symbol_at(object, extent->offset);

	return symbol ? extent->offset - MAX(symbol->offset, extent_index ? end_of(extent - 1) : 0) : 0;
}

/* Up to the end of the last extent that has a part of it. Another function follows that at once. */
static uint64_t held_size(const struct object_symbol *symbol, const struct object_extent *extent,
			  const struct object_extent *end)
{
	while (extent + 1 < end && extent[1].kind == EXTENT_CODE &&
	       extent[1].offset - symbol->offset < symbol->size)
		extent++;
	return MIN(symbol->size, end_of(extent) - symbol->offset);
}

static int add_extent(struct elf_parts *parts, struct object *object, size_t index)
{
	size_t count, extent_count;
	const struct object_symbol *symbols = object_symbols(object, &count);
	const struct object_extent *extents = object_extents(object, &extent_count),
				   *extent = &extents[index];
	const uint8_t *bytes = object_extent_bytes(object, extent);
	uint64_t padding = perf_elf_padding(object, index);

	if (parts->file->size + padding + extent->size > OBJECT_IMAGE_MAX)
		return -EFBIG;
	if (buffer_append(parts->file, NULL, padding) < 0)
		return -ENOMEM;
	for (; parts->next_symbol < count; parts->next_symbol++) {
		const struct object_symbol *symbol = &symbols[parts->next_symbol];

		if (symbol->offset >= end_of(extent))
			break;
		if (symbol->offset + symbol->size <= extent->offset)
			continue;

		const char *name = object_symbol_name(object, symbol);
		const Elf64_Sym entry = {.st_name = parts->names.size,
					 .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
					 .st_shndx = SECTION_TEXT,
					 .st_value = parts->file->size + symbol->offset - extent->offset,
					 .st_size = held_size(symbol, extent, extents + extent_count)};

		if (parts->names.size > INT32_MAX)
			return -EFBIG;
		if (buffer_append(&parts->symbols, &entry, sizeof(entry)) < 0 ||
		    buffer_append(&parts->names, name, strlen(name) + 1) < 0)
			return -ENOMEM;
	}
	return bytes ? buffer_append(parts->file, bytes, extent->size) : -EBADMSG;
}

static void write_headers(uint8_t *file, uint16_t machine, uint64_t code_end, uint64_t sections)
{
	const Elf64_Ehdr header = {
		.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
		.e_type = ET_DYN,
		.e_machine = machine,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(header),
		.e_shoff = sections,
		.e_ehsize = sizeof(header),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = 1,
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = SECTION_COUNT,
		.e_shstrndx = SECTION_NAMES,
	};
	const Elf64_Phdr segment = {.p_type = PT_LOAD,
				    .p_flags = PF_R | PF_X,
				    .p_filesz = code_end,
				    .p_memsz = code_end,
				    .p_align = PERF_ELF_CODE_START};

	memcpy(file, &header, sizeof(header));
	memcpy(file + sizeof(header), &segment, sizeof(segment));
}

static int add_tables(struct elf_parts *parts, uint16_t machine)
{
	struct buffer *file = parts->file;
	uint64_t code_end = file->size, sections_at = align_up(code_end, 8);
	uint64_t symbols_at = sections_at + SECTION_COUNT * sizeof(Elf64_Shdr);
	const Elf64_Shdr sections[SECTION_COUNT] = {
		[SECTION_TEXT] = {.sh_name = NAME_TEXT,
				  .sh_type = SHT_PROGBITS,
				  .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
				  .sh_addr = PERF_ELF_CODE_START,
				  .sh_offset = PERF_ELF_CODE_START,
				  .sh_size = code_end - PERF_ELF_CODE_START},
		[SECTION_SYMBOLS] = {.sh_name = NAME_SYMBOLS,
				     .sh_type = SHT_SYMTAB,
				     .sh_offset = symbols_at,
				     .sh_size = parts->symbols.size,
				     .sh_link = SECTION_NAMES,
				     .sh_info = 1,
				     .sh_entsize = sizeof(Elf64_Sym)},
		[SECTION_NAMES] = {.sh_name = NAME_NAMES,
				   .sh_type = SHT_STRTAB,
				   .sh_offset = symbols_at + parts->symbols.size,
				   .sh_size = parts->names.size},
	};

	write_headers(file->data, machine, code_end, sections_at);
	if (buffer_append(file, NULL, sections_at - code_end) < 0 ||
	    buffer_append(file, sections, sizeof(sections)) < 0 ||
	    buffer_append(file, parts->symbols.data, parts->symbols.size) < 0)
		return -ENOMEM;
	return buffer_append(file, parts->names.data, parts->names.size);
}

int perf_elf_build(struct object *object, struct buffer *file)
{
	CLEANUP(parts_done) struct elf_parts parts = {.file = file};
	size_t count;
	const struct object_extent *extents = object_extents(object, &count);
	int r = 0;

	if (buffer_append(file, NULL, PERF_ELF_CODE_START) < 0 ||
	    buffer_append(&parts.symbols, NULL, sizeof(Elf64_Sym)) < 0 ||
	    buffer_append(&parts.names, section_names, sizeof(section_names)) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < count && extents[i].kind == EXTENT_CODE && r >= 0; i++)
		r = add_extent(&parts, object, i);
	return r < 0 ? r : add_tables(&parts, object_info(object)->machine);
}
