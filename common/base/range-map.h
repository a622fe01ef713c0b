/* Maps from address ranges to values, which are copied in constant time by sharing their nodes. */
#pragma once

#include "common/base/util.h"

struct range {
	uint64_t start, end;
	uint32_t value; /* 0 in a hole */
};

/* Holds the nodes of many maps. All zeros, but for the seed, is an empty pool. */
struct range_pool {
	struct range_node *nodes;
	size_t count, capacity;
	uint64_t seed; /* balances the trees; whoever chooses the ranges must not know it */
	uint32_t owners;
	bool failed;
};

/* All zeros is an empty map. */
struct range_map {
	uint32_t root, owner;
};

/* Replaces whatever was in the range; value 0 erases. After -ENOMEM the pool can only be released. */
int range_map_set(struct range_pool *pool, struct range_map *map, struct range range);

/* Returns a copy. Later changes to either do not show in the other. */
struct range_map range_map_share(struct range_map *map);

/* The piece or the hole around an address. */
struct range range_map_find(const struct range_pool *pool, struct range_map map, uint64_t address);

/*
 * Sets values[v] for each value v in the map. `seen` has a flag for each of the pool's `count` nodes, so that
 * what several maps share is walked once.
 */
void range_map_mark(const struct range_pool *pool, struct range_map map, bool *seen, bool *values);

void range_pool_done(struct range_pool *pool);
