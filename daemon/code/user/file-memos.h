/*
 * What became of the files that were read lately. Those that gave an image are remembered in the cache folder
 * too, for a later run of the same daemon in the same boot. Thread-safe.
 */
#pragma once

#include "common/format/digest.h"
#include "daemon/code/user/mapped-file.h"

#define FILE_MEMOS_NAME "memos"

/* The last that was seen of a file. */
struct file_memo {
	struct file_stamp stamp;
	struct code_result result;
	uint32_t settled; /* whether it was old enough that another write would have changed its ctime */
	uint64_t limit, same_since;
};

struct file_memos;

/* Saved memos that are damaged, or of another boot or daemon, are ignored. */
int file_memos_new(const char *folder, struct file_memos **result);
void file_memos_free(struct file_memos *memos);
DEFINE_CLEANUP(struct file_memos *, file_memos_free)

/* That of any version of the file, or all zeros. Counts as a use. */
struct file_memo file_memos_get(struct file_memos *memos, const struct file_stamp *stamp);
/* May displace another file's. One that is not saved costs only a reading after the next start. */
void file_memos_put(struct file_memos *memos, const struct file_memo *memo, bool save);
