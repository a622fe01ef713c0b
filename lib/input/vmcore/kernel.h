/* A crashed kernel: its memory, its symbols, and the layout of its structures as its own BTF gives it. */
#pragma once

#include "common/elf/kernel-types.h"
#include "lib/input/vmcore/kernel-symbols.h"

struct kernel {
	struct vmcore *core;
	struct kernel_symbols symbols; /* empty if they cannot be had */
	struct btf *types;             /* NULL likewise */
	struct error lack;             /* then, why */
	struct shortage shortage;
};

/* Fails only if the dump cannot be read at all. */
int kernel_open(const char *path, uint64_t keep_free, struct kernel *kernel, struct error *error);
/* Frees the symbols and types, which are large. */
void kernel_keep_only_memory(struct kernel *kernel);
void kernel_done(struct kernel *kernel);

/* Of a structure at this address. 0 if it is not in the dump. */
static inline uint64_t kernel_value(const struct kernel *kernel, uint64_t structure, struct member member)
{
	return vmcore_value(kernel->core, structure + member.offset, member.size);
}

static inline uint64_t kernel_address(const struct kernel *kernel, const char *symbol)
{
	return kernel_symbols_address(&kernel->symbols, symbol);
}
