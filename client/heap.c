#include "client/heap.h"

#include <malloc.h>
#include <sys/mman.h>

#include "common/util.h"

#define FIRST_SIZE (128 * MIB)
#define OWN_MAPPING_FROM (8 * MIB)

/*
 * Left alone, malloc maps and unmaps each large array as it grows, and page faults take a sixth of a decode.
 * So all threads share one heap, which keeps what it has and starts on huge pages.
 */
void heap_prepare(void)
{
#ifdef M_ARENA_MAX
	uintptr_t page = (uintptr_t)getpagesize();
	char *before = sbrk(0);

	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_FROM);
	mallopt(M_TRIM_THRESHOLD, 2 * FIRST_SIZE);
	mallopt(M_TOP_PAD, FIRST_SIZE);

	void *volatile first = malloc(MIB);
	char *start = before - (uintptr_t)before % page, *end = sbrk(0);

	if (end > before)
		madvise(start, (size_t)(end - start), MADV_HUGEPAGE);
	free(first);
	mallopt(M_TOP_PAD, MIB);
#endif
}
