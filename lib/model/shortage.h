/*
 * Lack of memory in code that can only answer "not known", such as a lookup of a name or a call into libelf.
 * Such answers get cached, so the recording or dump that they are about remembers it for as long as it is
 * open: a result that lacks parts must not pass for all there is.
 */
#pragma once

#include "common/base/util.h"

struct shortage {
	_Atomic bool ran_short;
};

/* Call it before work on another file, so that it is not blamed for an earlier failure in this thread. */
static inline void shortage_begin(void)
{
	errno = 0;
}

/* Call it where something may have failed. It remembers if errno is ENOMEM. Thread-safe. */
static inline void shortage_note(struct shortage *shortage)
{
	if (errno == ENOMEM) {
		shortage->ran_short = true;
		errno = 0;
	}
}
