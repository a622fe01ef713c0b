/* A run of code outside the kernel proper: a module's text, a BPF program, a trampoline. */
#pragma once

#include "common/elf/kallsyms.h"
#include "common/format/journal/journal.h"

struct kernel_part {
	enum map_kind kind;
	const char *name;
	uint64_t start, size;
	const struct kallsym *symbols; /* of a module */
	size_t symbol_count;
	struct object_info info; /* of a module: only the build id, if it is known */
};

/* Takes the build id from ELF notes as the kernel keeps them. False if there is none. */
bool kernel_notes_build_id(const uint8_t *notes, size_t size, struct object_info *info);
/* `kernel` with the part's build id in place of its own. */
struct object_info kernel_part_info(const struct kernel_part *part, const struct object_info *kernel);

/* Adds a module's symbols, the names of thunks, or else the part's own name. `bytes` may be NULL. */
int kernel_part_add_names(struct object_builder *builder, const struct kernel_part *part,
			  const uint8_t *bytes);
/* Appends a JOURNAL_MAP or a JOURNAL_UNMAP of the part. */
int kernel_part_journal(const struct kernel_part *part, enum journal_type type, uint64_t time,
			uint64_t code_id, struct buffer *journal);
