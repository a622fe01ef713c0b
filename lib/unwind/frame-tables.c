#include "lib/unwind/frame-tables.h"

#include <assert.h>
#include <gelf.h>

/* libdw reads only ELF files, so each object's tables are dressed up as one. */
static const char section_names[] = "\0.shstrtab\0.eh_frame\0.eh_frame_hdr\0.debug_frame";
static const struct {
	enum extent_kind kind;
	uint32_t name;
} sections[] = {{EXTENT_EH_FRAME, 11}, {EXTENT_EH_FRAME_HDR, 21}, {EXTENT_DEBUG_FRAME, 35}};

enum { SECTIONS_MAX = 2 + ARRAY_SIZE(sections) };

struct table {
	struct buffer file;
	Elf *elf;
	Dwarf *dwarf;
	Dwarf_CFI *unwinding, *debugging;
	struct hashmap frames; /* by offset; the table itself stands for none */
};

static int append_section(struct buffer *file, const Elf64_Shdr *wide, bool narrow)
{
	const Elf32_Shdr short_form = {
		.sh_name = wide->sh_name,
		.sh_type = wide->sh_type,
		.sh_addr = (uint32_t)wide->sh_addr,
		.sh_offset = (uint32_t)wide->sh_offset,
		.sh_size = (uint32_t)wide->sh_size,
	};

	return narrow ? buffer_append(file, &short_form, sizeof(short_form))
		      : buffer_append(file, wide, sizeof(*wide));
}

#define ELF_HEADER(type, section_type, class, machine, table, count)                                         \
	(type)                                                                                               \
	{                                                                                                    \
		.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, (class), ELFDATA2LSB, EV_CURRENT},           \
		.e_type = ET_DYN, .e_machine = (machine), .e_version = EV_CURRENT, .e_shoff = (table),       \
		.e_ehsize = sizeof(type), .e_shentsize = sizeof(section_type), .e_shnum = (count),           \
		.e_shstrndx = 1                                                                              \
	}

static int add_content(struct buffer *file, const void *bytes, Elf64_Shdr *header)
{
	header->sh_offset = file->size;

	int r = buffer_append(file, bytes, header->sh_size);

	return r < 0 ? r : buffer_append(file, NULL, align_up(file->size, 8) - file->size);
}

static int make_file(struct object *object, struct buffer *file)
{
	const struct object_info *info = object_info(object);
	Elf64_Shdr headers[SECTIONS_MAX] = {
		[1] = {.sh_name = 1, .sh_type = SHT_STRTAB, .sh_size = sizeof(section_names)}};
	size_t extent_count, count = 2;
	const struct object_extent *extents = object_extents(object, &extent_count);
	int r = buffer_append(file, NULL, sizeof(Elf64_Ehdr));

	if (r >= 0)
		r = add_content(file, section_names, &headers[1]);
	for (size_t i = 0; i < ARRAY_SIZE(sections) && r >= 0; i++) {
		const struct object_extent *extent = extents;

		while (extent < extents + extent_count && extent->kind != sections[i].kind)
			extent++;

		const uint8_t *bytes =
			extent < extents + extent_count ? object_extent_bytes(object, extent) : NULL;

		if (!bytes)
			continue;
		headers[count] = (Elf64_Shdr){.sh_name = sections[i].name,
					      .sh_type = SHT_PROGBITS,
					      .sh_addr = extent->address,
					      .sh_size = extent->size};
		r = add_content(file, bytes, &headers[count++]);
	}

	size_t table = file->size;

	for (size_t i = 0; i < count && r >= 0; i++)
		r = append_section(file, &headers[i], info->word_size == 4);
	if (r >= 0 && info->word_size == 4)
		*(Elf32_Ehdr *)file->data =
			ELF_HEADER(Elf32_Ehdr, Elf32_Shdr, ELFCLASS32, info->machine, table, count);
	else if (r >= 0)
		*(Elf64_Ehdr *)file->data =
			ELF_HEADER(Elf64_Ehdr, Elf64_Shdr, ELFCLASS64, info->machine, table, count);
	return r;
}

static struct table *table_of(struct frame_tables *tables, struct object *object)
{
	struct table *table = hashmap_get(&tables->by_object, (uintptr_t)object);

	assert(tables->shortage);
	if (table)
		return table;
	table = calloc(1, sizeof(*table));
	if (!table || hashmap_put(&tables->by_object, (uintptr_t)object, table) < 0) {
		shortage_note(tables->shortage);
		free(table);
		return NULL;
	}
	elf_version(EV_CURRENT);
	if (make_file(object, &table->file) >= 0 &&
	    (table->elf = elf_memory((char *)table->file.data, table->file.size))) {
		table->unwinding = dwarf_getcfi_elf(table->elf);
		table->dwarf = dwarf_begin_elf(table->elf, DWARF_C_READ, NULL);
		table->debugging = table->dwarf ? dwarf_getcfi(table->dwarf) : NULL;
	}
	shortage_note(tables->shortage);
	return table;
}

Dwarf_Frame *frame_tables_find(struct frame_tables *tables, struct object *object, uint64_t offset)
{
	const struct object_extent *code = object_code_extent(object, offset);
	struct table *table = code ? table_of(tables, object) : NULL;
	void *known = table ? hashmap_get(&table->frames, offset) : NULL;
	Dwarf_Frame *frame = NULL;

	if (!table || known)
		return known == table ? NULL : known;

	uint64_t address = code->address + (offset - code->offset);

	if (dwarf_cfi_addrframe(table->unwinding, address, &frame) != 0 &&
	    dwarf_cfi_addrframe(table->debugging, address, &frame) != 0)
		frame = NULL;
	if (hashmap_put(&table->frames, offset, frame ? (void *)frame : table) < 0)
		free(TAKE_PTR(frame));
	if (!frame)
		shortage_note(tables->shortage);
	return frame;
}

Dwarf_Frame *frame_tables_read_eh_frame(struct frame_tables *tables, struct object *object, uint64_t offset)
{
	const struct object_extent *code = object_code_extent(object, offset);
	const struct table *table = code ? table_of(tables, object) : NULL;
	Dwarf_Frame *frame;

	if (table &&
	    dwarf_cfi_addrframe(table->unwinding, code->address + (offset - code->offset), &frame) == 0)
		return frame;
	shortage_note(tables->shortage);
	return NULL;
}

uint64_t frame_rules_reach(Dwarf_Frame *rules, struct object *object, uint64_t offset)
{
	const struct object_extent *code = object_code_extent(object, offset);
	Dwarf_Addr end = 0;

	dwarf_frame_info(rules, NULL, &end, NULL);
	return MAX(saturating_sub(end, code->address + (offset - code->offset)), 1);
}

static void table_free(struct table *table)
{
	const struct hashmap_entry *entry;

	for (size_t position = 0; (entry = hashmap_next(&table->frames, &position));)
		if (entry->value != table)
			free(entry->value);
	hashmap_done(&table->frames);
	dwarf_cfi_end(table->unwinding);
	dwarf_end(table->dwarf);
	elf_end(table->elf);
	buffer_done(&table->file);
	free(table);
}

void frame_tables_done(struct frame_tables *tables)
{
	const struct hashmap_entry *entry;

	for (size_t position = 0; (entry = hashmap_next(&tables->by_object, &position));)
		table_free(entry->value);
	hashmap_done(&tables->by_object);
}
