/*
 * Finds the rings and the journal by what they look like: first the marks, and then the kernel's structures
 * that point to them. Each find is checked against what the mark says.
 */
#include "common/base/hashmap.h"
#include "common/format/journal/journal-area.h"
#include "lib/input/vmcore/scan.h"

/* Before a ring's user page, its perf_buffer has the array of AUX pages and one other pointer. */
enum { AUX_PAGES_BEFORE = 2 };
/* Its head grows from release to release, and with lock debugging. It has passed 340 bytes. */
enum { BUFFER_HEAD_MAX = 1024 };

struct search {
	struct vmcore *core;
	size_t page_size;
	struct vmcore_scan *scan;
	struct hashmap rings;       /* by user page: those whose pages are not found yet */
	struct hashmap array_sizes; /* of the vmalloc areas that would hold the journals that were seen */
};

static void search_done(struct search *search)
{
	hashmap_done(&search->rings);
	hashmap_done(&search->array_sizes);
}

/* A mappable BPF array takes a page for itself, then its value, and then a guard page. */
static int note_journal(struct search *search, const struct journal_area *area)
{
	uint64_t size = align_up(journal_area_offset(area, 2), search->page_size) + 2 * search->page_size;

	return hashmap_put(&search->array_sizes, size, search);
}

static int find_mark(void *context, uint64_t physical, const uint8_t *page)
{
	struct search *search = context;
	struct found_ring *ring;

	if (memcmp(page, JOURNAL_AREA_MAGIC, sizeof(JOURNAL_AREA_MAGIC)) == 0)
		return note_journal(search, (const struct journal_area *)page);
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

/* Goes backwards, since the dump may lack the memory before the perf_buffer. */
static bool is_counted_before(const struct search *search, uint64_t pointer, uint64_t count)
{
	uint32_t word;

	for (size_t back = sizeof(word); back <= BUFFER_HEAD_MAX; back += sizeof(word)) {
		if (vmcore_read(search->core, pointer - back, &word, sizeof(word)) < 0)
			return false;
		if (word == count)
			return true;
	}
	return false;
}

/* A perf_buffer ends with the user page, and then the data pages. Its head counts them. */
static void try_buffer(struct search *search, struct found_ring *ring, uint64_t pointer)
{
	uint64_t data_count = ring->identity.data_size / search->page_size;
	uint64_t aux_count = ring->identity.aux_size / search->page_size;
	uint64_t data = pointer + sizeof(pointer);
	uint64_t aux = VMCORE_POINTER(search->core, pointer - AUX_PAGES_BEFORE * sizeof(pointer));

	if (!is_page_array(search, data, data_count, ring->user_page) ||
	    (aux_count ? !is_page_array(search, aux, aux_count, ring->user_page) : aux != 0) ||
	    !is_counted_before(search, pointer, data_count))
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

/* In Linux 7.3 the array has no such list. Its vm_struct has the address too, and then the size. */
static void try_vmalloc_areas(const struct search *search, const uint8_t *page)
{
	const uint64_t *words = (const uint64_t *)page;

	for (size_t i = 0; i + 1 < search->page_size / sizeof(*words); i++)
		if (words[i] >> 63 && words[i] % search->page_size == 0 &&
		    hashmap_get(&search->array_sizes, words[i + 1]))
			vmcore_scan_add_journal(search->scan, search->core, words[i] + search->page_size);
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
	try_vmalloc_areas(search, page);
	return 0;
}

int vmcore_scan_search(const struct kernel *kernel, struct vmcore_scan *scan)
{
	CLEANUP(search_done)
	struct search search = {kernel->core, vmcore_page_size(kernel->core), scan, {0}, {0}};
	int r = vmcore_walk_pages(kernel->core, find_mark, &search);

	for (size_t i = 0; i < scan->count; i++)
		for (size_t k = 0; k < scan->recorders[i].ring_count && r >= 0; k++) {
			struct found_ring *ring = &scan->recorders[i].rings[k];

			if (!ring->data_pages)
				r = hashmap_put(&search.rings, ring->user_page, ring);
		}
	return r < 0 || !scan->count ? r : vmcore_walk_pages(kernel->core, find_owners, &search);
}
