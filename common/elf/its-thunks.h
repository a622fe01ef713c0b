/*
 * Against indirect target selection (ITS), x86 turns an indirect branch into a direct one to a thunk of its
 * own. The kernel and each module have pages of these, with no symbol and no record. Only those branches lead
 * to them.
 */
#pragma once

#include "common/elf/kernel-memory.h"

/* A page's mapping is named after its owner: a module, or the kernel proper. */
#define ITS_THUNKS_SUFFIX ".its_thunks"
#define ITS_KERNEL_OWNER "vmlinux"

enum { ITS_PAGE_SIZE = 4096, ITS_NAME_SIZE = MODULE_NAME_SIZE + sizeof(ITS_THUNKS_SUFFIX) };

/* All zeros is an empty one. */
struct its_pages {
	uint64_t *addresses;
	size_t count, capacity;
};

/* Adds the pages that this text branches to, unless they are listed. Text that cannot be read is left out. */
int its_thunks_find(const struct kernel_memory *memory, const struct kernel_part *text,
		    struct its_pages *pages);
void its_pages_done(struct its_pages *pages);

/* Names each thunk as the kernel names the one in its own text for that register. */
int its_thunks_add_names(struct object_builder *builder, uint64_t address, const uint8_t page[ITS_PAGE_SIZE]);

static inline struct kernel_part its_thunks_part(const char *name, uint64_t address)
{
	return (struct kernel_part){
		.kind = MAP_KIND_THUNKS, .name = name, .start = address, .size = ITS_PAGE_SIZE};
}
