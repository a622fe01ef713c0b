#include "lib/trace/pt/trace-times.h"

#include "lib/trace/pt/packets.h"
#include "lib/trace/pt/trace-events.h"

#define PSB_PLUS_MAX 256

size_t trace_last_psb(const uint8_t *trace, size_t size, size_t from)
{
	size_t last = size;

	/* From ever further back, since it is nearly always close to the end. */
	for (size_t reach = 16 * KIB, start = size; last == size && start > from; reach *= 4) {
		start = MAX(from, saturating_sub(size, reach));
		for (size_t at = start; (at = pt_find_psb(trace, size, at)) < size; at += PSB_SIZE)
			last = at;
	}
	return last;
}

/* The first or the last trace event of a segment; all zero if it has none. */
static struct trace_event read_event(struct pt_clock *clock, const uint8_t *trace, size_t size, bool last,
				     struct shortage *shortage)
{
	struct trace_events events = {0};
	struct trace_event event = {0};

	if (size > PSB_SIZE && pt_read_trace_events(clock, trace, size, size, &events) >= 0)
		event = events.items[last ? events.count - 1 : 0];
	shortage_note(shortage);
	free(events.items);
	return event;
}

static struct trace_event read_sync(const struct manifest *manifest, const uint8_t *trace, size_t size,
				    struct shortage *shortage)
{
	return read_event(&(struct pt_clock){.manifest = manifest}, trace, MIN(size, (size_t)PSB_PLUS_MAX),
			  false, shortage);
}

uint64_t trace_sync_time(const struct manifest *manifest, const uint8_t *trace, size_t size,
			 struct shortage *shortage)
{
	return read_sync(manifest, trace, size, shortage).time;
}

uint64_t trace_end_time(const struct manifest *manifest, const uint8_t *trace, size_t size,
			struct shortage *shortage)
{
	struct pt_clock clock = {.manifest = manifest};
	size_t psb = size;
	uint64_t time = 0;

	/* The last PSB+ may be cut short before its time, and none in a guest has the host's. */
	for (int tries = 0; tries < 2;) {
		size_t before = trace_last_psb(trace, psb, saturating_sub(psb, 16 * PT_SEGMENT_MAX));

		if (before == psb)
			break;

		struct trace_event sync = read_sync(manifest, trace + before, psb - before, shortage);

		psb = before;
		if (sync.time)
			break;
		tries += !(sync.flags & EVENT_IN_GUEST);
	}
	for (size_t next; psb < size; psb = next) {
		next = pt_find_psb(trace, size, psb + PSB_SIZE);
		time = read_event(&clock, trace + psb, MIN(next - psb, PT_SEGMENT_MAX), true, shortage).time
			       ?: time;
	}
	return time;
}
