#include "daemon/code/probes/program-functions.h"

#include <dwarf.h>

enum { ALL_SYMBOLS, DYNAMIC_SYMBOLS };

struct symbol_cursor {
	size_t table, index;
	GElf_Sym symbol;
	const char *name;
};

/* Over the defined symbols of .symtab and .dynsym. */
static bool next_symbol(const struct program *program, struct symbol_cursor *cursor)
{
	while (cursor->table < ARRAY_SIZE(program->symbols)) {
		cursor->name =
			elf_symbol_at(&program->symbols[cursor->table], cursor->index++, &cursor->symbol);
		if (!cursor->name)
			*cursor = (struct symbol_cursor){.table = cursor->table + 1};
		else if (cursor->symbol.st_shndx != SHN_UNDEF)
			return true;
	}
	return false;
}

static void find_go_code(struct program *program)
{
	for (struct symbol_cursor at = {0}; next_symbol(program, &at);) {
		if (streq(at.name, "runtime.text"))
			program->go_start = at.symbol.st_value;
		else if (streq(at.name, "runtime.etext"))
			program->go_end = at.symbol.st_value;
		else if (streq(at.name, "runtime.goexit.abi0"))
			program->go_has_register_abi = true;
	}
}

int program_open(struct program *program, void *file, size_t size, struct error *error)
{
	struct elf_reader *reader = &program->reader;
	GElf_Ehdr header;
	size_t names;

	*program = (struct program){.reader = {.file = file, .size = size}};
	elf_version(EV_CURRENT);
	if (size < SELFMAG || memcmp(file, ELFMAG, SELFMAG) != 0 || !(reader->elf = elf_memory(file, size)) ||
	    !gelf_getehdr(reader->elf, &header))
		return error_set(error, -ENOEXEC, "not an ELF program or library");
	program->machine = header.e_machine;
	if (header.e_machine != EM_X86_64 && header.e_machine != EM_386 && header.e_machine != EM_AARCH64)
		return error_set(error, -ENOEXEC, "its code is neither x86 nor arm64");
	program->call_pushes = header.e_machine == EM_AARCH64 ? 0 : header.e_machine == EM_386 ? 4 : 8;
	if (elf_getshdrstrndx(reader->elf, &names) == 0)
		reader->section_names = elf_strings_in(reader, names);
	program->symbols[ALL_SYMBOLS] = elf_symbols_of_type(reader, SHT_SYMTAB);
	program->symbols[DYNAMIC_SYMBOLS] = elf_symbols_of_type(reader, SHT_DYNSYM);
	program->cfi = dwarf_getcfi_elf(reader->elf);
	find_go_code(program);
	return 0;
}

void program_done(struct program *program)
{
	dwarf_cfi_end(program->cfi);
	elf_end(program->reader.elf);
}

/* libdw does not tell where an FDE begins and ends. Linkers write both in four bytes, the first relative. */
static bool find_fde(const struct program *program, uint64_t address, struct function_part *part)
{
	GElf_Shdr header;
	Elf_Data *data = elf_rawdata(elf_section(&program->reader, ".eh_frame", &header), NULL);
	Dwarf_CFI_Entry entry;
	Dwarf_Off at = 0;

	while (data && dwarf_next_cfi(program->reader.file, data, true, at, &at, &entry) == 0) {
		struct __attribute__((packed)) {
			int32_t start, size;
			uint8_t augmentation_size;
		} fde;

		if (dwarf_cfi_cie_p(&entry) || entry.fde.end - entry.fde.start < (ptrdiff_t)sizeof(fde))
			continue;
		memcpy(&fde, entry.fde.start, sizeof(fde));

		uint64_t start =
			header.sh_addr + (entry.fde.start - (const uint8_t *)data->d_buf) + fde.start;

		if (fde.size > 0 && address - start < (uint64_t)fde.size) {
			*part = (struct function_part){.start = start,
						       .size = fde.size,
						       .name = "",
						       .has_landing_pads = fde.augmentation_size != 0};
			return true;
		}
	}
	return false;
}

static bool is_code(const struct program *program, const GElf_Phdr *segment)
{
	return segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
	       range_fits(segment->p_offset, segment->p_filesz, program->reader.size);
}

/* Returns false unless all of the part is code in the file. */
static bool locate(const struct program *program, struct function_part *part)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(program->reader.elf, i, &segment); i++) {
		uint64_t inside = part->start - segment.p_vaddr;

		if (!is_code(program, &segment) || !range_fits(inside, MAX(part->size, 1), segment.p_filesz))
			continue;
		part->offset = segment.p_offset + inside;
		part->bytes = program->reader.file + part->offset;
		part->is_go = part->start >= program->go_start && part->start < program->go_end;
		return true;
	}
	return false;
}

static bool describe_symbol(const struct program *program, const struct symbol_cursor *at,
			    struct function_part *part)
{
	struct function_part fde = {0};

	*part = (struct function_part){
		.start = at->symbol.st_value, .size = at->symbol.st_size, .name = at->name};
	if (find_fde(program, part->start, &fde) && !part->size)
		part->size = fde.start + fde.size - part->start;
	part->has_landing_pads = fde.has_landing_pads;
	return locate(program, part);
}

static bool is_old_version(const struct program *program, const struct symbol_cursor *at)
{
	const GElf_Versym hidden = 0x8000;
	GElf_Shdr header;
	Elf_Data *versions = elf_getdata(elf_section(&program->reader, ".gnu.version", &header), NULL);
	GElf_Versym version;

	return gelf_getversym(versions, (int)at->index - 1, &version) && version & hidden;
}

int program_find_function(const struct program *program, const char *name,
			  struct function_version versions[static FUNCTION_VERSIONS_MAX], struct error *error)
{
	int count = 0, exported = 0;

	for (struct symbol_cursor at = {0}; next_symbol(program, &at);) {
		unsigned type = GELF_ST_TYPE(at.symbol.st_info);
		struct function_version *version = versions;

		if (!streq(at.name, name) || (type != STT_FUNC && type != STT_GNU_IFUNC))
			continue;
		while (version < versions + count && version->code.start != at.symbol.st_value)
			version++;
		if (version == versions + FUNCTION_VERSIONS_MAX)
			return error_set(error, -EINVAL, "several functions are called %s", name);
		if (version == versions + count) {
			*version = (struct function_version){.is_resolver = type == STT_GNU_IFUNC};
			if (!describe_symbol(program, &at, &version->code))
				continue;
			count++;
		}
		if (at.table != DYNAMIC_SYMBOLS)
			continue;
		version->is_old = (version->is_old || !version->is_exported) && is_old_version(program, &at);
		exported += !version->is_exported;
		version->is_exported = true;
	}
	/* Only versions can share a name among the exported symbols. */
	if (count > 1 && exported < count)
		return error_set(error, -EINVAL, "several functions are called %s", name);
	return count ?: error_set(error, -ENOENT, "it has no function %s", name);
}

bool program_part_at(const struct program *program, uint64_t address, struct function_part *part)
{
	struct symbol_cursor outermost = {0};

	for (struct symbol_cursor at = {0}; next_symbol(program, &at);)
		if (GELF_ST_TYPE(at.symbol.st_info) == STT_FUNC &&
		    address - at.symbol.st_value < at.symbol.st_size &&
		    (!outermost.name || at.symbol.st_value < outermost.symbol.st_value))
			outermost = at;
	if (outermost.name)
		return describe_symbol(program, &outermost, part);
	return find_fde(program, address, part) && locate(program, part);
}

static bool reads_as_call(unsigned machine, const uint8_t *bytes, uint64_t distance)
{
	uint32_t word;

	memcpy(&word, bytes + (machine != EM_AARCH64), sizeof(word));
	if (machine == EM_AARCH64)
		return distance + (1 << 27) < 1 << 28 && word == (0x94000000 | (distance >> 2 & 0x03ffffff));
	return bytes[0] == 0xe8 && word == (uint32_t)(distance - 5);
}

uint64_t program_next_call(const struct program *program, uint64_t target, uint64_t after)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(program->reader.elf, i, &segment); i++) {
		if (!is_code(program, &segment))
			continue;
		for (uint64_t at = saturating_sub(after + 1, segment.p_vaddr);
		     range_fits(at, 5, segment.p_filesz); at++)
			if (reads_as_call(program->machine, program->reader.file + segment.p_offset + at,
					  target - segment.p_vaddr - at))
				return segment.p_vaddr + at;
	}
	return 0;
}

bool program_is_plt(const struct program *program, uint64_t address)
{
	static const char *const names[] = {".plt", ".plt.got", ".plt.sec", ".iplt"};
	GElf_Shdr header;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (elf_section(&program->reader, names[i], &header) &&
		    address - header.sh_addr < header.sh_size)
			return true;
	return false;
}

enum stack_frame program_frame_at(const struct program *program, uint64_t address)
{
	/* DWARF's number for the stack pointer. */
	const unsigned stack_pointer = program->machine == EM_AARCH64 ? 31
				       : program->machine == EM_386   ? 4
								      : 7;
	CLEANUP(freep) Dwarf_Frame *frame = NULL;
	Dwarf_Op *rule;
	size_t count;

	if (dwarf_cfi_addrframe(program->cfi, address, &frame) != 0 ||
	    dwarf_frame_cfa(frame, &rule, &count) != 0 || !count)
		return STACK_FRAME_UNKNOWN;
	return count == 1 && rule->atom == DW_OP_bregx && rule->number == stack_pointer &&
			       rule->number2 == program->call_pushes
		       ? STACK_FRAME_NONE
		       : STACK_FRAME_SET_UP;
}
