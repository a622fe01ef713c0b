/*
 * The code cache: a folder with one file (common/format/cache-file.h) for each object image, within a budget.
 * While the disk has no room to spare, new images stay in memory, so that snapshots still get their code.
 * Thread-safe. Only cache_status() and cache_set_limits() never wait for the disk.
 */
#pragma once

#include <jansson.h>

#include "common/base/disk-space.h"
#include "common/base/error.h"
#include "common/format/digest.h"

enum { CACHE_LEVEL = 3 }; /* of compression */

#define CACHE_MEMORY_MAX (64 * MIB)

struct cache_limits {
	uint64_t max, keep_free;
};

struct cache;

/* Appends journal records; the images that their code records name are in use, and are evicted last. */
typedef int cache_live_function(void *context, struct buffer *records);

/* Creates the folder, or takes over what an earlier run left in it. */
int cache_new(const char *path, struct cache_limits limits, cache_live_function *live, void *context,
	      struct cache **result, struct error *error);
void cache_free(struct cache *cache);
DEFINE_CLEANUP(struct cache *, cache_free)
const char *cache_folder(const struct cache *cache);

/* Takes effect with the next image that is added, or cache_trim(). */
void cache_set_limits(struct cache *cache, struct cache_limits limits);
/* Meets the limits, and moves images from memory to a disk that has room again. */
void cache_trim(struct cache *cache);
/* Whether KeepFree allows a few more blocks in the folder. */
bool cache_has_room(struct cache *cache);
bool cache_uses_memory(struct cache *cache);
/* As a store_reclaim_function, for the images that no process has mapped. */
uint64_t cache_reclaim(struct cache *cache, dev_t device, uint64_t least, uint64_t most);

/* Whether the image is there, as far as is known. Counts as a use. */
bool cache_has(struct cache *cache, const struct digest *digest);
/* Adds the frames at the start of fd. -EFBIG if no eviction can fit them into the budget. */
int cache_add_frames(struct cache *cache, const struct digest *digest, int fd, uint64_t size);
/* Hashes, compresses and adds an image. */
int cache_add_image(struct cache *cache, const struct buffer *image, struct digest *digest);

/* Checks the file and keeps it from eviction until it is released. One that is damaged is dropped. */
int cache_hold(struct cache *cache, const struct digest *digest, uint64_t *size);
void cache_release(struct cache *cache, const struct digest *digest);
/* Reads the frames of a held image into an empty buffer, and checks them again. */
int cache_read(struct cache *cache, const struct digest *digest, struct buffer *frames);

/* The status of code that the cache refused with this negative errno. */
enum code_status cache_failure(int code);
json_t *cache_status(struct cache *cache);
