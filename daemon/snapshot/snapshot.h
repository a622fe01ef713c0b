/* From a round of the freezer to a file in the store. */
#pragma once

#include "daemon/code/tracker.h"
#include "daemon/snapshot/capture.h"
#include "daemon/snapshot/store.h"
#include "daemon/snapshot/trigger.h"

/* What snapshots are made from. */
struct snapshot_context {
	struct capture *capture;
	struct tracker *tracker;
	struct store *store;
	const char *scope;     /* the command or cgroup; NULL for the whole machine */
	uint64_t code_wait;    /* for how long it waits for code that is still being copied */
	uint64_t max_snapshot; /* 0 for no limit */
};

/* Fills in all of a manifest that does not depend on the occasion. */
int snapshot_describe_recorder(const struct snapshot_context *context, struct manifest *manifest);
/* Writes a round that has finished. It takes long. Of a peek, `file` gets only the size. */
int snapshot_save(const struct snapshot_context *context, const struct trigger *trigger,
		  const struct freeze_result *results, struct stored_file *file, struct error *error);
