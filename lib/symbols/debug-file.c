#include "lib/symbols/debug-file.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <lzma.h>

#include "lib/model/local-file.h"
#include "lib/symbols/debug-module.h"

#define MINI_SIZE_MAX (256 * MIB)

/* Assembly has functions with a second entry point, so one start in this many may lie inside another. */
enum { STARTS_PER_STRAY = 16 };
enum { KERNEL_PAGE_SIZE = 4096 };

struct allocation {
	struct allocation *next;
	max_align_t bytes[];
};

static bool read_headers(struct elf_reader *reader)
{
	GElf_Ehdr header;
	size_t names;

	if (!reader->elf || !gelf_getehdr(reader->elf, &header) || !elf_nextscn(reader->elf, NULL) ||
	    elf_getshdrstrndx(reader->elf, &names) < 0)
		return false;
	reader->limit = OBJECT_IMAGE_MAX;
	reader->info.machine = header.e_machine;
	reader->section_names = elf_strings_in(reader, names);
	return true;
}

/* libelf would open an archive too. */
static bool map_file(struct debug_file *file)
{
	struct elf_reader *reader = &file->reader;
	char magic[SELFMAG];

	elf_version(EV_CURRENT);
	if (pread(file->fd, magic, SELFMAG, 0) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
		return false;
	reader->elf = elf_begin(file->fd, ELF_C_READ_MMAP_PRIVATE, NULL);
	reader->file = (const uint8_t *)elf_rawfile(reader->elf, &reader->size);
	return reader->file && read_headers(reader);
}

static bool has_build_id(const struct elf_reader *reader, const struct object_info *info)
{
	const void *id;
	ssize_t size = dwelf_elf_gnu_build_id(reader->elf, &id);

	return size > 0 && size == info->build_id_size && memcmp(id, info->build_id, size) == 0 &&
	       (!info->machine || reader->info.machine == info->machine);
}

static void adopt_code(struct elf_reader *reader, struct object *image)
{
	size_t count;
	const struct object_extent *extents = object_original_extents(image, &count);

	for (size_t i = 0; i < MIN(count, (size_t)CODE_SEGMENTS_MAX) && extents[i].kind == EXTENT_CODE; i++)
		reader->code[reader->code_count++] = (GElf_Phdr){.p_offset = extents[i].offset,
								 .p_vaddr = extents[i].address,
								 .p_filesz = extents[i].size};
}

static const GElf_Phdr *code_at(const struct elf_reader *reader, uint64_t address, uint64_t size)
{
	for (const GElf_Phdr *code = reader->code; code < reader->code + reader->code_count; code++)
		if (range_fits(address - code->p_vaddr, size, code->p_filesz))
			return code;
	return NULL;
}

static const struct object_extent *extent_of_kind(const struct object_extent *extents, size_t count,
						  enum extent_kind kind)
{
	for (size_t i = 0; i < count; i++)
		if (extents[i].kind == kind)
			return &extents[i];
	return NULL;
}

/* Wherever the image has the bytes: a trimmed one has only some. */
static bool code_agrees(struct object *image, uint64_t offset, const uint8_t *code, uint64_t size)
{
	size_t count;
	const struct object_extent *extents = object_extents(image, &count);

	for (size_t i = 0; i < count && extents[i].kind == EXTENT_CODE; i++) {
		uint64_t from = MAX(offset, extents[i].offset);
		uint64_t until = MIN(saturating_add(offset, size), extents[i].offset + extents[i].size);

		if (from >= until)
			continue;

		const uint8_t *bytes = object_extent_bytes(image, &extents[i]);

		if (!bytes ||
		    memcmp(code + (from - offset), bytes + (from - extents[i].offset), until - from) != 0)
			return false;
	}
	return true;
}

static bool code_section_fits(const struct elf_reader *reader, const GElf_Shdr *section, struct object *image,
			      bool is_patched)
{
	const GElf_Phdr *code = code_at(reader, section->sh_addr, section->sh_size);

	if (!code || section->sh_type == SHT_NOBITS || is_patched)
		return code != NULL;

	return range_fits(section->sh_offset, section->sh_size, reader->size) &&
	       code_agrees(image, code->p_offset + (section->sh_addr - code->p_vaddr),
			   (const uint8_t *)reader->file + section->sh_offset, section->sh_size);
}

static bool section_fits(const struct elf_reader *reader, const GElf_Shdr *section, struct object *image,
			 bool is_patched)
{
	const char *name = elf_section_name(reader, section);
	size_t count;
	const struct object_extent *extents = object_original_extents(image, &count), *extent = NULL;

	if (section->sh_flags & SHF_EXECINSTR)
		return code_section_fits(reader, section, image, is_patched);
	/* Code is copied in whole pages, but these are exact. */
	if (streq(name, ".eh_frame"))
		extent = extent_of_kind(extents, count, EXTENT_EH_FRAME);
	else if (streq(name, ".eh_frame_hdr"))
		extent = extent_of_kind(extents, count, EXTENT_EH_FRAME_HDR);
	return !extent || (extent->address == section->sh_addr && extent->size == section->sh_size);
}

/* The kernel patches the vDSO, as it does itself. */
static bool sections_fit(const struct elf_reader *reader, struct object *image, bool is_patched)
{
	bool has_code = false;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(reader->elf, section));) {
		if (!gelf_getshdr(section, &header))
			return false;
		if (!(header.sh_flags & SHF_ALLOC) || !header.sh_size)
			continue;
		if (!section_fits(reader, &header, image, is_patched))
			return false;
		has_code |= (header.sh_flags & SHF_EXECINSTR) != 0;
	}
	return has_code;
}

/* The image of a kernel is [_stext, _etext), wherever KASLR has put that. perf copies whole pages. */
static bool locate_kernel_text(struct elf_reader *reader)
{
	struct elf_symbols symbols = elf_symbols_of_type(reader, SHT_SYMTAB);
	uint64_t start = 0, end = 0;
	const char *name;
	GElf_Sym symbol;

	for (size_t i = 1; (name = elf_symbol_at(&symbols, i, &symbol)); i++) {
		if (streq(name, "_stext"))
			start = symbol.st_value;
		else if (streq(name, "_etext"))
			end = symbol.st_value;
	}
	reader->code[0].p_vaddr = start;
	return start && reader->code_count == 1 &&
	       (reader->code[0].p_filesz == end - start ||
		reader->code[0].p_filesz == align_up(end - start, KERNEL_PAGE_SIZE));
}

static struct object *read_symbols(struct elf_reader *reader)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	CLEANUP(buffer_done) struct buffer table = {0};
	struct object *symbols;
	struct blob *blob;

	if (!elf_symbols_of_type(reader, SHT_SYMTAB).data || object_builder_new(&reader->info, &builder) < 0)
		return NULL;
	reader->builder = builder;

	int r = elf_add_symbols(reader);

	reader->builder = NULL;
	if (r < 0 || object_builder_finish(builder, &table) < 0 || blob_from_buffer(&table, &blob) < 0 ||
	    object_open(blob, &symbols, NULL) < 0)
		return NULL;
	return symbols;
}

struct tally {
	size_t starts, strays;
};

static void tally_start(struct tally *tally, struct object *symbols, uint64_t offset)
{
	const struct object_symbol *symbol = object_symbol_at(symbols, offset);

	tally->starts += symbol != NULL;
	tally->strays += symbol && symbol->offset != offset;
}

/* The search table of .eh_frame_hdr says where functions start, even in a stripped program. */
static void tally_unwind_table(struct tally *tally, const struct debug_file *file, struct object *image)
{
	static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					DW_EH_PE_datarel | DW_EH_PE_sdata4};
	size_t count;
	const struct object_extent *extents = object_extents(image, &count);
	const struct object_extent *extent = extent_of_kind(extents, count, EXTENT_EH_FRAME_HDR);
	const uint8_t *bytes = extent ? object_extent_bytes(image, extent) : NULL;
	struct {
		int32_t start, description;
	} entry;

	if (!bytes || extent->size < sizeof(usual) || memcmp(bytes, usual, sizeof(usual)) != 0)
		return;
	for (size_t at = sizeof(usual) + 2 * sizeof(uint32_t); range_fits(at, sizeof(entry), extent->size);
	     at += sizeof(entry)) {
		memcpy(&entry, bytes + at, sizeof(entry));

		uint64_t address = extent->address + entry.start;
		const GElf_Phdr *code = code_at(&file->reader, address, 1);

		if (code)
			tally_start(tally, file->symbols, address - code->p_vaddr + code->p_offset);
	}
}

/* A separate debug file has no code to compare. Its functions must at least start where the image's do. */
static bool functions_line_up(const struct debug_file *file, struct object *image)
{
	struct tally tally = {0};
	size_t count;
	const struct object_symbol *known = object_symbols(image, &count);

	for (size_t i = 0; i < count; i++)
		tally_start(&tally, file->symbols, known[i].offset);
	tally_unwind_table(&tally, file, image);
	return tally.strays <= tally.starts / STARTS_PER_STRAY;
}

static bool describes_code(struct debug_file *file, struct object *image, enum map_kind kind)
{
	file->is_module = kind == MAP_KIND_MODULE;
	if (file->is_module)
		return debug_module_locate(file, image);
	adopt_code(&file->reader, image);
	if (kind == MAP_KIND_KERNEL ? !locate_kernel_text(&file->reader)
				    : !sections_fit(&file->reader, image, kind == MAP_KIND_VDSO))
		return false;
	file->symbols = read_symbols(&file->reader);
	return !file->symbols || functions_line_up(file, image);
}

/* libelf fails alike for a bad file and for want of memory. */
static int refuse(struct error *error, int code, const char *why)
{
	return errno == ENOMEM ? error_set(error, -ENOMEM, "%m") : error_set(error, code, "%s", why);
}

int debug_file_open_supplement(const char *path, const struct object_info *info, struct debug_file **file,
			       struct error *error)
{
	CLEANUP(debug_file_freep) struct debug_file *made = calloc(1, sizeof(*made));
	struct stat status;

	if (!made)
		return error_set(error, -ENOMEM, "%m");
	made->fd = local_file_open(AT_FDCWD, path, &status, error);
	if (made->fd < 0)
		return error_code(made->fd);
	made->modified = status.st_mtim;
	if (!map_file(made))
		return refuse(error, -ENOEXEC, "it is not an ELF file, or is cut off");
	if (!has_build_id(&made->reader, info))
		return refuse(error, -ESTALE, "it is of another build");
	if (!(made->path = realpath(path, NULL)) ||
	    !(made->folder = strndup(made->path, (size_t)(strrchr(made->path, '/') - made->path))))
		return error_set(error, negative_errno(), "%m");
	*file = TAKE_PTR(made);
	return 0;
}

int debug_file_open(const char *path, struct object *image, enum map_kind kind, struct debug_file **file,
		    struct error *error)
{
	CLEANUP(debug_file_freep) struct debug_file *made = NULL;
	int r = debug_file_open_supplement(path, object_info(image), &made, error);

	if (r < 0)
		return r;
	if (!describes_code(made, image, kind))
		return refuse(error, -ESTALE, "it has the same build id, but other code");
	*file = TAKE_PTR(made);
	return 0;
}

void debug_file_close(struct debug_file *file)
{
	elf_cntl(file->reader.elf, ELF_C_FDDONE);
	closep(&file->fd);
}

void debug_file_free(struct debug_file *file)
{
	if (!file)
		return;
	object_free(file->symbols);
	elf_end(file->reader.elf);
	closep(&file->fd);
	for (struct allocation *allocation; (allocation = file->allocations); free(allocation))
		file->allocations = allocation->next;
	free(file->path);
	free(file->folder);
	free(file);
}

void *debug_file_allocate(struct debug_file *file, size_t size)
{
	struct allocation *allocation = calloc(1, sizeof(*allocation) + size);

	if (!allocation)
		return NULL;
	allocation->next = file->allocations;
	file->allocations = allocation;
	return allocation->bytes;
}

struct object *debug_file_mini_symbols(const struct debug_file *file)
{
	struct elf_reader mini = {.code_count = file->reader.code_count};
	uint64_t memory_limit = MINI_SIZE_MAX;
	size_t consumed = 0;
	GElf_Shdr section;

	if (!elf_section(&file->reader, ".gnu_debugdata", &section))
		return NULL;

	/* Only the pages that get filled cost memory. */
	CLEANUP(freep) uint8_t *bytes = malloc(MINI_SIZE_MAX);

	if (!bytes || lzma_stream_buffer_decode(&memory_limit, 0, NULL, file->reader.file + section.sh_offset,
						&consumed, section.sh_size, bytes, &mini.size,
						MINI_SIZE_MAX) != LZMA_OK)
		return NULL;
	mini.file = bytes;
	if (mini.size >= SELFMAG && memcmp(bytes, ELFMAG, SELFMAG) == 0)
		mini.elf = elf_memory((char *)bytes, mini.size);
	memcpy(mini.code, file->reader.code, sizeof(mini.code));

	struct object *symbols = read_headers(&mini) ? read_symbols(&mini) : NULL;

	elf_end(mini.elf);
	return symbols;
}

bool debug_file_address(const struct debug_file *file, uint64_t offset, uint64_t *address)
{
	const struct elf_reader *reader = &file->reader;

	for (const GElf_Phdr *code = reader->code; code < reader->code + reader->code_count; code++) {
		if (offset - code->p_offset < code->p_filesz) {
			*address = offset - code->p_offset + code->p_vaddr;
			return true;
		}
	}
	return false;
}

bool debug_file_offset(const struct debug_file *file, uint64_t address, uint64_t *offset)
{
	const GElf_Phdr *code = code_at(&file->reader, address, 1);

	if (code)
		*offset = address - code->p_vaddr + code->p_offset;
	return code;
}

uint64_t debug_file_section_start(const struct debug_file *file, size_t section)
{
	GElf_Shdr header;

	if (!file->is_module || section >= SHN_LORESERVE ||
	    !gelf_getshdr(elf_getscn(file->reader.elf, section), &header) ||
	    !(header.sh_flags & SHF_EXECINSTR))
		return 0;
	return (uint64_t)section << 32;
}
