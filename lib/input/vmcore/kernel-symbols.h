/* The kernel's own symbol table, unpacked from where VMCOREINFO says that it is. */
#pragma once

#include "common/elf/kallsyms.h"
#include "lib/input/vmcore/vmcore.h"

/* All zeros is an empty one. */
struct kernel_symbols {
	struct kallsym *items;
	size_t count;
	struct buffer names;
};

int kernel_symbols_read(struct vmcore *core, struct kernel_symbols *symbols, struct error *error);
/* NULL if there is none. A variable of each CPU may have the address 0. */
const struct kallsym *kernel_symbols_find(const struct kernel_symbols *symbols, const char *name);
/* 0 if there is none. */
uint64_t kernel_symbols_address(const struct kernel_symbols *symbols, const char *name);
void kernel_symbols_done(struct kernel_symbols *symbols);
