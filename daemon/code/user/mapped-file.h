/* Finds the very file that a process mapped, wherever it can still be reached. Any call here may hang. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "common/base/util.h"

enum { MAPPERS_MAX = 3, RELATIVES_MAX = 3 };

/* A file as the kernel named it in a mapping. generation is 0 if not known. */
struct file_identity {
	uint64_t device, inode, generation;
};

/* One version of a file, as stat() shows it. On overlayfs and btrfs its numbers are not the mapping's. */
struct file_stamp {
	uint64_t device, inode, size, ctime;
};

/* A descriptor in the holder process. */
struct held_file {
	int32_t pid, fd;
};

/* All that is known of where a file may be found. Unused places have pid 0. */
struct file_query {
	struct file_identity identity;
	struct mapper {
		int32_t pid;
		uint64_t start, size;
	} mappers[MAPPERS_MAX];
	int32_t relatives[RELATIVES_MAX]; /* processes that probably share a mapper's mount namespace */
	struct held_file held;
	char path[PATH_MAX];
};

struct file_facts {
	struct file_stamp stamp;
	uint64_t mtime;
	bool deleted;
	bool on_root_mount; /* of a mount namespace, so that holding it is in the way of no umount */
	int32_t mapped_by;  /* a mapper that still has the mapping, or 0 */
	int32_t run_by;     /* a mapper whose executable it is, so that nobody can write to it; or 0 */
};

/* Returns an O_PATH descriptor of a regular file; -ENOENT if it is nowhere, -EACCES if it is out of reach. */
int mapped_file_find(const struct file_query *query, struct file_facts *facts);
/* The same, but only where the query says that it is held. */
int mapped_file_find_held(const struct file_query *query, struct file_facts *facts);
/*
 * The same from the kernel's caches, without a word to a file server. It may return another file of that
 * inode number, and facts that are only as fresh as the mapping.
 */
int mapped_file_find_at_once(const struct file_query *query, struct file_facts *facts);
bool mapped_file_has_identity(const struct file_query *query, int path_fd);
/* Whether it is the executable of the process. */
bool mapped_file_is_run_by(const struct file_stamp *stamp, int32_t pid);
/* Like openat() with O_PATH, for a path that must not lead out of the folder `root`. */
int path_open_in_root(int root, const char *path, int flags);
/* Opens such a descriptor for reading. */
int mapped_file_open(int path_fd);

struct file_stamp file_stamp_of(const struct stat *status);
/* Those that need no process. */
struct file_facts file_facts_of(const struct stat *status);
/* Whether nothing has happened to it in between, other than its deletion. */
bool file_has_kept_content(const struct file_facts *then, const struct file_facts *now);
/* File times advance by the timer's tick, and on some filesystems by whole seconds. */
uint64_t file_time_grain(uint64_t time);
/* Whether a write after this wall-clock time would give the file another ctime. */
bool file_time_is_settled(uint64_t ctime, uint64_t now);

static inline bool file_stamp_equal(const struct file_stamp *a, const struct file_stamp *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool file_identity_equal(const struct file_identity *a, const struct file_identity *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}
