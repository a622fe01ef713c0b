#include "common/elf/kernel-part.h"

#include "common/elf/its-thunks.h"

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
