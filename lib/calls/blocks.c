#include "lib/calls/blocks.h"

#include "lib/trace/range-walk.h"

static bool is_block_of(const struct block *block, int32_t pid, const struct flow_event *range)
{
	return block->range.start == range->start && block->range.from == range->from &&
	       block->range.instructions == range->instructions && block->range.branch == range->branch &&
	       block->pid == pid && range->time >= block->span.from && range->time < block->span.until;
}

static struct block *block_new(const struct blocks *blocks, int32_t pid, const struct flow_event *range)
{
	struct block *block = malloc(sizeof(*block) + range->instructions * sizeof(*block->instructions));
	const struct code_region *code = symbolizer_code(blocks->symbolizer, pid, range->start, range->time);
	struct range_walk walk = {
		.recording = blocks->recording, .symbolizer = blocks->symbolizer, .range = range, .pid = pid};
	struct instruction instruction;

	if (!block)
		return NULL;
	*block = (struct block){*range, pid, code->region.span, code->object, code->bias, NULL, 0};
	while (range_walk_next(&walk) > 0 &&
	       instruction_decode(walk.bytes, walk.size, range->flags, &instruction) >= 0)
		block->instructions[block->count++] = (struct block_instruction){
			(uint32_t)(walk.address - range->start), walk.size, instruction.branch};
	return block;
}

struct block *blocks_get(struct blocks *blocks, int32_t pid, const struct flow_event *range)
{
	if (is_kernel_address(blocks->recording, range->start))
		pid = KERNEL_PID;

	uint64_t key = (range->start * 0x9e3779b97f4a7c15 + range->from) * 0x9e3779b97f4a7c15 +
		       ((uint64_t)pid << 32);
	struct block *block;

	if (HASHMAP_FIND(&blocks->all, key, block, is_block_of(block, pid, range)))
		return block;
	block = block_new(blocks, pid, range);
	if (block && hashmap_put(&blocks->all, key, block) == 0)
		return block;
	free(block);
	return NULL;
}

void blocks_done(struct blocks *blocks)
{
	struct hashmap_entry *entry;

	for (size_t position = 0; (entry = hashmap_next(&blocks->all, &position));)
		free(((struct block *)entry->value)->data);
	hashmap_done_free(&blocks->all);
}
