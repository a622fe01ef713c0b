#include "daemon/code/user/supplied-code.h"

#include <sys/auxv.h>

#include "common/elf/image.h"
#include "daemon/code/user/probe-trampoline.h"
#include "daemon/sys/proc-scan.h"

enum supplied_code supplied_code_of(const struct journal_map *map)
{
	if (map->kind == MAP_KIND_SPECIAL)
		return streq(map->name, PROBE_PAGE_NAME) ? SUPPLIED_PROBE_TRAMPOLINE : SUPPLIED_NONE;
	if (map->kind != MAP_KIND_VDSO)
		return SUPPLIED_NONE;
	return (map->start > UINT32_MAX) == (getauxval(AT_SYSINFO_EHDR) > UINT32_MAX) ? SUPPLIED_VDSO
										      : SUPPLIED_VDSO_32;
}

static int own_vdso_image(struct buffer *image)
{
	CLEANUP(buffer_done) struct buffer copy = {0};
	const void *start = (const void *)getauxval(AT_SYSINFO_EHDR);
	struct maps_line line;
	int r = maps_find_own(start, &line);

	if (r >= 0)
		r = buffer_append(&copy, start, line.end - line.start);
	return r < 0 ? r : elf_image_build(copy.data, copy.size, UINT64_MAX, image);
}

static struct code_result build_into_cache(struct cache *cache, int (*build)(struct buffer *image))
{
	CLEANUP(buffer_done) struct buffer image = {0};
	struct code_result result = {.status = CODE_COPIED};
	int r = build(&image);

	if (r < 0)
		return (struct code_result){.status = r == -EACCES ? CODE_DENIED : CODE_UNREADABLE};
	r = cache_add_image(cache, &image, &result.digest);
	return r < 0 ? (struct code_result){.status = cache_failure(r)} : result;
}

struct code_result supplied_code_copy(struct supplied_images *images, const struct workbench *bench,
				      enum supplied_code code, const struct mapper mappers[MAPPERS_MAX])
{
	struct code_result *result = &images->results[code];

	if (cache_has(bench->cache, &result->digest))
		return *result;
	if (code == SUPPLIED_VDSO) {
		*result = build_into_cache(bench->cache, own_vdso_image);
	} else if (code == SUPPLIED_VDSO_32) {
		*result = (struct code_result){.status = CODE_GONE};
		for (size_t i = 0; i < MAPPERS_MAX && mappers[i].pid && result->status != CODE_COPIED; i++)
			*result = memory_copy_vdso(bench, &mappers[i]);
	} else if (result->status != CODE_DENIED && result->status != CODE_UNREADABLE) {
		/* The search takes long, and what the kernel has refused once it refuses again. */
		*result = build_into_cache(bench->cache, probe_trampoline_image);
	}
	return *result;
}
