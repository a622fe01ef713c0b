/* Has the helper make images out of the memory of live processes, and gets them into the cache. */
#pragma once

#include "daemon/code/user/file-copier.h"

/* What the thread that copies user code works with. */
struct workbench {
	struct helper *helper;
	struct cache *cache;
	struct file_copier *copier;
	uint64_t limit;       /* of one image */
	uint64_t hung_device; /* a filesystem that is best left alone, or 0; may be set */
};

void file_query_for(const struct journal_map *map, int32_t pid, struct file_query *query);

/* All anonymous and shared code of a process, by address, with its names; or only the names. */
struct code_result memory_copy_generated(const struct workbench *bench, int32_t pid, bool with_code);
/*
 * A privately mapped file, with what pid has written to it. Unless `always` is set, it returns false, and
 * leaves the result alone, if no such write is seen.
 */
bool memory_copy_patched(const struct workbench *bench, const struct journal_map *map, int32_t pid,
			 bool always, struct code_result *result);
/* The vDSO of a 32-bit process. */
struct code_result memory_copy_vdso(const struct workbench *bench, const struct mapper *mapper);
