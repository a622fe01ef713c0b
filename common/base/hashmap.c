#include "common/base/hashmap.h"

#include <assert.h>

static struct hashmap_entry *slot_for(const struct hashmap *map, uint64_t key)
{
	size_t i = hashmap_home(map, key);

	while (map->entries[i].value && map->entries[i].key != key)
		i = (i + 1) & (map->capacity - 1);
	return &map->entries[i];
}

static int grow(struct hashmap *map)
{
	struct hashmap grown = {.count = map->count, .capacity = MAX(2 * map->capacity, 16)};

	grown.entries = calloc(grown.capacity, sizeof(*grown.entries));
	if (!grown.entries)
		return -ENOMEM;
	for (size_t i = 0; i < map->capacity; i++)
		if (map->entries[i].value)
			*slot_for(&grown, map->entries[i].key) = map->entries[i];
	free(map->entries);
	*map = grown;
	return 0;
}

int hashmap_put(struct hashmap *map, uint64_t key, void *value)
{
	assert(value);
	if (map->count >= map->capacity / 2 && grow(map) < 0)
		return -ENOMEM;

	struct hashmap_entry *slot = slot_for(map, key);

	map->count += !slot->value;
	*slot = (struct hashmap_entry){key, value};
	return 0;
}

void *hashmap_remove(struct hashmap *map, uint64_t key)
{
	if (!map->count)
		return NULL;

	size_t mask = map->capacity - 1, hole = (size_t)(slot_for(map, key) - map->entries);
	void *value = map->entries[hole].value;

	if (!value)
		return NULL;
	/* Close the hole, or the entries that probed past it could no longer be found. */
	for (size_t i = (hole + 1) & mask; map->entries[i].value; i = (i + 1) & mask) {
		if (((i - hashmap_home(map, map->entries[i].key)) & mask) >= ((i - hole) & mask)) {
			map->entries[hole] = map->entries[i];
			hole = i;
		}
	}
	map->entries[hole] = (struct hashmap_entry){0};
	map->count--;
	return value;
}

struct hashmap_entry *hashmap_next(const struct hashmap *map, size_t *position)
{
	while (*position < map->capacity)
		if (map->entries[(*position)++].value)
			return &map->entries[*position - 1];
	return NULL;
}

void hashmap_done(struct hashmap *map)
{
	free(map->entries);
	*map = (struct hashmap){0};
}

void hashmap_done_free(struct hashmap *map)
{
	for (size_t i = 0; i < map->capacity; i++)
		free(map->entries[i].value);
	hashmap_done(map);
}
