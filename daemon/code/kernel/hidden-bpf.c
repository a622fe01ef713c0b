#include "daemon/code/kernel/hidden-bpf.h"

#include "common/base/io.h"
#include "common/base/parse.h"
#include "common/elf/filter-event.h"

#if defined(__aarch64__)
#define TRAP 0xd4202000
#else
#define TRAP 0xcccccccc
#endif

/* A program starts a chunk with two words: its size, and a trap. Free chunks hold only traps. */
enum { CHUNK_SIZE = 64, PACK_SIZE_FOR_EACH_NODE = 2 * MIB };
enum { WALK_ATTEMPTS = 5, LIST_MAX = 262144, NAME_SIZE = 512 };

struct search {
	const struct kcore *kcore;
	const struct kernel_layout *layout;
	struct kernel_scan *scan;
	size_t named_count; /* of the scan's parts, which come first */
};

static uint64_t pointer_at(const struct search *search, uint64_t address)
{
	return kcore_value(search->kcore, address, (struct member){0, sizeof(uint64_t)});
}

/* The list changes as it is read. What was read of an entry holds if the next one still links back to it. */
static int walk_once(struct search *search, uint64_t head, int (*visit)(struct search *, uint64_t node))
{
	uint64_t node = head;

	for (size_t count = 0; count < LIST_MAX; count++) {
		int r = node == head ? 0 : visit(search, node);
		uint64_t next = pointer_at(search, node);

		if (r < 0)
			return r;
		if (pointer_at(search, next + sizeof(uint64_t)) != node)
			return -EAGAIN;
		if (next == head)
			return 0;
		node = next;
	}
	return -E2BIG;
}

static int walk(const struct kernel_copier *copier, struct kernel_scan *scan, uint64_t head,
		int (*visit)(struct search *, uint64_t node))
{
	struct search search = {copier->kcore, &copier->layout, scan, scan->part_count};
	int r = -EAGAIN;

	for (int attempt = 0; r == -EAGAIN && attempt < WALK_ATTEMPTS; attempt++) {
		r = walk_once(&search, head, visit);
		if (r < 0)
			scan->part_count = search.named_count;
	}
	return r;
}

static int add_program(struct search *search, uint64_t node)
{
	const struct kernel_layout *layout = search->layout;
	uint64_t symbol = node - layout->bpf_symbol.node.offset;
	uint64_t start = kcore_value(search->kcore, symbol, layout->bpf_symbol.start);
	uint64_t end = kcore_value(search->kcore, symbol, layout->bpf_symbol.end);
	char name[NAME_SIZE + 1] = "";

	if (end <= start || kcore_read(search->kcore, symbol + layout->bpf_symbol.name.offset, name,
				       MIN(layout->bpf_symbol.name.size, NAME_SIZE)) < 0)
		return -EAGAIN;
	return kernel_scan_add_part(search->scan, (struct kernel_part){.kind = MAP_KIND_BPF,
								       .name = name,
								       .start = start,
								       .size = end - start});
}

int hidden_bpf_add_programs(const struct kernel_copier *copier, struct kernel_scan *scan)
{
	for (size_t i = 0; i < scan->part_count; i++)
		if (scan->parts[i].kind == MAP_KIND_BPF)
			return 0;
	return scan->bpf_symbols && copier->layout.bpf_symbol.node.size
		       ? walk(copier, scan, scan->bpf_symbols, add_program)
		       : -EOPNOTSUPP;
}

/* A part whose size is only an upper bound must not hide its neighbours, so its start alone counts. */
static bool is_named(const struct search *search, uint64_t start, uint64_t size)
{
	for (size_t i = 0; i < search->named_count; i++)
		if (search->scan->parts[i].start - start < size)
			return true;
	return false;
}

static size_t pack_size(void)
{
	struct cpu_mask nodes;
	char list[4096];
	size_t count = 0;

	if (read_line(list, sizeof(list), "/sys/devices/system/node/possible") >= 0 &&
	    parse_cpu_list(list, &nodes) >= 0)
		for (int node = 0; node < CPUS_MAX; node++)
			count += cpu_mask_has(&nodes, node);
	return MAX(count, 1U) * PACK_SIZE_FOR_EACH_NODE;
}

static int add_filters_of_pack(struct search *search, uint64_t node)
{
	const struct kernel_layout *layout = search->layout;
	uint64_t pack = kcore_value(search->kcore, node - layout->bpf_program.pack_node.offset,
				    layout->bpf_program.pack_memory);
	size_t size = pack_size();
	CLEANUP(freep) uint32_t *words = malloc(size);
	int r = !words ? -ENOMEM : kcore_read(search->kcore, pack, words, size) < 0 ? -EAGAIN : 0;

	for (size_t at = 0, step; r >= 0 && at < size; at += step) {
		step = words[at / sizeof(*words)];
		if (!step || step % CHUNK_SIZE || step > size - at || words[at / sizeof(*words) + 1] != TRAP)
			step = CHUNK_SIZE;
		else if (!is_named(search, pack + at, step))
			r = kernel_scan_add_part(search->scan, (struct kernel_part){.kind = MAP_KIND_BPF,
										    .name = FILTER_NAME,
										    .start = pack + at,
										    .size = step});
	}
	return r;
}

int hidden_bpf_add_filters(const struct kernel_copier *copier, struct kernel_scan *scan)
{
	return scan->bpf_packs ? walk(copier, scan, scan->bpf_packs, add_filters_of_pack) : -EOPNOTSUPP;
}
