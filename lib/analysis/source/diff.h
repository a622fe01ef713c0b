/* Where the paths of two calls part, and where they meet again. */
#pragma once

#include "lib/analysis/source/results.h"

/* What one of the two did. */
struct detour {
	size_t branch, meeting; /* steps; `meeting` is the path's count if they never meet */
	uint64_t instructions;
	/* If this is where it came by a constant error that it returns, and the other does not. Else it is
	 * lost. */
	struct tracked_value error;
};

struct parting {
	uint64_t same_before; /* instructions, since the start or the last meeting */
	struct detour sides[2];
	bool is_loop; /* one only went round more often */
};

/* All zeros is an empty one. */
struct call_diff {
	const struct paths *paths;
	const struct path *both[2];
	struct parting *partings;
	size_t count, capacity;
	uint64_t same_after; /* the last meeting */
	size_t loops, preemptions;
	bool is_cut_short; /* there were too many partings */
};

/* -ENOENT if they have no start in common. call_diff_done() is needed after a failure too. */
int call_diff_find(const struct paths *paths, const struct path *first, const struct path *second,
		   struct call_diff *diff, struct error *error);
void call_diff_done(struct call_diff *diff);

static inline bool parting_has_error(const struct parting *parting)
{
	return value_is_error(&parting->sides[0].error) || value_is_error(&parting->sides[1].error);
}

/* Sets `count` flags of those by parting: the ones that bring an error, then the longest, and loops only if
 * there is no other. */
void call_diff_choose(const struct call_diff *diff, size_t count, bool *chosen);
