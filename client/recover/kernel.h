/* A crashed kernel: its memory, its symbols, and the layout of its structures as its own BTF gives it. */
#pragma once

#include "client/recover/kernel-symbols.h"

struct btf;

struct kernel {
	struct vmcore *core;
	struct kernel_symbols symbols; /* empty if they cannot be had */
	struct btf *types;             /* NULL likewise */
	struct error lack;             /* then, why */
};

/* Fails only if the dump cannot be read at all. */
int kernel_open(const char *path, uint64_t keep_free, struct kernel *kernel, struct error *error);
void kernel_done(struct kernel *kernel);

struct member {
	uint64_t offset, size;
};

/* What to look up: "module.core_layout.base", or only "module" for the whole structure. */
struct member_query {
	const char *path;
	struct member *member;
};

/* Returns NULL, or the first path that this kernel does not have. The queries end with one without a path. */
const char *kernel_find_members(const struct kernel *kernel, const struct member_query *queries);
/* Returns false if this kernel does not have it. */
bool kernel_find_enumerator(const struct kernel *kernel, const char *type, const char *name, uint64_t *value);

/* Of a structure at this address. 0 if it is not in the dump. */
static inline uint64_t kernel_value(const struct kernel *kernel, uint64_t structure, struct member member)
{
	return vmcore_value(kernel->core, structure + member.offset, member.size);
}

static inline uint64_t kernel_address(const struct kernel *kernel, const char *symbol)
{
	return kernel_symbols_address(&kernel->symbols, symbol);
}
