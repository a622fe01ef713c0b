#include "lib/calls/continuity.h"

int continuity_init(struct continuity *continuity, const struct recording *recording)
{
	*continuity = (struct continuity){
		.seen_since = calloc(recording->manifest.cpu_count + 1, sizeof(uint64_t)),
		.blind_until = recording->manifest.recorder.cpus_left_out ? TIME_NEVER : 0,
	};
	for (size_t i = 0; i < recording->manifest.hole_count; i++)
		if (recording->manifest.holes[i].cpu == HOLE_OTHER_CPU)
			continuity->blind_until =
				MAX(continuity->blind_until, recording->manifest.holes[i].until);
	return continuity->seen_since ? 0 : -ENOMEM;
}

int continuity_gather(struct continuity *continuity, const struct recording *recording, uint64_t since)
{
	return switch_index_build(&continuity->switches, recording, since);
}

void continuity_done(struct continuity *continuity)
{
	switch_index_done(&continuity->switches);
	free(continuity->seen_since);
}

void continuity_start(struct continuity *continuity, const struct recording *recording, size_t cpu_index,
		      uint64_t time)
{
	const struct recording_cpu *cpu = &recording->cpus[cpu_index];

	/* A trace of chosen tasks starts only when the first of them runs there. */
	if (recording->manifest.recorder.scope && cpu->trace && !cpu->info->streams[STREAM_TRACE].wrapped &&
	    !cpu->info->unfrozen)
		time = 0;
	continuity->seen_since[cpu_index] = time;
	if ((cpu->info->streams[STREAM_SWITCHES].wrapped ||
	     hole_is_loss(cpu->tracks[KNOWLEDGE_SWITCHES].before)) &&
	    cpu->switch_count > 1)
		continuity->blind_until = MAX(continuity->blind_until, MIN(time, cpu->switches[1].out_time));
}

bool continuity_holds(const struct continuity *continuity, int32_t tid, struct time_span away)
{
	const struct switch_index *switches = &continuity->switches;

	for (const struct switch_in *turn = switch_index_after(switches, tid, away.from);
	     turn && turn->time <= away.until; turn = switch_index_next(switches, turn))
		if (turn->time < continuity->seen_since[turn->cpu_index])
			return false;
	return away.from >= continuity->blind_until;
}
