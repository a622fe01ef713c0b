/* The kcore_dir of `perf record --kcore`: the kernel's code and symbols as they were when perf started. */
#pragma once

#include "common/base/blob.h"
#include "common/base/error.h"
#include "common/format/journal/journal.h"
#include "lib/input/perf/header.h"

#define KCORE_FOLDER "kcore_dir"
#define KCORE_CODE_MAX GIB

struct perf_kcore;

/* In the recording's folder. -ENOENT if it has none. */
int perf_kcore_open(int folder, struct perf_kcore **kcore, struct error *error);
/* Whether a symbol of the kernel proper has this address: if not, the copy is of another boot. */
bool perf_kcore_has_symbol(const struct perf_kcore *kcore, const char *name, uint64_t address);
/* Whether this module or generated code was there when the copy was made. */
bool perf_kcore_has(const struct perf_kcore *kcore, const struct journal_map *map);
/* The object image of a range of addresses. */
int perf_kcore_image(const struct perf_kcore *kcore, uint64_t start, uint64_t size,
		     const struct perf_build_id *build_id, struct blob **image);
void perf_kcore_free(struct perf_kcore *kcore);
DEFINE_CLEANUP(struct perf_kcore *, perf_kcore_free)
