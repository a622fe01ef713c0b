#include "lib/trace/block-graph.h"

#include "lib/symbols/roles.h"

enum { SLAB_SIZE = 256 * 1024, BLOCK_INSTRUCTIONS_MAX = 255 };

struct block_slab {
	struct block_slab *previous;
	size_t used;
	uint64_t memory[SLAB_SIZE / sizeof(uint64_t)];
};

struct patched_block {
	struct block block, version;
	struct time_span span; /* of the version */
};

static void *allocate(struct block_graph *graph, size_t size)
{
	size_t words = align_up(size, sizeof(uint64_t)) / sizeof(uint64_t);
	struct block_slab *slab = graph->slabs;

	if (!slab || slab->used + words > ARRAY_SIZE(slab->memory)) {
		slab = calloc(1, sizeof(*slab));
		if (!slab)
			return NULL;
		slab->previous = graph->slabs;
		graph->slabs = slab;
	}
	slab->used += words;
	return &slab->memory[slab->used - words];
}

static uint64_t find_task_switch(const struct code_region *code)
{
	if (code->region.mapping->map->kind != MAP_KIND_KERNEL || !code->object)
		return UINT64_MAX;

	const struct object_symbol *symbol = object_symbol_named(code->object, TASK_SWITCH_FUNCTION);

	return symbol ? symbol->offset : UINT64_MAX;
}

struct code_section *graph_section(struct block_graph *graph, const struct code_region *code, unsigned mode)
{
	const struct mapping *mapping = code->region.mapping;
	/* Pokes belong to a mapping, so kernel code is not shared by object. */
	const void *owner = mapping->map->pid == KERNEL_PID ? (const void *)mapping : code->object;
	uint64_t start = code->region.start - code->bias, size = code->region.end - code->region.start;
	uint64_t key = (uintptr_t)owner + start * 31 + size * 961;
	struct code_section *first = hashmap_get(&graph->sections, key), *section;

	for (section = first; section; section = section->sibling)
		if (section->owner == owner && section->start == start && section->size == size &&
		    section->mode == mode)
			return section;

	section = allocate(graph, sizeof(*section));
	if (!section || hashmap_put(&graph->sections, key, section) < 0)
		return NULL;
	*section = (struct code_section){.start = start,
					 .size = size,
					 .mode = mode,
					 .owner = owner,
					 .task_switch = find_task_switch(code),
					 .sibling = first};
	return section;
}

static bool is_always(struct time_span span)
{
	return span.from == 0 && span.until == TIME_NEVER;
}

/* Returns 0, or the kind of block that stands where there is no usable instruction. */
static int fetch(struct block_graph *graph, const struct code_section *section,
		 const struct code_region *code, uint64_t offset, uint64_t time,
		 struct instruction *instruction, struct time_span *span)
{
	uint64_t address = offset + code->bias;
	uint8_t bytes[INSTRUCTION_MAX];
	int size = code_read(graph->recording, code, address, time, bytes, sizeof(bytes), span);

	if (size < 0) {
		*span = (struct time_span){0, TIME_NEVER};
		return BLOCK_DAMAGED;
	}

	int r = instruction_recall(&graph->memo, bytes, (size_t)size, section->mode, instruction);

	if (r < 0)
		return r == -ENODATA ? BLOCK_MISSING : r == -ENOSYS ? BLOCK_UNKNOWN : BLOCK_DEAD_END;
	/* A poke in the bytes after the instruction is none of its business. */
	if (!is_always(*span))
		code_read(graph->recording, code, address, time, bytes, instruction->size, span);
	return instruction->trait == TRAIT_TRAPS ? BLOCK_DEAD_END : 0;
}

static void append(struct block *block, const struct instruction *instruction)
{
	block->size += instruction->size;
	block->last_size = instruction->size;
	block->instructions++;
	block->kind = instruction->branch;
	block->trait = instruction->trait;
	block->target = block->offset + block->size + (uint64_t)instruction->displacement;
}

static bool goes_on(const struct code_section *section, const struct block *block)
{
	return block->kind == BRANCH_NONE && block->trait == TRAIT_NONE &&
	       block->instructions < BLOCK_INSTRUCTIONS_MAX &&
	       block->offset + block->size - section->start < section->size;
}

/* Appends the instructions of one long read, as long as there is nothing unusual about them. */
static void append_plain(struct block_graph *graph, const struct code_section *section,
			 const struct code_region *code, struct block *block)
{
	uint8_t bytes[CODE_READ_MAX];
	struct instruction instruction;
	struct time_span span;
	int size = code_read(graph->recording, code, block->offset + block->size + code->bias,
			     code->region.span.from, bytes, sizeof(bytes), &span);

	for (int at = 0; at + INSTRUCTION_MAX <= size && is_always(span) && goes_on(section, block);
	     at += instruction.size) {
		if (instruction_recall(&graph->memo, bytes + at, INSTRUCTION_MAX, section->mode,
				       &instruction) < 0 ||
		    instruction.trait == TRAIT_TRAPS)
			return;
		append(block, &instruction);
	}
}

static struct block build(struct block_graph *graph, const struct code_section *section,
			  const struct code_region *code, uint64_t offset)
{
	struct block block = {.offset = offset, .kind = BRANCH_NONE};

	if (offset - section->start >= section->size)
		block.kind = BLOCK_OUTSIDE;
	while (goes_on(section, &block)) {
		append_plain(graph, section, code, &block);
		if (!goes_on(section, &block))
			break;

		struct instruction instruction;
		struct time_span span;
		int obstacle = fetch(graph, section, code, offset + block.size, code->region.span.from,
				     &instruction, &span);

		if (!is_always(span))
			obstacle = BLOCK_PATCHED;
		if (obstacle) {
			if (!block.instructions)
				block.kind = (uint8_t)obstacle;
			break;
		}
		append(&block, &instruction);
	}
	return block;
}

static uint8_t entrance_at(const struct code_region *code, uint64_t offset)
{
	const struct object_symbol *symbol = code->object ? object_symbol_at(code->object, offset) : NULL;
	const char *name = symbol ? object_symbol_name(code->object, symbol) : "";

	if (!*name || startswith(name, PADDING_PREFIX))
		return 0;
	if (offset != symbol->offset)
		return FLOW_TO_INSIDE;

	unsigned traits = traits_of_name(name, code->region.mapping->map->pid == KERNEL_PID,
					 NAME_RETURN_THUNK | NAME_MAY_RETURN_TWICE);

	return traits & NAME_RETURN_THUNK ? FLOW_TO_INSIDE : traits ? FLOW_TO_SETJMP : 0;
}

struct block *graph_block(struct block_graph *graph, struct code_section *section,
			  const struct code_region *code, uint64_t offset)
{
	struct block *block = hashmap_get(&section->blocks, offset);

	if (block)
		return block;

	struct block built = build(graph, section, code, offset);

	built.has_memos = built.kind == BRANCH_CALL && graph->recording->manifest.pt.return_compression;
	block = allocate(graph, built.kind == BLOCK_PATCHED ? sizeof(struct patched_block)
				: built.has_memos           ? sizeof(struct call_block)
							    : sizeof(*block));
	if (!block)
		return NULL;
	*block = built;
	if (graph->knows_functions && built.kind != BLOCK_OUTSIDE)
		block->entrance = entrance_at(code, offset);

	if (offset == section->task_switch) {
		struct block *hook = allocate(graph, sizeof(*hook));

		if (!hook)
			return NULL;
		*hook = (struct block){.next = {block}, .offset = offset, .kind = BLOCK_TASK_SWITCH};
		block = hook;
	}
	return hashmap_put(&section->blocks, offset, block) < 0 ? NULL : block;
}

struct block *block_version(struct block_graph *graph, const struct code_section *section,
			    const struct code_region *code, struct block *patched, uint64_t time,
			    struct time_span *span)
{
	struct patched_block *site = (struct patched_block *)patched;

	if (time < site->span.from || time >= site->span.until) {
		struct instruction instruction;
		int obstacle = fetch(graph, section, code, patched->offset, time, &instruction, &site->span);

		site->version = (struct block){.offset = patched->offset, .kind = (uint8_t)obstacle};
		if (!obstacle)
			append(&site->version, &instruction);
	}
	*span = site->span;
	return &site->version;
}

int block_instructions_before(struct block_graph *graph, const struct code_section *section,
			      const struct code_region *code, const struct block *block, uint64_t offset)
{
	uint64_t at = block->offset;
	int count = 0;

	for (; at < offset && count + 1 < block->instructions; count++) {
		struct instruction instruction;
		struct time_span span;

		if (fetch(graph, section, code, at, code->region.span.from, &instruction, &span))
			return -1;
		at += instruction.size;
	}
	return at == offset ? count : -1;
}

void graph_done(struct block_graph *graph)
{
	struct hashmap_entry *entry;

	for (size_t position = 0; (entry = hashmap_next(&graph->sections, &position));)
		for (struct code_section *section = entry->value; section; section = section->sibling)
			hashmap_done(&section->blocks);
	hashmap_done(&graph->sections);
	while (graph->slabs) {
		struct block_slab *slab = graph->slabs;

		graph->slabs = slab->previous;
		free(slab);
	}
}
