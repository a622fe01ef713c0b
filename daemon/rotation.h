/* Which snapshots go when the store is over a limit. It touches no file itself. */
#pragma once

#include "common/snapshot-name.h"

/* 0 means no limit. */
struct quota {
	uint64_t max_files, max_use;
};

struct rotation {
	struct quota store;
	const char *reason; /* of the snapshot for which it rotates */
	struct quota share; /* of that reason's files, if it is an automatic one */
	uint64_t coming;    /* bytes that are about to be added */
	uint64_t lacking;   /* bytes that the disk must get back */
	bool forced;        /* one file goes even if all limits are met */
	bool (*remove)(void *context, const struct snapshot_entry *entry);
	void *context;
};

/*
 * Removes from our own snapshots, oldest first, and returns how many went. The newest always stays, so that a
 * write that fails cannot leave the store empty. The list is spoilt.
 */
size_t rotation_run(const struct rotation *rotation, struct snapshot_list *ours);
