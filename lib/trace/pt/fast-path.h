/* The commonest cases of the walk. It only saves time: pt-walk.c gives the same events without it. */
#pragma once

#include "lib/trace/pt/walker.h"

/* How many branches a STEP_BITS or a STEP_TARGET decides; 0 for other steps. */
static inline unsigned step_branches(const struct step *step)
{
	return step->kind == STEP_BITS ? step->count : step->kind == STEP_TARGET;
}

/*
 * Goes on from walker->step, of whose branches `left` remain, through such steps and along edges that are
 * linked already. Returns how many remain of the step in which it stops.
 */
unsigned walk_sprint(struct walker *walker, unsigned left);
