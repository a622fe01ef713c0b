/* An object image is this header, the extents, the symbols, their names, and the extents' bytes. */
#pragma once

#include "common/format/object.h"

#define OBJECT_MAGIC "LBKIMAGE"

struct object_header {
	char magic[8];
	struct object_info info;
	uint32_t extent_count, symbol_count, strings_size;
};

_Static_assert(sizeof(struct object_header) == 56 && sizeof(struct object_extent) == 40 &&
		       sizeof(struct object_symbol) == 16,
	       "these are stored as they are");

static inline uint64_t symbols_position(const struct object_header *header)
{
	return sizeof(*header) + (uint64_t)header->extent_count * sizeof(struct object_extent);
}

static inline uint64_t strings_position(const struct object_header *header)
{
	return symbols_position(header) + (uint64_t)header->symbol_count * sizeof(struct object_symbol);
}

static inline uint64_t tables_end(const struct object_header *header)
{
	return strings_position(header) + header->strings_size;
}
