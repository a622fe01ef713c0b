#include "lib/input/vmcore/trace-ring.h"

#include "lib/trace/pt/packets.h"
#include "lib/trace/pt/unwrap.h"

/* Packets can be told apart only from a PSB on, so the last one is the only safe place to break off. */
static int break_off(struct buffer *trace, size_t stretch)
{
	size_t first = pt_find_psb(trace->data, trace->size, stretch), last = first;

	for (size_t next = first; next < trace->size;
	     next = pt_find_psb(trace->data, trace->size, next + PSB_SIZE))
		last = next;
	trace->size = last > first ? last : stretch;
	return last > first ? buffer_append(trace, pt_cut_marks[PT_CUT_LOST], PT_CUT_SIZE) : 0;
}

/* The stretches that the dump has, from the head on. Each but the first starts with a PSB. */
static int join_stretches(const struct ring_image *ring, size_t head, bool break_last, struct buffer *trace)
{
	for (size_t done = 0; done < ring->size;) {
		size_t run = MIN(ring_image_run(ring, head + done), ring->size - done), stretch = trace->size;
		int r = run ? ring_image_append(ring, head + done, run, trace) : 0;

		if (r >= 0 && run && ring->missing) {
			size_t first = pt_find_psb(trace->data, trace->size, stretch);

			memmove(trace->data + stretch, trace->data + first, trace->size - first);
			trace->size -= first - stretch;
			if (done + run < ring->size || break_last)
				r = break_off(trace, stretch);
		}
		if (r < 0)
			return r;
		done += run ? run : ring->page_size - (head + done) % ring->page_size;
	}
	return 0;
}

/* The hardware counts no laps. A ring starts as zeros, so anything else past the head shows one. */
static bool drop_unwritten(struct buffer *trace, size_t older)
{
	size_t unwritten = 0;

	while (unwritten < older && !trace->data[unwritten])
		unwritten++;
	trace->size -= unwritten;
	memmove(trace->data, trace->data + unwritten, trace->size);
	return unwritten < older;
}

int trace_ring_order(const struct manifest *manifest, const struct ring_image *ring, uint64_t stopped_at,
		     uint64_t crash_end, struct recovered_trace *trace)
{
	CLEANUP(buffer_done) struct buffer joined = {0};
	struct recovered_trace result = {.wrapped = true};
	size_t head = ring->header.aux_head % ring->size;
	struct time_span synced;
	int r = join_stretches(ring, head, false, &joined);

	if (r < 0 || (r = pt_sync_times(manifest, &joined, &synced)) < 0)
		return r;
	/* Tracing starts with a PSB, so one that is newer than the last stop shows that it went on. */
	result.unfrozen = synced.until > stopped_at;
	result.overwritten = result.unfrozen && synced.until > crash_end;
	if (result.unfrozen) {
		joined.size = 0;
		r = join_stretches(ring, head, true, &joined);
		if (r >= 0)
			r = pt_unwrap_bytes(manifest, joined.data, joined.size, crash_end, &result.bytes);
	} else {
		if (!ring->missing)
			result.wrapped = drop_unwritten(&joined, ring->size - head);
		result.bytes = joined;
		joined = (struct buffer){0};
	}
	if (r >= 0)
		*trace = result;
	return r;
}
