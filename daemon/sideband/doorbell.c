#include "daemon/sideband/doorbell.h"

/* A record that does not fit would not ring, and a mapping's has a whole path. */
static size_t data_size(void)
{
	return MAX(8 * KIB, (size_t)getpagesize());
}

uint64_t doorbell_memory(void)
{
	return data_size() + (uint64_t)getpagesize();
}

int doorbell_open(struct perf_ring *bell, struct perf_event_attr attr, int cpu)
{
	attr.watermark = 1;
	attr.wakeup_watermark = 1;

	int r = perf_ring_open(bell, &attr, &(struct scope){.cgroup_fd = -1}, cpu, data_size(), 0, NULL);

	if (r >= 0 && (r = perf_ring_enable(bell)) < 0)
		perf_ring_close(bell);
	return r;
}

void doorbell_reset(struct perf_ring *bell)
{
	if (bell->page)
		__atomic_store_n(&bell->page->data_tail,
				 __atomic_load_n(&bell->page->data_head, __ATOMIC_ACQUIRE), __ATOMIC_SEQ_CST);
}
