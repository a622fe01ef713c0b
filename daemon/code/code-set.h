/* Chooses and gathers the journal and the objects of one snapshot. */
#pragma once

#include "daemon/code/kernel/code.h"
#include "daemon/code/tracker.h"
#include "daemon/code/user/code.h"
#include "daemon/sideband/rings.h"

struct code_sources {
	struct live_journal *journal;
	struct cache *cache; /* must outlive every set */
	struct user_code *user;
	struct kernel_code *kernel;
	struct sideband_rings *rings;
};

/* The sideband rings must have been drained since the freeze. */
int code_set_collect(const struct code_sources *sources, const struct code_request *request,
		     struct manifest *manifest, struct code_set **result);
