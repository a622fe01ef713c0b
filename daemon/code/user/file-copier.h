/* Gets a mapped file's image into the cache, and judges whether it is what ran. For one thread. */
#pragma once

#include "daemon/code/cache.h"
#include "daemon/code/user/helper.h"
#include "daemon/code/user/hold-protocol.h"
#include "daemon/code/user/write-watch.h"

struct file_copy {
	struct code_result result;
	struct file_facts facts;
	uint64_t checked_at; /* wall-clock time, like the next */
	uint64_t same_since; /* the earliest ctime that the file was seen to have with this content */
};

struct copy_terms {
	uint64_t limit; /* of the image */
	/*
	 * No snapshot needs it yet. While the cache makes do with memory, what did not fit or has been
	 * evicted is then not read again, which would go round and round.
	 */
	bool ahead;
};

struct file_copier;

/* Borrows both. It must be made before the helper's first call, and freed after its last. */
int file_copier_new(struct helper *helper, struct cache *cache, struct file_copier **result);
/* One for another thread, which shares all that the first knows, and must be freed before it. */
int file_copier_new_beside(const struct file_copier *first, struct helper *helper,
			   struct file_copier **result);
void file_copier_free(struct file_copier *copier);

/* Reads the file only if this version of it is not remembered. limit is that of the image. */
void file_copier_copy(struct file_copier *copier, const struct file_query *query, uint64_t limit,
		      struct file_copy *copy);
/* The same for a file that the holder has looked at, and may have kept. */
void file_copier_check(struct file_copier *copier, const struct file_query *query, const struct hold *hold,
		       struct copy_terms terms, struct file_copy *copy);
/* The file as it was when the holder took its bytes or its facts. It does not touch the file itself. */
void file_copier_copy_held(struct file_copier *copier, const struct file_query *query,
			   const struct hold *hold, struct copy_terms terms, struct file_copy *copy);

/* Of the files that it has copied. Any thread may ask this one. */
struct write_watch *file_copier_watch(struct file_copier *copier);

/*
 * How long after pid mapped the file, at this wall-clock time, it was sure to have the copy's content: nearly
 * always 0, and TIME_NEVER if it may have been written to later.
 */
uint64_t file_copy_doubt(const struct file_copy *copy, int32_t pid, uint64_t mapped_at);
