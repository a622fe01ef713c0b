/* Code that the kernel puts into processes. No file holds it, and it is the same for all of them. */
#pragma once

#include "daemon/code/user/memory-copier.h"

enum supplied_code {
	SUPPLIED_NONE,
	SUPPLIED_VDSO, /* which the kernel patches at boot */
	SUPPLIED_VDSO_32,
	SUPPLIED_PROBE_TRAMPOLINE,
	SUPPLIED_KINDS,
};

/* What has been copied. All zeros at first. */
struct supplied_images {
	struct code_result results[SUPPLIED_KINDS];
};

enum supplied_code supplied_code_of(const struct journal_map *map);
/* Gets it into the cache, unless it is there. */
struct code_result supplied_code_copy(struct supplied_images *images, const struct workbench *bench,
				      enum supplied_code code, const struct mapper mappers[MAPPERS_MAX]);
