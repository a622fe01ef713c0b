#include "common/elf/kernel-memory.h"

enum { PROGRAMS_MAX = 262144, NAME_SIZE = 512 };

static const struct member list_next = {0, sizeof(uint64_t)},
			   list_prev = {sizeof(uint64_t), sizeof(uint64_t)};

uint64_t kernel_memory_value(const struct kernel_memory *memory, uint64_t structure, struct member member)
{
	uint64_t value = 0;

	if (member.size > sizeof(value) ||
	    memory->read(memory->source, structure + member.offset, &value, member.size) < 0)
		return 0;
	return value;
}

int kernel_list_walk(const struct kernel_memory *memory, uint64_t head, size_t limit,
		     int (*visit)(void *context, uint64_t node), void *context)
{
	for (uint64_t node = head, next;; node = next) {
		next = kernel_memory_value(memory, node, list_next);
		/*
		 * What was read of a live entry holds if the next one still links back to it. A crash may
		 * have come between the two stores of an insertion, and the forward links are whole then.
		 */
		if (!next || (memory->live && kernel_memory_value(memory, next, list_prev) != node))
			return -ENODATA;
		if (next == head)
			return 0;

		int r = limit-- ? visit(context, next) : -E2BIG;

		if (r != 0)
			return r;
	}
}

bool kernel_find_bpf_symbol(const struct btf *types, struct bpf_symbol_members *members)
{
	const struct member_query queries[] = {
		{"bpf_ksym.lnode", &members->node},
		{"bpf_ksym.name", &members->name},
		{"bpf_ksym.start", &members->start},
		{"bpf_ksym.end", &members->end},
		{0},
	};

	if (!kernel_find_members(types, queries))
		return true;
	*members = (struct bpf_symbol_members){0};
	return false;
}

struct bpf_walk {
	const struct kernel_memory *memory;
	const struct bpf_symbol_members *members;
	int (*visit)(void *context, const struct kernel_part *part);
	void *context;
};

static int visit_bpf_symbol(void *context, uint64_t node)
{
	const struct bpf_walk *walk = context;
	const struct kernel_memory *memory = walk->memory;
	const struct bpf_symbol_members *members = walk->members;
	uint64_t symbol = node - members->node.offset;
	uint64_t start = kernel_memory_value(memory, symbol, members->start);
	uint64_t size = saturating_sub(kernel_memory_value(memory, symbol, members->end), start);
	char name[NAME_SIZE + 1] = "";

	if (!start || (memory->live && !size) ||
	    memory->read(memory->source, symbol + members->name.offset, name,
			 MIN(members->name.size, NAME_SIZE)) < 0)
		return -ENODATA;
	return walk->visit(
		walk->context,
		&(struct kernel_part){.kind = MAP_KIND_BPF, .name = name, .start = start, .size = size});
}

int kernel_bpf_walk(const struct kernel_memory *memory, uint64_t head,
		    const struct bpf_symbol_members *members,
		    int (*visit)(void *context, const struct kernel_part *part), void *context)
{
	return kernel_list_walk(memory, head, PROGRAMS_MAX, visit_bpf_symbol,
				&(struct bpf_walk){memory, members, visit, context});
}
