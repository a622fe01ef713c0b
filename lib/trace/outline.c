#include "lib/trace/outline.h"
#include "common/base/search.h"

enum { OPEN_CALLS_MAX = 256 };

struct open_call {
	uint64_t return_address;
	struct flow_event *event; /* among those that are kept */
};

uint64_t next_sample_time(const struct recording_cpu *cpu, uint64_t time)
{
	size_t at = PARTITION_POINT(i, cpu->sample_count, cpu->samples[i].origin.time <= time);

	return at < cpu->sample_count ? cpu->samples[at].origin.time : TIME_NEVER;
}

/* A retpoline's first instruction calls into itself, and its return is a jump to a function's start. */
static bool is_retpoline(const struct flow_event *call, const struct flow_event *ret)
{
	return call->start == call->from && (call->flags & FLOW_TO_INSIDE) && !(ret->flags & FLOW_TO_INSIDE);
}

static bool is_plain(const struct flow_event *event)
{
	return event->kind == FLOW_RANGE && event->to && event->branch >= BRANCH_CONDITIONAL &&
	       event->branch <= BRANCH_RETURN && !(event->flags & FLOW_TO_SETJMP);
}

void flow_chunk_outline(struct flow_chunk *chunk, const struct recording_cpu *cpu, uint64_t trigger)
{
	const struct flow_event *event = chunk->events, *end = event + chunk->count, *last = end;
	struct open_call calls[OPEN_CALLS_MAX];
	struct flow_event *kept = chunk->events;
	uint64_t sample_time = 0;
	size_t depth = 0; /* of the calls that may still be left out */

	/* The last event before the trigger says where the CPU was then. */
	while (last > event && (--last)->time > trigger)
		;
	for (; event < last; event++) {
		*kept++ = *event;
		if (unlikely(!is_plain(event) || event->time >= sample_time || depth == OPEN_CALLS_MAX)) {
			if (event->time >= sample_time)
				sample_time = next_sample_time(cpu, event->time);
			depth = 0;
		} else if (event->branch == BRANCH_CALL || event->branch == BRANCH_INDIRECT_CALL) {
			calls[depth++] = (struct open_call){event->from + event->size, kept - 1};
		} else if (event->branch == BRANCH_RETURN && depth) {
			const struct open_call *call = &calls[--depth];

			if (call->return_address == event->to && !(call->event->flags & FLOW_TO_INSIDE))
				kept = call->event;
			else if (!is_retpoline(call->event, event))
				depth = 0;
		}
	}
	if (kept != event)
		memmove(kept, event, (size_t)(end - event) * sizeof(*event));
	chunk->count -= (size_t)(event - kept);
}
