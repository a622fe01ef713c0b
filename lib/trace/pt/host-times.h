/*
 * Tells the host's TSC packets from its guests' in a trace of user code alone, which has no PIP. The TMA
 * behind a TSC packet gives the host's crystal clock, and so shows whether two of them have the same offset.
 */
#pragma once

#include "lib/model/recording.h"

/* Whether guests can be in the trace with nothing to mark them. CPUs without MTC do not trace guests. */
static inline bool pt_may_hide_guests(const struct manifest *manifest)
{
	return !manifest->recorder.kernel && manifest->pt.mtc && manifest->pt.tsc_ctc_numerator &&
	       manifest->tsc.mult;
}

/*
 * A TSC packet whose time is outside `times` is a guest's. All zeros if no PSB shows a guest. Returns 0 or
 * -ENOMEM.
 */
int pt_find_host_times(const struct recording *recording, const struct recording_cpu *cpu,
		       const uint8_t *trace, size_t size, struct time_span *times);
