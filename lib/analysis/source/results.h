/* The constants that calls return. A trace has no data, so only those that an instruction on the path loads.
 */
#pragma once

#include "lib/analysis/source/paths.h"
#include "lib/trace/instruction-data.h"

/* A value, followed backwards through a path. */
struct tracked_value {
	enum { TRACKED_LOST, TRACKED_AT_HOME, TRACKED_CONSTANT } state;
	size_t step; /* it is in its home at the end of this one, or this one loads it */
	struct value_home home;
	int32_t constant;
	uint64_t loaded_at;
};

/* What the real call that this step is in returns; lost if it does not. */
struct tracked_value value_returned(const struct paths *paths, const struct path *path, size_t step);
/* Follows it back to the end of a step, or with SIZE_MAX as far as it can be. */
void value_follow_back(const struct paths *paths, const struct path *path, struct tracked_value *value,
		       size_t step);

static inline bool value_is_error(const struct tracked_value *value)
{
	return value->state == TRACKED_CONSTANT && value->constant < 0 && value->constant >= -4095;
}

/* What the whole call returns, followed back. Of a system call, what its handler does. */
struct tracked_value path_result(const struct paths *paths, const struct path *path);
