/* Makes, from a kernel's crash dump, the snapshot that the crash left no time to write. */
#pragma once

#include "common/format/snapshot-parts.h"

struct recover_options {
	const char *cache;  /* of code; NULL for the one that the recorder names */
	uint64_t keep_free; /* on the disk, if the dump must be copied there */
	bool by_pid;        /* only the recorder with this pid will do */
	int32_t pid;
	/* Told of each other lookbackd that was recording. */
	void (*passed_over)(const void *context, int32_t pid);
	const void *context;
};

/* Fills empty parts. What the dump lacks is in their manifest's warnings. */
int vmcore_recover(const char *path, const struct recover_options *options, struct snapshot_parts *parts,
		   struct error *error);
