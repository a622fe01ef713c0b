#include "daemon/code/kernel/hidden-bpf.h"

#include "common/base/io.h"
#include "common/base/parse.h"
#include "common/elf/filter-event.h"
#include "daemon/sys/machine.h"

#if defined(__aarch64__)
#define TRAP 0xd4202000
#else
#define TRAP 0xcccccccc
#endif

/* A program starts a chunk with two words: its size, and a trap. Free chunks hold only traps. */
enum { CHUNK_SIZE = 64, PACK_SIZE_FOR_EACH_NODE = 2 * MIB };
enum { WALK_ATTEMPTS = 5, PACKS_MAX = 262144 };

struct search {
	const struct kernel_copier *copier;
	struct kernel_scan *scan;
	size_t named_count; /* of the scan's parts, which come first */
	size_t pack_size;
};

/* The kernel's lists change as they are read, and a walk that meets a change must start again. */
static int walk_until_steady(struct search *search,
			     int (*walk)(const struct kernel_memory *memory, struct search *search))
{
	const struct kernel_memory memory = kcore_memory(search->copier->kcore);
	int r = -ENODATA;

	search->named_count = search->scan->part_count;
	for (int attempt = 0; r == -ENODATA && attempt < WALK_ATTEMPTS; attempt++) {
		r = walk(&memory, search);
		if (r < 0)
			search->scan->part_count = search->named_count;
	}
	return r;
}

static int add_program(void *scan, const struct kernel_part *part)
{
	return kernel_scan_add_part(scan, *part);
}

static int walk_programs(const struct kernel_memory *memory, struct search *search)
{
	return kernel_bpf_walk(memory, search->scan->bpf_symbols, &search->copier->layout.bpf_symbol,
			       add_program, search->scan);
}

int hidden_bpf_add_programs(const struct kernel_copier *copier, struct kernel_scan *scan)
{
	for (size_t i = 0; i < scan->part_count; i++)
		if (scan->parts[i].kind == MAP_KIND_BPF)
			return 0;
	return scan->bpf_symbols && copier->layout.bpf_symbol.node.size
		       ? walk_until_steady(&(struct search){.copier = copier, .scan = scan}, walk_programs)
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
	bool known = read_line(list, sizeof(list), "/sys/devices/system/node/possible") >= 0 &&
		     parse_cpu_list(list, &nodes) >= 0;
	size_t count = known ? cpu_mask_size(&nodes) : 0;

	return MAX(count, 1U) * PACK_SIZE_FOR_EACH_NODE;
}

static int add_filters_of_pack(void *context, uint64_t node)
{
	const struct search *search = context;
	const struct kcore *kcore = search->copier->kcore;
	const struct kernel_layout *layout = &search->copier->layout;
	uint64_t pack = kcore_value(kcore, node - layout->bpf_program.pack_node.offset,
				    layout->bpf_program.pack_memory);
	size_t size = search->pack_size;
	CLEANUP(freep) uint32_t *words = malloc(size);
	int r = !words ? -ENOMEM : kcore_read(kcore, pack, words, size) < 0 ? -ENODATA : 0;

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

static int walk_packs(const struct kernel_memory *memory, struct search *search)
{
	return kernel_list_walk(memory, search->scan->bpf_packs, PACKS_MAX, add_filters_of_pack, search);
}

int hidden_bpf_add_filters(const struct kernel_copier *copier, struct kernel_scan *scan)
{
	if (!scan->bpf_packs)
		return -EOPNOTSUPP;
	return walk_until_steady(&(struct search){.copier = copier, .scan = scan, .pack_size = pack_size()},
				 walk_packs);
}
