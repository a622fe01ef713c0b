/*
 * The folder of snapshots. Thread-safe, with one writer at a time. Only store_set_limits(), store_path()
 * and store_usage() never wait for the disk, so the running event loop may call nothing else.
 */
#pragma once

#include <limits.h>

#include "common/error.h"
#include "daemon/rotation.h"

/* For keep_free: 1 GiB, or a tenth of the file system if that is less. */
#define KEEP_FREE_AUTO UINT64_MAX

/* 0 means no limit. */
struct store_limits {
	uint64_t max_files, max_use, keep_free;
};

enum store_mode {
	STORE_OWNED,  /* locked against a second daemon, and rotated */
	STORE_JOINED, /* rotated, beside a daemon that may own it */
	STORE_SHARED, /* somebody's working folder: no lock, and nothing is ever deleted */
};

struct store;

/* Creates the folder if need be. -EBUSY if another daemon owns it. */
int store_open(const char *path, enum store_mode mode, const struct store_limits *limits,
	       struct store **store, struct error *error);
/* Keeps the store alive until one more store_free(), for a thread that may be stuck on the disk. */
struct store *store_ref(struct store *store);
void store_free(struct store *store);
DEFINE_CLEANUP(struct store *, store_free)

/* They apply from the next snapshot on. */
void store_set_limits(struct store *store, const struct store_limits *limits);
/* Absolute. */
const char *store_path(const struct store *store);

struct store_request {
	const char *host, *reason; /* any text: they are made safe */
	uint64_t wall_time;        /* ns since the epoch */
	uint64_t expected_size;    /* a guess, to make room; 0 for the size of the newest file */
	struct quota share;        /* of an automatic trigger */
	/* Writes the whole file to fd. After -ENOSPC it may be called again, with an empty file. */
	int (*write)(void *context, int fd, struct error *error);
	void *context;
};

struct stored_file {
	char name[SNAPSHOT_NAME_SIZE];
	char path[PATH_MAX + SNAPSHOT_NAME_SIZE];
	uint64_t size;
};

/* Makes room, writes, syncs, names and rotates. A failure leaves nothing, and costs at most older files. */
int store_write(struct store *store, const struct store_request *request, struct stored_file *file,
		struct error *error);

struct store_usage {
	uint64_t files, bytes;
	char newest[SNAPSHOT_NAME_SIZE]; /* empty if there is none */
};

/* As of the last look at the folder. */
void store_usage(struct store *store, struct store_usage *usage);
int store_list(struct store *store, struct snapshot_list *list);
/* Returns a descriptor for reading; -ENOENT unless name is that of a snapshot in the store. */
int store_open_file(struct store *store, const char *name, uint64_t *size);
