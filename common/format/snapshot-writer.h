/* Writes a snapshot file as a stream, one member at a time. It keeps none of them. */
#pragma once

#include "common/format/journal/journal.h"
#include "common/format/manifest.h"

struct snapshot_writer;

/* Starts with the manifest and the journal. fd may be a pipe, and stays the caller's. */
int snapshot_writer_new(int fd, const struct manifest *manifest, const struct buffer *journal,
			struct snapshot_writer **result);
/* Each stream that the manifest says is present. */
int snapshot_writer_add_stream(struct snapshot_writer *writer, const struct cpu_info *cpu,
			       enum stream_kind kind, const void *bytes, size_t size);
/* An object image that archive_compress() has been through. */
int snapshot_writer_add_image(struct snapshot_writer *writer, const uint8_t digest[static DIGEST_SIZE],
			      const struct buffer *frames);
int snapshot_writer_add_selftest(struct snapshot_writer *writer, const char *report);
/* Gives the file's size, unless `size` is NULL. */
int snapshot_writer_finish(struct snapshot_writer *writer, uint64_t *size);
void snapshot_writer_free(struct snapshot_writer *writer);
DEFINE_CLEANUP(struct snapshot_writer *, snapshot_writer_free)
