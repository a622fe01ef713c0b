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
	uint64_t spare_memory; /* what the capture leaves of MemoryMax */
	uint64_t journal_size;
};

/* Fills in all of a manifest that does not depend on the occasion. */
int snapshot_describe_recorder(const struct snapshot_context *context, struct manifest *manifest);

/* The context must stay as it is while there is one. */
struct snapshot;

/* Takes over the copies of a round, even if it returns NULL. It never waits. */
struct snapshot *snapshot_new(const struct snapshot_context *context, const struct freeze_result *results);
void snapshot_free(struct snapshot *snapshot);
/*
 * Gathers all else that the file will hold, which the journal, the cache and the processes have only for a
 * while. It never waits for the store. The warning may be empty, and is borrowed.
 */
int snapshot_collect(struct snapshot *snapshot, const struct trigger *trigger, const char *warning,
		     struct error *error);
/* Then, beside the collecting of another. It takes long. Of a peek, `file` gets only the size. */
int snapshot_write(struct snapshot *snapshot, struct stored_file *file, struct error *error);
