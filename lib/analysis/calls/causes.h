/* Why one call took longer than another. */
#pragma once

#include "lib/analysis/calls/paths.h"

enum cause_kind {
	CAUSE_CODE,      /* own time */
	CAUSE_INTERRUPT, /* all the interrupts or faults of one kind */
	CAUSE_OFF_CPU,
	CAUSE_PREEMPTED,
	CAUSE_IDLE,
};

struct cause {
	enum cause_kind kind;
	uint64_t extra;
	/* Nodes of the slow call: what is counted (of interrupts, the longest), and where its time mostly
	 * went. */
	uint32_t node, inner;
	uint64_t count, usual_count;
	uint32_t stop;   /* of waiting: the node in which the thread stopped */
	uint32_t places; /* above 1 if it sums small waits, of which `node` has the largest */
};

enum { CAUSES_MAX = 6 };

/*
 * Finds, largest first, what makes up at least a twentieth of the time that `slow` took more than `usual`,
 * which may be empty. Returns how many there are, or -ENOMEM.
 */
int call_causes_find(const struct call_profile *slow, const struct call_profile *usual,
		     struct cause causes[static CAUSES_MAX]);
