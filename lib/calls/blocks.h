/* The instructions of executed ranges, read once for each range that recurs. */
#pragma once

#include "common/base/hashmap.h"
#include "lib/symbols/symbols.h"
#include "lib/trace/flow.h"

struct block_instruction {
	uint32_t offset; /* from the block's start */
	uint8_t size, branch;
};

struct block {
	struct flow_event range; /* as it first ran */
	int32_t pid;
	struct time_span span;       /* in which its code was mapped */
	const struct object *object; /* may be NULL */
	uint64_t bias;               /* as in a code_region */
	void *data;                  /* the owner's; freed with the block */
	uint32_t count;              /* fewer than the range has, if its code cannot be read back */
	struct block_instruction instructions[];
};

struct blocks {
	struct recording *recording;
	struct symbolizer *symbolizer;
	struct hashmap all;
};

/* NULL if memory ran out. */
struct block *blocks_get(struct blocks *blocks, int32_t pid, const struct flow_event *range);
void blocks_done(struct blocks *blocks);
