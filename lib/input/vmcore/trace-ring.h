/* Puts an Intel PT ring from a crash dump in order. */
#pragma once

#include "lib/input/vmcore/scan.h"

struct recovered_trace {
	struct buffer bytes; /* the caller's */
	bool wrapped;
	bool unfrozen;    /* it ran on after its head was published, so it ends with its newest PSB+ */
	bool overwritten; /* it ran on past the crash's end too */
};

/*
 * stopped_at is when the kernel last published the head, or 0. A CPU that ran on after crash_end did so while
 * the dump was made, and what it wrote then is left out. So is each PSB segment that touches a missing page.
 */
int trace_ring_order(const struct manifest *manifest, const struct ring_image *ring, uint64_t stopped_at,
		     uint64_t crash_end, struct recovered_trace *trace);
