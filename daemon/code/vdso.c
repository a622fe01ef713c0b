#include "daemon/code/vdso.h"

#include <sys/auxv.h>

#include "common/elf-image.h"
#include "daemon/code/proc-scan.h"

bool vdso_is_ours(const struct journal_map *map)
{
	return (map->start > UINT32_MAX) == (getauxval(AT_SYSINFO_EHDR) > UINT32_MAX);
}

int vdso_image(struct buffer *image)
{
	CLEANUP(buffer_done) struct buffer copy = {0};
	const void *start = (const void *)getauxval(AT_SYSINFO_EHDR);
	struct maps_line line;
	int r = maps_find_own(start, &line);

	if (r >= 0)
		r = buffer_append(&copy, start, line.end - line.start);
	return r < 0 ? r : elf_image_build(copy.data, copy.size, UINT64_MAX, image);
}
