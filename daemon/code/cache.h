/*
 * The code cache: a folder with one file (common/cache-file.h) for each object image, within a budget.
 * Thread-safe. Only cache_status() and cache_set_max() never wait for the disk.
 */
#pragma once

#include <jansson.h>

#include "common/digest.h"
#include "common/error.h"

enum { CACHE_LEVEL = 3 }; /* of compression */

struct cache;

/* Appends journal records; the images that their code records name are in use, and are evicted last. */
typedef int cache_live_function(void *context, struct buffer *records);

/* Creates the folder, or takes over what an earlier run left in it. */
int cache_new(const char *path, uint64_t max, cache_live_function *live, void *context, struct cache **result,
	      struct error *error);
void cache_free(struct cache *cache);
DEFINE_CLEANUP(struct cache *, cache_free)
const char *cache_folder(const struct cache *cache);

/* Takes effect with the next image that is added, or cache_trim(). */
void cache_set_max(struct cache *cache, uint64_t max);
void cache_trim(struct cache *cache);

/* Whether the image is there, as far as is known. Counts as a use. */
bool cache_has(struct cache *cache, const struct digest *digest);
/* Adds the frames at the start of fd. -EFBIG if no eviction can make room for them. */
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
