#include "client/input/trace-times.h"

#include "client/decode/pt-packets.h"
#include "client/decode/pt-steps.h"

#define PSB_PLUS_MAX 256
/* The decoder reads no more of a segment. */
#define SEGMENT_MAX (256 * KIB)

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

static uint64_t step_time(const struct manifest *manifest, const uint8_t *trace, size_t size, bool last)
{
	struct steps steps = {0};
	uint64_t time = 0;

	if (size > PSB_SIZE && pt_read_steps(manifest, trace, size, size, &steps) >= 0)
		time = steps.items[last ? steps.count - 1 : 0].time;
	free(steps.items);
	return time;
}

uint64_t trace_sync_time(const struct manifest *manifest, const uint8_t *trace, size_t size)
{
	return step_time(manifest, trace, MIN(size, (size_t)PSB_PLUS_MAX), false);
}

uint64_t trace_end_time(const struct manifest *manifest, const uint8_t *trace, size_t size)
{
	uint64_t time = 0;

	/* The last PSB+ may be cut short before its time. */
	for (int tries = 0; tries < 2 && size && !time; tries++) {
		size_t psb = trace_last_psb(trace, size, saturating_sub(size, 16 * SEGMENT_MAX));

		time = step_time(manifest, trace + psb, MIN(size - psb, SEGMENT_MAX), true);
		size = psb;
	}
	return time;
}
