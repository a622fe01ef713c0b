/* Gets a mapped file's image into the cache, and judges whether it is what ran. For one thread. */
#pragma once

#include "daemon/code/cache.h"
#include "daemon/code/user/helper.h"

struct file_copy {
	struct code_result result;
	struct file_facts facts;
	uint64_t checked_at; /* wall-clock time, like the next */
	uint64_t same_since; /* the earliest ctime that the file was seen to have with this content */
};

struct file_copier;

/* Borrows both. */
int file_copier_new(struct helper *helper, struct cache *cache, struct file_copier **result);
void file_copier_free(struct file_copier *copier);

/* Reads the file only if this version of it is not remembered. limit is that of the image. */
void file_copier_copy(struct file_copier *copier, const struct file_query *query, uint64_t limit,
		      struct file_copy *copy);
/*
 * The same, before a snapshot needs it. While the cache makes do with memory, it does not read again what did
 * not fit or has been evicted, which would go round and round.
 */
void file_copier_copy_ahead(struct file_copier *copier, const struct file_query *query, uint64_t limit,
			    struct file_copy *copy);

/* Whether the file had the copy's content already when pid mapped it, at this wall-clock time. */
bool file_copy_is_what_ran(const struct file_copy *copy, int32_t pid, uint64_t mapped_at);
