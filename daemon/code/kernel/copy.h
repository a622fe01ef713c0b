/* What it takes to copy and journal a run of code outside the kernel proper. Thread-safe. */
#pragma once

#include "common/elf/its-thunks.h"
#include "common/elf/kcore.h"
#include "daemon/code/cache.h"
#include "daemon/code/kernel/scan.h"
#include "daemon/sideband/kernel-layout.h"
#include "daemon/sideband/live-journal.h"
#include "daemon/sideband/rings.h"

struct kernel_copier {
	struct live_journal *journal;
	struct cache *cache;
	struct sideband_rings *rings;
	struct kcore *kcore; /* once opened, it stays */
	struct kernel_layout layout;
	_Atomic enum code_status text; /* CODE_COPIED if text is to be read from kcore, or else why not */
};

/* A run of code on its way to the cache. */
struct kernel_copy {
	struct kernel_part part;
	uint64_t code_id;
	enum code_status status;
	uint8_t *bytes; /* only with CODE_COPIED */
};

extern const struct object_info kernel_object_info;

/* Adds the pages of thunks that this text leads to, if text is read and the kernel has any. */
int kernel_copier_find_thunks(const struct kernel_copier *copier, const struct kernel_part *text,
			      struct its_pages *pages);

/* Sets status and bytes. Whether the part was still there is for the caller to prove afterwards. */
void kernel_copy_read(const struct kernel_copier *copier, struct kernel_copy *copy);
/* Gives up bytes that may be of whatever took the part's place. */
void kernel_copy_discard(struct kernel_copy *copy);
int kernel_copy_image(const struct kernel_copy *copy, struct buffer *image);
/* Caches the image, with the part's names whatever became of its bytes, and journals the result. */
void kernel_copy_store(const struct kernel_copier *copier, const struct kernel_copy *copy);
void kernel_copy_done(struct kernel_copy *copy);

/* Journals a JOURNAL_MAP or a JOURNAL_UNMAP of the part. Waits for no disk. */
void kernel_copy_announce(const struct kernel_copier *copier, const struct kernel_copy *copy,
			  enum journal_type type, uint64_t time);
