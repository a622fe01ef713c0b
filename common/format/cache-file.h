/* A file of the code cache, HEX.zst: an object image as ready zstd frames, and then a seal. */
#pragma once

#include <limits.h>

#include "common/format/digest.h"

#define CACHE_FILE_SUFFIX ".zst"

/* A skippable frame. Its checksum covers the digest too, so a file under another's name fails it. */
struct cache_seal {
	uint32_t magic, size;
	uint64_t checksum;
};

/* frames_checksum is the XXH3-64 of the frames. */
struct cache_seal cache_seal_of(uint64_t frames_checksum, const struct digest *digest);
/* -EBADMSG unless that seal stands in the file after frames_size bytes. */
int cache_seal_check(int fd, uint64_t frames_size, uint64_t frames_checksum, const struct digest *digest);

/* Returns out. */
const char *cache_file_path(char out[static PATH_MAX], const char *folder, const struct digest *digest);
int cache_file_open(const char *folder, const struct digest *digest);
/* Reads the frames into an empty buffer, and checks them. */
int cache_file_read(const char *folder, const struct digest *digest, struct buffer *frames);
/* Likewise, but maps them, so that they take no memory for long. They are read-only, and cannot grow. */
int cache_file_map(const char *folder, const struct digest *digest, struct buffer *frames);
void cache_file_unmap(struct buffer *frames);
