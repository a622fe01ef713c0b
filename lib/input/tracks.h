/* Works out what a file holds, from what its writer said and from the records themselves. */
#pragma once

#include "lib/input/switches.h"

/* Makes a CPU's tracks, before its switches are built and its waits sifted. Returns 0 or -ENOMEM. */
int tracks_read(const struct recording *recording, struct recording_cpu *cpu,
		const struct record_run runs[static STREAM_KINDS]);
/* Once every CPU has them: settles what depends on other CPUs, and makes the tracks of the whole. */
int tracks_finish(struct recording *recording);
