/* What the rings have missed for a new cgroup, a new CPU or a suspend that the loop has not yet seen. */
#pragma once

#include "daemon/snapshot/capture.h"

/*
 * Adds those holes, going by settled copies. Call it before capture_describe(), which has whatever the loop
 * notices meanwhile. cgroup_made_at is as tracker_cgroup_made_at() gives it.
 */
int unnoticed_holes_describe(const struct capture *capture, const struct freeze_result *results,
			     uint64_t cgroup_made_at, struct manifest *manifest);
