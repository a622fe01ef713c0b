/* Treaps. A map changes its own nodes in place, and copies any other before it changes it. */
#include "common/base/range-map.h"

/* Nodes are numbered from 1; 0 is none. */
struct range_node {
	uint64_t start, end;
	uint32_t value, left, right, owner;
};

/* The pointer holds until a node is added. */
static struct range_node *node_at(const struct range_pool *pool, uint32_t number)
{
	return &pool->nodes[number - 1];
}

static uint64_t priority(const struct range_pool *pool, uint32_t number)
{
	uint64_t z = node_at(pool, number)->start + pool->seed;

	z = (z ^ z >> 32) * 0xd6e8feb86659fd93;
	z = (z ^ z >> 32) * 0xd6e8feb86659fd93;
	return z ^ z >> 32;
}

static uint32_t add_node(struct range_pool *pool, uint32_t owner, struct range_node node)
{
	if (pool->count == UINT32_MAX || ARRAY_RESERVE(pool->nodes, pool->capacity, pool->count + 1) < 0) {
		pool->failed = true;
		return 0;
	}
	node.owner = owner;
	pool->nodes[pool->count++] = node;
	return pool->count;
}

static uint32_t own(struct range_pool *pool, uint32_t owner, uint32_t number)
{
	if (!number || node_at(pool, number)->owner == owner)
		return number;
	return add_node(pool, owner, *node_at(pool, number));
}

struct halves {
	uint32_t below, above;
};

/* A piece that straddles the address loses its upper part. */
static struct halves split(struct range_pool *pool, uint32_t owner, uint32_t tree, uint64_t address)
{
	struct halves halves = {0};

	tree = own(pool, owner, tree);
	if (!tree)
		return halves;
	if (node_at(pool, tree)->start < address) {
		halves = split(pool, owner, node_at(pool, tree)->right, address);
		node_at(pool, tree)->end = MIN(node_at(pool, tree)->end, address);
		node_at(pool, tree)->right = halves.below;
		halves.below = tree;
	} else {
		halves = split(pool, owner, node_at(pool, tree)->left, address);
		node_at(pool, tree)->left = halves.above;
		halves.above = tree;
	}
	return halves;
}

/* The facing edges of both trees must be the caller's own, as split() leaves them. */
static uint32_t join(struct range_pool *pool, uint32_t below, uint32_t above)
{
	if (!below || !above)
		return below ? below : above;
	if (priority(pool, below) > priority(pool, above)) {
		node_at(pool, below)->right = join(pool, node_at(pool, below)->right, above);
		return below;
	}
	node_at(pool, above)->left = join(pool, below, node_at(pool, above)->left);
	return above;
}

static uint32_t add_piece(struct range_pool *pool, uint32_t owner, struct range range)
{
	struct range_node node = {.start = range.start, .end = range.end, .value = range.value};

	return range.value && range.start < range.end ? add_node(pool, owner, node) : 0;
}

int range_map_set(struct range_pool *pool, struct range_map *map, struct range range)
{
	struct range rest;
	struct halves at_start, at_end;
	uint32_t above;

	if (range.start >= range.end)
		return 0;
	if (!map->owner)
		map->owner = ++pool->owners;
	rest = range_map_find(pool, *map, range.end - 1);
	rest.start = range.end;
	at_end = split(pool, map->owner, map->root, range.end);
	at_start = split(pool, map->owner, at_end.below, range.start);
	above = join(pool, add_piece(pool, map->owner, rest), at_end.above);
	above = join(pool, add_piece(pool, map->owner, range), above);
	map->root = join(pool, at_start.below, above);
	return pool->failed ? -ENOMEM : 0;
}

struct range_map range_map_share(struct range_map *map)
{
	map->owner = 0;
	return *map;
}

struct range range_map_find(const struct range_pool *pool, struct range_map map, uint64_t address)
{
	struct range hole = {.end = UINT64_MAX};

	for (uint32_t number = map.root; number;) {
		const struct range_node *node = node_at(pool, number);

		if (address < node->start) {
			hole.end = node->start;
			number = node->left;
		} else if (address >= node->end) {
			hole.start = node->end;
			number = node->right;
		} else {
			return (struct range){node->start, node->end, node->value};
		}
	}
	return hole;
}

void range_map_mark(const struct range_pool *pool, struct range_map map, bool *seen, bool *values)
{
	for (uint32_t number = map.root; number && !seen[number - 1]; number = node_at(pool, number)->right) {
		seen[number - 1] = true;
		values[node_at(pool, number)->value] = true;
		range_map_mark(pool, (struct range_map){.root = node_at(pool, number)->left}, seen, values);
	}
}

void range_pool_done(struct range_pool *pool)
{
	free(pool->nodes);
	*pool = (struct range_pool){.seed = pool->seed};
}
