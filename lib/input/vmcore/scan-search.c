/*
 * Finds the rings and the journal by what they look like: first the marks, and then the kernel's structures
 * that point to them. Each find is checked against what the mark says.
 */
#include "common/base/hashmap.h"
#include "common/format/journal/journal-area.h"
#include "lib/input/vmcore/scan.h"

/* Before a ring's user page, its perf_buffer has the array of AUX pages and one other pointer. */
enum { AUX_PAGES_BEFORE = 2 };

struct search {
	struct vmcore *core;
	size_t page_size;
	struct vmcore_scan *scan;
	struct hashmap rings; /* by user page: those whose pages are not found yet */
};

static void search_done(struct search *search)
{
	hashmap_done(&search->rings);
}

static int find_mark(void *context, uint64_t physical, const uint8_t *page)
{
	const struct search *search = context;
	struct found_ring *ring;

	if (!ring_mark_is_ours((const struct ring_mark *)(page + RING_MARK_OFFSET)))
		return 0;

	int r = vmcore_scan_add_ring(search->scan, search->core,
				     vmcore_linear_address(search->core, physical), &ring);

	return MIN(r, 0);
}

/* Whether that many addresses of pages stand here, no two neighbours alike. */
static bool is_page_array(const struct search *search, uint64_t array, uint64_t count, uint64_t user_page)
{
	uint64_t previous = user_page;

	for (uint64_t i = 0; i < count; i++) {
		uint64_t page = VMCORE_POINTER(search->core, array + i * sizeof(page));

		if (!(page >> 63) || page % search->page_size || page == previous || page == user_page)
			return false;
		previous = page;
	}
	return true;
}

/* A perf_buffer ends with the user page, and then the data pages. Its head counts them. */
static void try_buffer(struct search *search, struct found_ring *ring, uint64_t pointer)
{
	uint64_t data_count = ring->identity.data_size / search->page_size;
	uint64_t aux_count = ring->identity.aux_size / search->page_size;
	uint64_t data = pointer + sizeof(pointer);
	uint64_t aux = VMCORE_POINTER(search->core, pointer - AUX_PAGES_BEFORE * sizeof(pointer));
	uint32_t before[64];
	bool counted = false;

	if (!is_page_array(search, data, data_count, ring->user_page) ||
	    (aux_count ? !is_page_array(search, aux, aux_count, ring->user_page) : aux != 0) ||
	    vmcore_read(search->core, pointer - sizeof(before), before, sizeof(before)) < 0)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(before); i++)
		counted |= before[i] == data_count;
	if (!counted)
		return;
	ring->data_pages = data;
	ring->aux_pages = aux;
	hashmap_remove(&search->rings, ring->user_page);
}

/*
 * A mappable BPF array has its name at the end of one page, and its value from the next on. Those are
 * neighbours only at the array's own address, which its empty lists give away by pointing to themselves.
 */
static void try_array(const struct search *search, const uint8_t *page)
{
	const uint64_t *words = (const uint64_t *)page;

	if (!memmem(page, search->page_size, JOURNAL_AREA_NAME, sizeof(JOURNAL_AREA_NAME)))
		return;
	for (size_t i = 0; i + 1 < search->page_size / sizeof(*words); i++)
		if (words[i] == words[i + 1] && words[i] % search->page_size == i * sizeof(*words))
			vmcore_scan_add_journal(search->scan, search->core,
						align_up(words[i] + 1, search->page_size));
}

static int find_owners(void *context, uint64_t physical, const uint8_t *page)
{
	struct search *search = context;
	const uint64_t *words = (const uint64_t *)page;

	for (size_t i = 0; i < search->page_size / sizeof(*words); i++) {
		struct found_ring *ring = words[i] >> 63 ? hashmap_get(&search->rings, words[i]) : NULL;

		if (ring)
			try_buffer(search, ring,
				   vmcore_linear_address(search->core, physical) + i * sizeof(*words));
	}
	try_array(search, page);
	return 0;
}

int vmcore_scan_search(const struct kernel *kernel, struct vmcore_scan *scan)
{
	CLEANUP(search_done)
	struct search search = {kernel->core, vmcore_page_size(kernel->core), scan, {0}};
	int r = vmcore_walk_pages(kernel->core, find_mark, &search);

	for (size_t i = 0; i < scan->count; i++)
		for (size_t k = 0; k < scan->recorders[i].ring_count && r >= 0; k++) {
			struct found_ring *ring = &scan->recorders[i].rings[k];

			if (!ring->data_pages)
				r = hashmap_put(&search.rings, ring->user_page, ring);
		}
	return r < 0 || !scan->count ? r : vmcore_walk_pages(kernel->core, find_owners, &search);
}
