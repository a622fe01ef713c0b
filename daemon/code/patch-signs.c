#include "daemon/code/patch-signs.h"

/* A program that patches its own code makes it writable, and then read-only again. */
static bool was_writable(const struct history *history, const struct journal_map *map)
{
	struct region before;

	if (map->flags & MAP_FLAG_MUTABLE)
		return true;
	history_find(history, map->pid, map->start, map->header.time - 1, &before);
	return before.mapping && before.mapping->map->flags & MAP_FLAG_MUTABLE &&
	       before.mapping->map->device == map->device && before.mapping->map->inode == map->inode;
}

/* Whether what was at this address then is a mapping of which this map is a part, protected anew. */
static bool reprotects(const struct history *history, const struct journal_map *map, uint64_t address,
		       uint64_t time)
{
	struct region region;

	history_find(history, map->pid, address, time, &region);

	const struct journal_map *whole = region.mapping ? region.mapping->map : NULL;

	if (!whole || whole->device != map->device || whole->inode != map->inode ||
	    whole->start - whole->offset != map->start - map->offset ||
	    !range_fits(map->start - whole->start, map->size, whole->size))
		return false;
	/* A library can also be closed, and opened again in the same place. */
	return whole->size > map->size || history_is_executable(history, whole);
}

bool may_be_patched(const struct history *history, const struct journal_map *map, bool traced)
{
	uint64_t time = map->header.time;

	/* A scan lists again what was there before it. */
	if (history_life(history, map->pid, time).from == time)
		return was_writable(history, map);
	/* A patch changes no name. */
	return was_writable(history, map) ||
	       (traced && (reprotects(history, map, map->start, time - 1) ||
			   reprotects(history, map, map->start - 1, time) ||
			   reprotects(history, map, map->start + map->size, time)));
}
