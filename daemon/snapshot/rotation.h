/*
 * Which snapshots go when the store is over a limit. It touches no file itself. The least valuable go first,
 * none that is worth more than the new snapshot, and none at all unless together they meet the limit.
 */
#pragma once

#include "common/format/snapshot-name.h"

/* 0 means no limit. */
struct quota {
	uint64_t max_files, max_use;
};

/* What an automatic snapshot is about. All zeros if that is not known. */
struct incident {
	uint64_t id;   /* shared by an event and its repeats */
	uint64_t user; /* of a process that crashed */
};

/* In the order in which they go. */
enum rank {
	RANK_ROUTINE, /* a request, followed by KEPT_OF_A_KIND with its reason */
	RANK_REPEAT,  /* of an incident whose first file is there */
	RANK_REQUEST,
	RANK_OLD_INCIDENT, /* followed by KEPT_OF_A_KIND of its trigger and user */
	RANK_INCIDENT,
	RANK_KERNEL_CRASH,
};

enum { KEPT_OF_A_KIND = 5 };

struct ranked_file {
	const struct snapshot_entry *entry;
	struct incident incident;
	enum rank rank;
	bool doomed; /* gone, or pinned and to go later */
};

struct rotation_ops {
	/* limit names what it goes for. */
	void (*remove)(void *context, const struct ranked_file *file, const char *limit);
	bool (*is_pinned)(void *context, const struct snapshot_entry *entry);
	/* Frees up to `most` bytes that are worth less than any snapshot, or none if it has not `least`. */
	uint64_t (*reclaim)(void *context, uint64_t least, uint64_t most);
};

struct rotation {
	const struct rotation_ops *ops;
	void *context;
	struct ranked_file *files; /* entry and incident are set; the last is the new snapshot */
	size_t count;

	size_t newcomer; /* its index, once they are ranked */
	uint64_t freed;  /* bytes of the disk */
};

/* Sorts the files, the least valuable first. Call it before the others. */
void rotation_rank(struct rotation *rotation);
/* Before the new snapshot is written: frees that much of a full disk at once, or returns false. */
bool rotation_make_room(struct rotation *rotation, uint64_t bytes);

struct rotation_limits {
	struct quota store;
	struct quota share; /* of the new snapshot's trigger */
	uint64_t shortfall; /* bytes that KeepFree lacks */
	/*
	 * In and out: the most that the store may take while KeepFree is out of reach, else 0. A disk that
	 * others have filled is worth a few snapshots, but we do not fill the rest of it.
	 */
	uint64_t ceiling;
};

/* After it has been written. Returns the name of a limit that is out of reach, or NULL. */
const char *rotation_meet_limits(struct rotation *rotation, struct rotation_limits *limits);
