/* Finds the rings through each CPU's list of events that want side-band records, and the journal by its id.
 */
#include "common/base/parse.h"
#include "lib/input/vmcore/scan.h"

enum { EVENTS_PER_CPU_MAX = 65536, XARRAY_DEPTH_MAX = 16 };

struct walk {
	const struct kernel *kernel;
	struct vmcore_scan *scan;
	struct member list, node, buffer, user_page, data_pages, data_count, aux_pages, aux_count;
	struct member root, id_base, shift, slots, value;
};

static const char *find_layouts(struct walk *walk)
{
	const struct member_query queries[] = {
		{"pmu_event_list.list", &walk->list},
		{"perf_event.sb_list", &walk->node},
		{"perf_event.rb", &walk->buffer},
		{"perf_buffer.user_page", &walk->user_page},
		{"perf_buffer.data_pages", &walk->data_pages},
		{"perf_buffer.nr_pages", &walk->data_count},
		{"perf_buffer.aux_pages", &walk->aux_pages},
		{"perf_buffer.aux_nr_pages", &walk->aux_count},
		{0},
	};

	return kernel_find_members(walk->kernel->types, queries);
}

static int visit_event(void *context, uint64_t node)
{
	const struct walk *walk = context;
	const struct kernel *kernel = walk->kernel;
	uint64_t buffer, page_size = vmcore_page_size(kernel->core);
	struct found_ring *ring;

	if (vmcore_read(kernel->core, node - walk->node.offset + walk->buffer.offset, &buffer,
			sizeof(buffer)) < 0)
		return -ENODATA;
	if (!buffer)
		return 0;

	int r = vmcore_scan_add_ring(walk->scan, kernel->core, kernel_value(kernel, buffer, walk->user_page),
				     &ring);

	if (r <= 0)
		return r;
	if (kernel_value(kernel, buffer, walk->data_count) * page_size == ring->identity.data_size)
		ring->data_pages = buffer + walk->data_pages.offset;
	if (kernel_value(kernel, buffer, walk->aux_count) * page_size == ring->identity.aux_size)
		ring->aux_pages = kernel_value(kernel, buffer, walk->aux_pages);
	return 0;
}

static int walk_events(struct walk *walk, struct error *error)
{
	const struct kernel *kernel = walk->kernel;
	const struct kallsym *lists = kernel_symbols_find(&kernel->symbols, "pmu_sb_events");
	uint64_t offsets = kernel_address(kernel, "__per_cpu_offset");
	uint64_t cpus = vmcore_value(kernel->core, kernel_address(kernel, "nr_cpu_ids"), sizeof(uint32_t));
	int result = 0;

	if (!lists || !offsets)
		return error_set(error, -ENOENT, "the kernel has no pmu_sb_events");
	if (!cpus || cpus > CPUS_MAX)
		return error_set(error, -ENODATA, "the kernel's count of CPUs is missing or damaged");
	for (uint64_t cpu = 0; cpu < cpus; cpu++) {
		uint64_t head = VMCORE_POINTER(kernel->core, offsets + cpu * sizeof(uint64_t)) +
				lists->address + walk->list.offset;
		int r = vmcore_walk_list(kernel->core, head, EVENTS_PER_CPU_MAX, visit_event, walk);

		if (r < 0)
			result =
				error_set(error, r, "the list of perf events of CPU %d is missing or damaged",
					  (int)cpu);
	}
	return result;
}

/* An entry that ends in binary 10 points to a node, which has the next bits of the index. */
static uint64_t find_map(const struct walk *walk, uint64_t id)
{
	const struct kernel *kernel = walk->kernel;
	uint64_t maps = kernel_address(kernel, "map_idr"), entry = kernel_value(kernel, maps, walk->root);
	uint64_t index = id - kernel_value(kernel, maps, walk->id_base),
		 width = walk->slots.size / sizeof(entry);

	for (int depth = 0; (entry & 3) == 2 && width && depth < XARRAY_DEPTH_MAX; depth++) {
		uint64_t node = entry - 2,
			 slot = (index >> (kernel_value(kernel, node, walk->shift) & 63)) % width;

		entry = VMCORE_POINTER(kernel->core, node + walk->slots.offset + slot * sizeof(entry));
	}
	return entry;
}

static int find_journal(struct walk *walk, const struct found_recorder *recorder, struct error *error)
{
	const struct member_query queries[] = {
		{"idr.idr_rt.xa_head", &walk->root}, {"idr.idr_base", &walk->id_base},
		{"xa_node.shift", &walk->shift},     {"xa_node.slots", &walk->slots},
		{"bpf_array.value", &walk->value},   {0},
	};
	const char *absent = kernel_find_members(walk->kernel->types, queries);

	if (absent)
		return error_set(error, -ENOENT, "the kernel has no %s", absent);
	vmcore_scan_add_journal(walk->scan, walk->kernel->core,
				find_map(walk, recorder->description.facts.journal_id) + walk->value.offset);
	return recorder->journal
		       ? 0
		       : error_set(error, -ENODATA, "the list of BPF maps does not lead to the journal");
}

int vmcore_scan_walk(const struct kernel *kernel, struct vmcore_scan *scan, struct error *error)
{
	struct walk walk = {.kernel = kernel, .scan = scan};
	const char *absent = find_layouts(&walk);

	if (!kernel->types)
		return error_set(error, -ENOENT, "%s", kernel->lack.text);
	if (absent)
		return error_set(error, -ENOENT, "the kernel has no %s", absent);

	int r = walk_events(&walk, error);

	for (struct found_recorder *found = scan->recorders; found < scan->recorders + scan->count; found++) {
		found->listed = true;
		if (found->description.facts.journal_id &&
		    find_journal(&walk, found, r < 0 ? NULL : error) < 0 && r >= 0)
			r = -ENODATA;
	}
	return r;
}
