/* Sections, strings and symbols. */
#include "common/elf/reader.h"

#include <limits.h>

static const char *string_at(const struct elf_strings *strings, uint64_t position)
{
	return position < strings->size ? strings->data + position : "";
}

/* Not elf_strptr(), which would inflate a compressed table of any size. */
struct elf_strings elf_strings_in(const struct elf_reader *reader, size_t section)
{
	const char *data, *last;
	GElf_Shdr header;

	if (!gelf_getshdr(elf_getscn(reader->elf, section), &header) || header.sh_type != SHT_STRTAB ||
	    header.sh_flags & SHF_COMPRESSED || !range_fits(header.sh_offset, header.sh_size, reader->size))
		return (struct elf_strings){0};
	data = (const char *)reader->file + header.sh_offset;
	last = memrchr(data, '\0', header.sh_size);
	return (struct elf_strings){data, last ? last + 1 - data : 0};
}

const char *elf_section_name(const struct elf_reader *reader, const GElf_Shdr *header)
{
	return string_at(&reader->section_names, header->sh_name);
}

Elf_Scn *elf_section(const struct elf_reader *reader, const char *name, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(reader->elf, section));)
		if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS &&
		    range_fits(header->sh_offset, header->sh_size, reader->size) &&
		    streq(elf_section_name(reader, header), name))
			return section;
	return NULL;
}

struct elf_symbols elf_symbols_of_type(const struct elf_reader *reader, uint32_t section_type)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(reader->elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == section_type)
			return (struct elf_symbols){elf_getdata(section, NULL),
						    elf_strings_in(reader, header.sh_link)};
	return (struct elf_symbols){0};
}

const char *elf_symbol_at(const struct elf_symbols *symbols, size_t index, GElf_Sym *symbol)
{
	if (!symbols->data || index > INT_MAX || !gelf_getsym(symbols->data, (int)index, symbol))
		return NULL;
	return string_at(&symbols->names, symbol->st_name);
}

int elf_name_code(struct elf_reader *reader, uint64_t address, uint64_t size, const char *name,
		  enum symbol_rank rank)
{
	for (const GElf_Phdr *segment = reader->code; segment < reader->code + reader->code_count;
	     segment++) {
		uint64_t inside = address - segment->p_vaddr;
		int r;

		if (inside > segment->p_filesz || (inside == segment->p_filesz && *name))
			continue;
		/* Any number of symbols can share one long name. Twice the limit, as aliases are dropped
		 * later. */
		reader->symbol_bytes += sizeof(struct object_symbol) + strnlen(name, SYMBOL_NAME_MAX);
		if (reader->symbol_bytes / 2 > reader->limit)
			return -EFBIG;
		r = object_add_symbol(reader->builder, segment->p_offset + inside,
				      MIN(size, segment->p_filesz - inside), name, rank);
		if (r < 0 || *name)
			return r;
	}
	return 0;
}

static bool is_code_section(Elf_Scn *section, GElf_Shdr *header)
{
	return gelf_getshdr(section, header) && header->sh_flags & SHF_EXECINSTR &&
	       header->sh_flags & SHF_ALLOC;
}

static enum symbol_rank rank_of(const GElf_Sym *symbol)
{
	/* An indirect function's address is that of its resolver, which may have a name of its own. */
	if (GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
		return RANK_WEAK;
	if (GELF_ST_TYPE(symbol->st_info) == STT_NOTYPE)
		return RANK_LABEL;
	/* Once linked, a weak alias is usually the public name: write, for __write. */
	return GELF_ST_BIND(symbol->st_info) == STB_LOCAL ? RANK_LOCAL : RANK_GLOBAL;
}

static int add_symbol(struct elf_reader *reader, const GElf_Sym *symbol, const char *name)
{
	int type = GELF_ST_TYPE(symbol->st_info);
	bool function = type == STT_FUNC || type == STT_GNU_IFUNC;
	uint64_t address = symbol->st_value, inside;
	GElf_Shdr section;

	/* The low bit says Thumb. */
	if (function && reader->info.machine == EM_ARM)
		address &= ~1ULL;
	if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE ||
	    !is_code_section(elf_getscn(reader->elf, symbol->st_shndx), &section))
		return 0;
	if ((inside = address - section.sh_addr) >= section.sh_size)
		return 0;
	if (type == STT_OBJECT)
		return elf_name_code(reader, address, 0, "", RANK_MARKER);
	/* Arm's mapping symbols and the assembler's own labels are no names. */
	if (!function && (type != STT_NOTYPE || name[0] == '$' || startswith(name, ".L")))
		return 0;
	return elf_name_code(reader, address, MIN(symbol->st_size, section.sh_size - inside), name,
			     rank_of(symbol));
}

static int add_table(struct elf_reader *reader, uint32_t section_type)
{
	struct elf_symbols symbols = elf_symbols_of_type(reader, section_type);
	const char *name;
	GElf_Sym symbol;
	int r = 0;

	for (size_t i = 1; r == 0 && (name = elf_symbol_at(&symbols, i, &symbol)); i++)
		r = add_symbol(reader, &symbol, name);
	return r;
}

int elf_add_symbols(struct elf_reader *reader)
{
	GElf_Shdr header;
	int r = 0;

	for (Elf_Scn *section = NULL; r == 0 && (section = elf_nextscn(reader->elf, section));)
		if (is_code_section(section, &header))
			r = elf_name_code(reader, header.sh_addr + header.sh_size, 0, "", RANK_MARKER);
	if (r < 0 || (r = add_table(reader, SHT_SYMTAB)) < 0)
		return r;
	return add_table(reader, SHT_DYNSYM);
}
