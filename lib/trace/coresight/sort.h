/* Turns the rings that CoreSight's sinks filled into each trace unit's own bytes. */
#pragma once

#include "lib/model/recording.h"

/*
 * Replaces each CPU's trace by what its unit wrote, without frames, and lists its fragments. What cannot be
 * given to a CPU is counted in a warning.
 */
int coresight_sort(struct recording *recording);

static inline bool trace_unit_is_timed(const struct manifest *manifest, const struct trace_unit *unit)
{
	return (unit->trcconfigr & TRCCONFIGR_TS) && unit->counts_cpu_time && manifest->tsc.mult;
}
