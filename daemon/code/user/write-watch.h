/*
 * Notices when a file that was copied is first written to. Its times tell only of the last write, and code
 * may have run between the two. A watch keeps neither a mount busy nor a deleted file. Thread-safe.
 */
#pragma once

#include "common/format/digest.h"
#include "daemon/code/user/mapped-file.h"

struct write_watch;

/* Without inotify it still succeeds, and nothing is ever watched. */
int write_watch_new(struct write_watch **result);
void write_watch_free(struct write_watch *watch);
/* For the helper, since even to add a watch can hang. -1 if there is none. */
int write_watch_fd(const struct write_watch *watch);
/* In the helper. Returns the watch's number, or 0. */
int write_watch_add(int watch_fd, int path_fd);
/* Takes over such a number, for a file that had this image (or none) just after. It may end the oldest watch.
 */
void write_watch_note(struct write_watch *watch, int number, const struct file_identity *file,
		      const struct digest *image);

struct first_write {
	enum { WRITE_NOT_NOTICED, WRITE_NOTICED, WRITE_NEVER /* the file went as it was */ } kind;
	uint64_t noticed_at;
};

/* The first write after `since` to the file while it had this image. Not all writes are noticed. */
struct first_write write_watch_find(struct write_watch *watch, const struct file_identity *file,
				    const struct digest *image, uint64_t since);
