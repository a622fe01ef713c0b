/* Makes, from a kernel's crash dump, the snapshot that the crash left no time to write. */
#pragma once

#include "common/format/manifest.h"

struct recover_options {
	const char *cache;  /* of code; NULL for the one that the recorder names */
	uint64_t keep_free; /* on the disk, if the dump must be copied there */
	uint64_t ring_max;  /* how much of each ring to keep; 0 for all */
	bool by_pid;        /* only the recorder with this pid will do */
	int32_t pid;
	/* Told of each other lookbackd that was recording. */
	void (*passed_over)(const void *context, int32_t pid);
	const void *context;
};

/* A snapshot that is yet to be written. Its rings are still in the dump, which it holds open. */
struct recovered;

int vmcore_recover(const char *path, const struct recover_options *options, struct recovered **result,
		   struct error *error);
/* What the dump lacks is in its warnings. */
const struct manifest *recovered_manifest(const struct recovered *recovered);
/* fd may be a pipe, and stays the caller's. */
int recovered_write(struct recovered *recovered, int fd, struct error *error);
void recovered_free(struct recovered *recovered);
DEFINE_CLEANUP(struct recovered *, recovered_free)
