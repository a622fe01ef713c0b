#include "common/elf/kernel-part.h"

#include <elf.h>

#include "common/elf/its-thunks.h"

bool kernel_notes_build_id(const uint8_t *notes, size_t size, struct object_info *info)
{
	Elf32_Nhdr note;

	for (uint64_t at = 0; range_fits(at, sizeof(note), size);) {
		memcpy(&note, notes + at, sizeof(note));

		uint64_t name = at + sizeof(note), value = name + align_up(note.n_namesz, 4);

		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    note.n_descsz <= BUILD_ID_MAX && range_fits(value, note.n_descsz, size) &&
		    memcmp(notes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0) {
			memcpy(info->build_id, notes + value, note.n_descsz);
			info->build_id_size = note.n_descsz;
			return true;
		}
		at = value + align_up(note.n_descsz, 4);
	}
	return false;
}

struct object_info kernel_part_info(const struct kernel_part *part, const struct object_info *kernel)
{
	struct object_info info = part->info;

	info.machine = kernel->machine;
	info.word_size = kernel->word_size;
	return info;
}

/* Every module has these two, as aliases of functions with names of their own. */
static int add_module_symbol(struct object_builder *builder, const struct kallsym *symbol)
{
	if (streq(symbol->name, "init_module") || streq(symbol->name, "cleanup_module"))
		return object_add_symbol(builder, symbol->address, 0, symbol->name, RANK_LABEL);
	return kallsyms_add(builder, symbol);
}

int kernel_part_add_names(struct object_builder *builder, const struct kernel_part *part,
			  const uint8_t *bytes)
{
	int r = 0;

	if (part->kind == MAP_KIND_THUNKS && part->size == ITS_PAGE_SIZE && bytes)
		return its_thunks_add_names(builder, part->start, bytes);
	if (part->kind != MAP_KIND_MODULE)
		return object_add_symbol(builder, part->start, part->size, part->name, RANK_GLOBAL);
	for (size_t i = 0; r >= 0 && i < part->symbol_count; i++)
		r = add_module_symbol(builder, &part->symbols[i]);
	return r < 0 ? r : object_add_boundary(builder, part->start + part->size);
}

int kernel_part_journal(const struct kernel_part *part, enum journal_type type, uint64_t time,
			uint64_t code_id, struct buffer *journal)
{
	struct journal_map map = {
		.header = {.type = type, .time = time},
		.pid = KERNEL_PID,
		.kind = part->kind,
		.start = part->start,
		.size = part->size,
		.offset = part->start,
		.code_id = type == JOURNAL_MAP ? code_id : 0,
	};

	return journal_append(journal, &map, sizeof(map), part->name, strlen(part->name) + 1);
}
