/*
 * The container of a snapshot: a tar stream in checksummed zstd frames, and an index in a trailing
 * skippable frame. Each tar header is a frame of its own. A member's data, with its tar padding, is cut
 * into frames of ARCHIVE_FRAME_SIZE bytes, so that a reader decompresses only what it needs.
 */
#pragma once

#include "common/base/blob.h"
#include "common/base/error.h"

#define ARCHIVE_FRAME_SIZE (256 * KIB)
#define ARCHIVE_BLOCK_SIZE 512
#define ARCHIVE_MEMBER_MAX (4 * GIB)
#define ARCHIVE_MEMBERS_MAX 262144
#define ARCHIVE_FRAMES_MAX 4194304
#define ARCHIVE_NAME_MAX 99
/* That of archive_add(): a snapshot is written while someone waits for it. */
#define ARCHIVE_FAST_LEVEL 1
/* What loads may hold at a time: so many times the file's size, and this much more. Zeros take no room. */
#define ARCHIVE_INFLATION_MAX 3000
#define ARCHIVE_INFLATION_SLACK (16 * MIB)

/*
 * Appends data, padded to whole tar blocks, as frames. For frames that are made once and kept. Compressing
 * pieces of ARCHIVE_FRAME_SIZE one by one gives the same result. Thread-safe.
 */
int archive_compress(const void *data, size_t size, int level, struct buffer *frames);

struct archive_writer;

/* Writes to fd, which may be a pipe and stays the caller's. mtime, in seconds, dates the members. */
int archive_writer_new(int fd, uint64_t mtime, struct archive_writer **writer);
/*
 * A name is a relative path of printable ASCII without "..". A bad name (-EINVAL) or a member past the
 * limits (-EFBIG) writes nothing; after any other failure, every later call fails too.
 */
int archive_add(struct archive_writer *writer, const char *name, const void *data, size_t size);
/*
 * Adds a member from the output of archive_compress(); its size is that of the padded data. Returns
 * -EBADMSG, having written nothing, if these are not such frames. They are not decompressed: whoever kept
 * them must have checked that they did not rot.
 */
int archive_add_frames(struct archive_writer *writer, const char *name, const void *frames, size_t size);
uint64_t archive_written(const struct archive_writer *writer);
/* Ends the tar stream and writes the index. */
int archive_finish(struct archive_writer *writer);
void archive_writer_free(struct archive_writer *writer);
DEFINE_CLEANUP(struct archive_writer *, archive_writer_free)

struct archive;

/*
 * Opens the archive in fd, which stays the caller's. Without a sound index it scans for whatever is
 * intact. Fails, with the reason, only if the file is no archive of ours at all.
 */
int archive_open(int fd, struct archive **archive, struct error *error);
/* NULL if the file is whole as far as opening it shows, else what is wrong with it. */
const char *archive_damage(const struct archive *archive);
/*
 * Checks every byte of the file. Calls report once for each damaged member or part. Returns how many, or
 * -ENOMEM.
 */
int archive_verify(struct archive *archive, void (*report)(void *context, const char *what), void *context);
/* How many threads that may use; 0, as at first, for one on each CPU. */
void archive_set_threads(struct archive *archive, unsigned threads);
/* So many members will be read in turns, and each is to keep a frame at hand. */
void archive_expect_readers(struct archive *archive, size_t count);
uint64_t archive_size(const struct archive *archive);
/* Whether a load has failed, with -EFBIG, because of ARCHIVE_INFLATION_MAX. */
bool archive_is_overinflated(const struct archive *archive);
size_t archive_count(const struct archive *archive);
const char *archive_name(const struct archive *archive, size_t index);
/* As far as the file has it; 0 if there is none. */
uint64_t archive_member_size(const struct archive *archive, const char *name);
/*
 * The blob is the caller's, and must be freed before the archive. -ENOENT if there is none. Thread-safe.
 * Loading from it never fails for want of memory.
 */
int archive_member(struct archive *archive, const char *name, struct blob **blob);
void archive_free(struct archive *archive);
DEFINE_CLEANUP(struct archive *, archive_free)
