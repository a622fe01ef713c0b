/* A snapshot that is put together in memory, since its manifest is known only at the end. */
#pragma once

#include "common/format/digest.h"
#include "common/format/journal/journal.h"
#include "common/format/manifest.h"

struct snapshot_image {
	uint8_t digest[DIGEST_SIZE];
	struct buffer bytes;
	bool mapped; /* the bytes are those of cache_file_map(), and so compressed */
};

/* All zeros is an empty one. It owns all that it holds. */
struct snapshot_parts {
	/* Its CPUs are added with snapshot_add_cpu(). `writer` and the streams' sizes are filled in. */
	struct manifest manifest;
	struct buffer journal;
	struct snapshot_streams {
		struct buffer of[STREAM_KINDS];
	} * streams; /* one for each CPU of the manifest */
	struct snapshot_image *images;
	size_t image_count, image_capacity;
	char *selftest; /* the report of one that failed; may be NULL */
};

/*
 * In ascending order. Takes over the streams' bytes and leaves them empty. A stream is written if it is not
 * empty, or if `info` says that it is present.
 */
int snapshot_add_cpu(struct snapshot_parts *parts, const struct cpu_info *info,
		     struct snapshot_streams *streams);
/* Takes over what object_builder_finish() made, and gives the digest for the journal's code record. */
int snapshot_add_image(struct snapshot_parts *parts, struct buffer *image,
		       uint8_t digest[static DIGEST_SIZE]);
/* Adds an image that the snapshot does not have yet from a code cache. It stays on the disk until written. */
int snapshot_add_cached(struct snapshot_parts *parts, const char *folder, const struct digest *digest);
bool snapshot_has_image(const struct snapshot_parts *parts, const uint8_t digest[static DIGEST_SIZE]);
/* fd may be a pipe, and stays the caller's. */
int snapshot_write(const struct snapshot_parts *parts, int fd, struct error *error);
/* Fills an empty buffer with a stream of the manifest's CPU with this index. */
typedef int stream_reader(void *context, size_t index, enum stream_kind kind, struct buffer *bytes);
/* Likewise, but the streams come from `read`, one at a time. The manifest must have their sizes. */
int snapshot_write_from(const struct snapshot_parts *parts, stream_reader *read, void *context, int fd,
			struct error *error);

void snapshot_streams_done(struct snapshot_streams *streams);
void snapshot_parts_done(struct snapshot_parts *parts);
