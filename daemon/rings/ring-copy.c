#include "daemon/rings/ring-copy.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/format/perf-record.h"
#include "daemon/sys/clock.h"

static void prefer_node(void *memory, size_t size, int node)
{
	unsigned long nodes[1024 / 64] = {0};

	if (node < 0 || node >= 1024)
		return;
	nodes[node / 64] = 1UL << (node % 64);
	syscall(SYS_mbind, memory, size, MPOL_PREFERRED, nodes, 1024 + 1, 0);
}

int ring_copy_init(struct ring_copy *copy, size_t capacity, int node)
{
	void *memory = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return negative_errno();
	/* These only keep the pause short: no remote node, no copy-on-write after a fork, no swap. */
	prefer_node(memory, capacity, node);
	madvise(memory, capacity, MADV_DONTFORK);
	memset(memory, 0, capacity);
	mlock(memory, capacity);
	*copy = (struct ring_copy){.memory = memory, .capacity = capacity};
	return 0;
}

int ring_copy_init_spare(struct ring_copy *spare, const struct ring_copy *copy)
{
	void *memory = mmap(NULL, copy->capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return negative_errno();
	*spare = (struct ring_copy){memory, copy->capacity, .spare = true, .kept = copy->kept};
	return 0;
}

void ring_copy_done(struct ring_copy *copy)
{
	if (copy->memory)
		munmap(copy->memory, copy->capacity);
	if (!copy->spare)
		buffer_done(&copy->kept.records);
	*copy = (struct ring_copy){0};
}

/* The hardware counts no laps. A ring starts as zeros, so anything else past the head shows one. */
static bool is_blank(const uint8_t *bytes, size_t size)
{
	return !size || (!*bytes && memcmp(bytes, bytes + 1, size - 1) == 0);
}

/* It takes the place of what the ring has not written yet, and so needs no memory of its own. */
static void move_kept_trace(struct ring_copy *copy)
{
	size_t size = MIN(copy->kept.trace_size, copy->older);

	memmove(copy->memory + copy->older - size, copy->kept.trace_end - size, size);
	copy->kept.wrapped |= size < copy->kept.trace_size;
	copy->kept.trace_end = copy->memory + copy->older;
	copy->kept.trace_size = size;
}

void ring_copy_trace(struct ring_copy *copy, const uint8_t *ring, uint64_t head)
{
	size_t newer = head & (copy->capacity - 1);

	copy->backward = false;
	copy->head = head;
	copy->older = copy->capacity - newer;
	if (copy->kept.trace_size && is_blank(ring + newer, copy->older)) {
		move_kept_trace(copy);
	} else {
		copy->kept.trace_size = 0;
		memcpy(copy->memory, ring + newer, copy->older);
	}
	memcpy(copy->memory + copy->older, ring, newer);
}

void ring_copy_unfrozen(struct ring_copy *copy, const uint8_t *ring)
{
	copy->backward = false;
	copy->older = copy->kept.trace_size = 0;
	memcpy(copy->memory, ring, copy->capacity);
}

/* Pausing the ring would lose records, so what the kernel overwrites meanwhile is discarded instead. */
void ring_copy_records(struct ring_copy *copy, const struct perf_ring *ring, size_t record_max)
{
	copy->taken_at = perf_clock_now();

	uint64_t before = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE), after;

	memcpy(copy->memory, ring->data, copy->capacity);
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	after = __atomic_load_n(&ring->page->data_head, __ATOMIC_RELAXED);

	copy->backward = true;
	copy->layout = ring->layout;
	copy->head = before;
	copy->valid = saturating_sub(copy->capacity, before - after + WRITERS_IN_FLIGHT * record_max);
}

/* Puts as many of the newest as fit at the start of the memory, and returns their size. */
static size_t place_kept_records(struct ring_copy *copy, size_t room)
{
	const struct buffer *kept = &copy->kept.records;
	const struct perf_event_header *record;
	size_t cut = 0;

	while (kept->size - cut > room)
		if (perf_record_next(kept->data, kept->size, &cut, &record) <= 0)
			cut = kept->size;
	if (cut < kept->size)
		memcpy(copy->memory, kept->data + cut, kept->size - cut);
	copy->wrapped = cut || copy->kept.wrapped;
	return kept->size - cut;
}

static int settle_records(struct ring_copy *copy)
{
	CLEANUP(buffer_done) struct buffer records = {0};

	perf_mend_backward(&copy->layout, copy->memory, copy->capacity, copy->head, copy->valid);

	int r = perf_unroll_backward(copy->memory, copy->capacity, copy->head, copy->valid, &records,
				     &copy->wrapped);

	if (r < 0)
		return r;

	size_t kept = copy->wrapped ? 0 : place_kept_records(copy, copy->capacity - records.size);

	if (records.size)
		memcpy(copy->memory + kept, records.data, records.size);
	copy->data = copy->memory;
	copy->size = kept + records.size;
	return 0;
}

int ring_copy_settle(struct ring_copy *copy)
{
	size_t unwritten = 0;

	copy->trimmed = false;
	if (copy->backward)
		return settle_records(copy);
	if (copy->kept.trace_size) {
		unwritten = copy->older - copy->kept.trace_size;
		copy->wrapped = copy->kept.wrapped;
	} else {
		while (unwritten < copy->older && !copy->memory[unwritten])
			unwritten++;
		copy->wrapped = unwritten < copy->older;
	}
	copy->data = copy->memory + unwritten;
	copy->size = copy->capacity - unwritten;
	return 0;
}

int ring_copy_keep(struct ring_copy *copy)
{
	copy->kept.wrapped = copy->wrapped;
	if (!copy->backward) {
		copy->kept.trace_end = copy->memory + copy->capacity;
		copy->kept.trace_size = copy->size;
		return 0;
	}
	copy->kept.records.size = 0;
	return buffer_append(&copy->kept.records, copy->data, copy->size);
}

void ring_copy_trim(struct ring_copy *copy, uint64_t limit)
{
	const struct perf_event_header *record;
	size_t cut = 0;

	if (copy->size <= limit)
		return;
	if (!copy->backward)
		cut = copy->size - limit;
	while (copy->size - cut > limit)
		if (perf_record_next(copy->data, copy->size, &cut, &record) <= 0)
			cut = copy->size;
	copy->data += cut;
	copy->size -= cut;
	copy->wrapped = copy->trimmed = true;
}
