/* A map from 64-bit keys to pointers. All zeros is an empty map. It owns neither. */
#pragma once

#include "common/base/util.h"

struct hashmap_entry {
	uint64_t key;
	void *value; /* NULL in a free slot */
};

struct hashmap {
	struct hashmap_entry *entries;
	size_t count, capacity;
};

static inline size_t hashmap_home(const struct hashmap *map, uint64_t key)
{
	return ((key ^ key >> 32) * 0x9e3779b97f4a7c15 >> 32) & (map->capacity - 1);
}

static inline void *hashmap_get(const struct hashmap *map, uint64_t key)
{
	if (!map->count)
		return NULL;
	for (size_t i = hashmap_home(map, key);; i = (i + 1) & (map->capacity - 1))
		if (map->entries[i].key == key || !map->entries[i].value)
			return map->entries[i].value;
}

/*
 * For interning, where `key` is only a hash and may be shared. Gives the value for which the condition on
 * `item` holds, or else NULL, and then leaves in the variable `key` where to put it. Nothing may be removed.
 */
#define HASHMAP_FIND(map, key, item, condition)                                                              \
	({                                                                                                   \
		while (((item) = hashmap_get((map), (key))) && !(condition))                                 \
			(key)++;                                                                             \
		(item);                                                                                      \
	})

/* Adds or replaces. value is not NULL. Returns 0 or -ENOMEM. */
int hashmap_put(struct hashmap *map, uint64_t key, void *value);
/* Returns the value that the key had, or NULL. */
void *hashmap_remove(struct hashmap *map, uint64_t key);
/* Iterates in no order, from *position = 0 until it returns NULL. The map must not change meanwhile. */
struct hashmap_entry *hashmap_next(const struct hashmap *map, size_t *position);
void hashmap_done(struct hashmap *map);
/* Calls free() on every value first. */
void hashmap_done_free(struct hashmap *map);
