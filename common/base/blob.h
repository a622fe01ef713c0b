/* A run of bytes that may be filled in on demand, such as a member of a snapshot. Thread-safe. */
#pragma once

#include "common/base/util.h"

struct blob;

struct blob_ops {
	int (*load)(struct blob *blob, uint64_t offset, uint64_t size);
	void (*unload)(struct blob *blob, uint64_t offset, uint64_t size);
	void (*free)(struct blob *blob);
};

struct blob {
	const uint8_t *data; /* readable only where loaded; aligned to 8 bytes */
	uint64_t size;
	const struct blob_ops *ops;
};

/*
 * Makes a range readable until it is unloaded. -EBADMSG if any of it is damaged, -ERANGE if it is outside,
 * -EFBIG past its owner's limit.
 */
int blob_load(struct blob *blob, uint64_t offset, uint64_t size);
/* Undoes one successful blob_load() of the same range. Memory that no load holds may be given back. */
void blob_unload(struct blob *blob, uint64_t offset, uint64_t size);

/* Takes over the buffer's bytes, and leaves it empty. */
int blob_from_buffer(struct buffer *buffer, struct blob **blob);
/* Borrows memory that outlives the blob. */
int blob_from_memory(const void *data, uint64_t size, struct blob **blob);
/*
 * Maps a part of a file, which must be there, behind `room` bytes for the caller to fill in. Unless `room` is
 * 0, both it and the position are whole pages.
 */
int blob_from_file(size_t room, int fd, uint64_t position, uint64_t size, struct blob **blob);
void blob_free(struct blob *blob);
DEFINE_CLEANUP(struct blob *, blob_free)
