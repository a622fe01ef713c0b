#include "lib/export/perf/elf.h"

#include <assert.h>
#include <gelf.h>

DEFINE_CLEANUP(Elf *, elf_end)

enum { SECTION_TEXT = 1, SECTION_SYMBOLS, SECTION_NAMES };

/* One string table serves sections and symbols. */
static const char section_names[] = "\0.text\0.symtab\0.strtab";
enum { NAME_TEXT = 1, NAME_SYMBOLS = NAME_TEXT + 6, NAME_NAMES = NAME_SYMBOLS + 8 };

struct program {
	struct buffer text, symbols, names;
	size_t next_symbol;
};

static void program_done(struct program *program)
{
	buffer_done(&program->text);
	buffer_done(&program->symbols);
	buffer_done(&program->names);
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

static int add_extent(struct program *program, struct object *object, size_t index)
{
	size_t count, extent_count;
	const struct object_symbol *symbols = object_symbols(object, &count);
	const struct object_extent *extents = object_extents(object, &extent_count),
				   *extent = &extents[index];
	const uint8_t *bytes = object_extent_bytes(object, extent);
	uint64_t padding = perf_elf_padding(object, index);

	if (program->text.size + padding + extent->size > OBJECT_IMAGE_MAX)
		return -EFBIG;
	if (buffer_append(&program->text, NULL, padding) < 0)
		return -ENOMEM;
	for (; program->next_symbol < count; program->next_symbol++) {
		const struct object_symbol *symbol = &symbols[program->next_symbol];

		if (symbol->offset >= end_of(extent))
			break;
		if (symbol->offset + symbol->size <= extent->offset)
			continue;

		const char *name = object_symbol_name(object, symbol);
		const Elf64_Sym entry = {.st_name = program->names.size,
					 .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
					 .st_shndx = SECTION_TEXT,
					 .st_value = PERF_ELF_CODE_START + program->text.size +
						     symbol->offset - extent->offset,
					 .st_size = held_size(symbol, extent, extents + extent_count)};

		if (program->names.size > INT32_MAX)
			return -EFBIG;
		if (buffer_append(&program->symbols, &entry, sizeof(entry)) < 0 ||
		    buffer_append(&program->names, name, strlen(name) + 1) < 0)
			return -ENOMEM;
	}
	return bytes ? buffer_append(&program->text, bytes, extent->size) : -EBADMSG;
}

static Elf_Scn *add_section(Elf *elf, Elf64_Shdr header, Elf_Type type, const struct buffer *content)
{
	Elf_Scn *section = elf_newscn(elf);
	Elf_Data *data = elf_newdata(section);

	if (!data || !gelf_update_shdr(section, &header))
		return NULL;
	*data = (Elf_Data){.d_buf = content->data,
			   .d_type = type,
			   .d_version = EV_CURRENT,
			   .d_size = content->size,
			   .d_align = header.sh_addralign};
	return section;
}

static bool add_header(Elf *elf, uint16_t type, uint16_t machine, uint16_t names)
{
	Elf64_Ehdr *header = elf64_newehdr(elf);

	if (!header)
		return false;
	header->e_ident[EI_DATA] = ELFDATA2LSB;
	header->e_version = EV_CURRENT;
	header->e_type = type;
	header->e_machine = machine;
	header->e_shstrndx = names;
	return true;
}

/* Has libelf lay the file out, and gives the offset that a section gets; -1 if that fails. */
static int64_t lay_out(Elf *elf, Elf_Scn *section)
{
	const Elf64_Shdr *header = elf_update(elf, ELF_C_NULL) < 0 ? NULL : elf64_getshdr(section);

	return header ? (int64_t)header->sh_offset : -1;
}

static bool fill_program(Elf *elf, const struct program *program, uint16_t machine)
{
	const Elf64_Shdr text = {.sh_name = NAME_TEXT,
				 .sh_type = SHT_PROGBITS,
				 .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
				 .sh_addr = PERF_ELF_CODE_START,
				 .sh_addralign = PERF_ELF_CODE_START};
	const Elf64_Shdr symbols = {.sh_name = NAME_SYMBOLS,
				    .sh_type = SHT_SYMTAB,
				    .sh_link = SECTION_NAMES,
				    .sh_info = 1,
				    .sh_addralign = sizeof(Elf64_Addr)};
	const Elf64_Shdr names = {.sh_name = NAME_NAMES, .sh_type = SHT_STRTAB, .sh_addralign = 1};
	uint64_t end = PERF_ELF_CODE_START + program->text.size;

	return add_header(elf, ET_DYN, machine, SECTION_NAMES) && elf64_newphdr(elf, 1) &&
	       gelf_update_phdr(elf, 0,
				&(Elf64_Phdr){.p_type = PT_LOAD,
					      .p_flags = PF_R | PF_X,
					      .p_filesz = end,
					      .p_memsz = end,
					      .p_align = PERF_ELF_CODE_START}) &&
	       add_section(elf, text, ELF_T_BYTE, &program->text) &&
	       add_section(elf, symbols, ELF_T_SYM, &program->symbols) &&
	       add_section(elf, names, ELF_T_BYTE, &program->names);
}

/* libelf tells no cause, but those that it can meet here leave one in errno. */
static Elf *begin(int fd)
{
	elf_version(EV_CURRENT);
	errno = 0;
	return elf_begin(fd, ELF_C_WRITE, NULL);
}

int perf_elf_write(int fd, struct object *object)
{
	CLEANUP(program_done) struct program program = {0};
	size_t count;
	const struct object_extent *extents = object_extents(object, &count);
	int r = 0;

	if (buffer_append(&program.symbols, NULL, sizeof(Elf64_Sym)) < 0 ||
	    buffer_append(&program.names, section_names, sizeof(section_names)) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < count && extents[i].kind == EXTENT_CODE && r >= 0; i++)
		r = add_extent(&program, object, i);
	if (r < 0)
		return r;

	CLEANUP(elf_endp) Elf *elf = begin(fd);

	if (!elf || !fill_program(elf, &program, object_info(object)->machine) ||
	    elf_update(elf, ELF_C_WRITE) < 0)
		return negative_errno();
	assert(elf64_getshdr(elf_getscn(elf, SECTION_TEXT))->sh_offset == PERF_ELF_CODE_START);
	return 0;
}

int perf_elf_write_kcore(int fd, const Elf64_Phdr *segments, size_t count, const struct buffer *text)
{
	CLEANUP(elf_endp) Elf *elf = begin(fd);
	Elf64_Phdr *headers = NULL;

	if (!elf || !add_header(elf, ET_CORE, EM_NONE, SHN_UNDEF) ||
	    (count && !(headers = elf64_newphdr(elf, count))))
		return negative_errno();

	int64_t start =
		lay_out(elf, add_section(elf, (Elf64_Shdr){.sh_type = SHT_PROGBITS, .sh_addralign = 1},
					 ELF_T_BYTE, text));

	if (start < 0)
		return negative_errno();
	for (size_t i = 0; i < count; i++) {
		headers[i] = segments[i];
		headers[i].p_offset += (uint64_t)start;
	}
	return elf_update(elf, ELF_C_WRITE) < 0 ? negative_errno() : 0;
}
