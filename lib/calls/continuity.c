#include "lib/calls/continuity.h"

struct switch_in {
	int32_t tid;
	uint32_t cpu_index;
	uint64_t time;
};

static int compare_turns(const void *a, const void *b)
{
	const struct switch_in *x = a, *y = b;

	return x->tid != y->tid ? COMPARE(x->tid, y->tid) : COMPARE(x->time, y->time);
}

int continuity_init(struct continuity *continuity, const struct recording *recording)
{
	*continuity = (struct continuity){
		.seen_since = calloc(recording->manifest.cpu_count + 1, sizeof(uint64_t)),
		.blind_until = recording->manifest.recorder.cpus_left_out ? TIME_NEVER : 0,
	};
	return continuity->seen_since ? 0 : -ENOMEM;
}

int continuity_gather(struct continuity *continuity, const struct recording *recording, uint64_t since)
{
	size_t capacity = 0;

	for (size_t i = 0; i < recording->manifest.cpu_count; i++) {
		const struct recording_cpu *cpu = &recording->cpus[i];

		if (ARRAY_RESERVE(continuity->turns, capacity, continuity->count + cpu->switch_count) < 0)
			return -ENOMEM;
		for (size_t k = recording_switch_at(cpu, since); k < cpu->switch_count; k++)
			if (cpu->switches[k].task.tid > 0)
				continuity->turns[continuity->count++] = (struct switch_in){
					cpu->switches[k].task.tid, (uint32_t)i, cpu->switches[k].in_time};
	}
	sort_if_needed(continuity->turns, continuity->count, sizeof(struct switch_in), compare_turns);
	return 0;
}

void continuity_done(struct continuity *continuity)
{
	free(continuity->turns);
	free(continuity->seen_since);
}

void continuity_start(struct continuity *continuity, const struct recording *recording, size_t cpu_index,
		      uint64_t time)
{
	const struct recording_cpu *cpu = &recording->cpus[cpu_index];

	/* A trace of chosen tasks starts only when the first of them runs there. */
	if (recording->manifest.recorder.scope && cpu->trace && !cpu->info->streams[STREAM_TRACE].wrapped)
		time = 0;
	continuity->seen_since[cpu_index] = time;
	if (cpu->info->streams[STREAM_SWITCHES].wrapped && cpu->switch_count > 1)
		continuity->blind_until = MAX(continuity->blind_until, MIN(time, cpu->switches[1].out_time));
}

bool continuity_holds(const struct continuity *continuity, int32_t tid, struct time_span away)
{
	const struct switch_in after = {tid, 0, away.from}, *turns = continuity->turns;
	size_t low = 0;

	for (size_t high = continuity->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (compare_turns(&turns[middle], &after) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < continuity->count && turns[low].tid == tid && turns[low].time <= away.until; low++)
		if (turns[low].time < continuity->seen_since[turns[low].cpu_index])
			return false;
	return away.from >= continuity->blind_until;
}
