/* The layout of a kernel's structures, as its own BTF gives it. `types` may be NULL, which has nothing. */
#pragma once

#include "common/base/util.h"

struct btf;

struct member {
	uint64_t offset, size;
};

/* What to look up: "module.core_layout.base", or only "module" for the whole structure. */
struct member_query {
	const char *path;
	struct member *member;
};

/* Returns NULL, or the first path that this kernel does not have. The queries end with one without a path. */
const char *kernel_find_members(const struct btf *types, const struct member_query *queries);
/* Returns false if this kernel does not have it. */
bool kernel_find_enumerator(const struct btf *types, const char *type, const char *name, uint64_t *value);

enum { MODULE_CORE_TEXT, MODULE_INIT_TEXT, MODULE_TEXTS };

/* Of struct module. */
struct module_text_members {
	struct member start, size;
};

bool kernel_find_module_texts(const struct btf *types, struct module_text_members texts[MODULE_TEXTS]);
