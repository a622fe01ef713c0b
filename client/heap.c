#include "client/heap.h"

#include <malloc.h>

#include "common/base/util.h"

/*
 * Left alone, malloc maps and unmaps each large array as it grows, and every thread's heap grows by a system
 * call for each page. Huge pages are no cure: a virtual machine has often given its free ones back to the
 * host.
 */
void heap_prepare(void)
{
#ifdef __GLIBC__
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, 8 * MIB);
	mallopt(M_TOP_PAD, 4 * MIB);
	mallopt(M_TRIM_THRESHOLD, 256 * MIB);
#endif
}

void heap_give_back(void)
{
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}
