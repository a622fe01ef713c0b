/*
 * The folder of snapshots. Thread-safe, with one writer at a time. Only store_set_limits(), store_path()
 * and store_usage() never wait for the disk, so the running event loop may call nothing else.
 */
#pragma once

#include <limits.h>

#include "common/base/error.h"
#include "daemon/config/config.h"
#include "daemon/snapshot/rotation.h"

/* 0 means no limit. */
struct store_limits {
	uint64_t max_files, max_use, keep_free;
};

static inline struct store_limits config_store_limits(const struct config *config)
{
	return (struct store_limits){config->max_files, config->max_use, config->keep_free};
}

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
/* Evicts up to `most` bytes if they lie on that device, or none if it has not `least`. Returns how many. */
typedef uint64_t store_reclaim_function(void *context, dev_t device, uint64_t least, uint64_t most);
/* Names what gives way before any snapshot does. Call it before the first write. */
void store_set_reclaim(struct store *store, store_reclaim_function *reclaim, void *context);
/* Absolute. */
const char *store_path(const struct store *store);

struct store_request {
	const char *host, *reason; /* any text: they are made safe */
	uint64_t wall_time;        /* ns since the epoch */
	struct quota share;        /* of an automatic trigger */
	struct incident incident;  /* likewise */
	/* Writes the whole file to fd, and tells its size. After -ENOSPC it is called again, also for
	 * /dev/null. */
	int (*write)(void *context, int fd, uint64_t *size, struct error *error);
	void *context;
};

struct stored_file {
	char name[SNAPSHOT_NAME_SIZE];
	char path[PATH_MAX + SNAPSHOT_NAME_SIZE];
	uint64_t size;
};

/* Writes, syncs, names and rotates. A failure leaves nothing. */
int store_write(struct store *store, const struct store_request *request, struct stored_file *file,
		struct error *error);

/* Keeps a snapshot from rotation, also by another process, until the descriptor that it returns is closed. */
int store_pin(const char *path);

struct store_usage {
	uint64_t files, bytes;
	char newest[SNAPSHOT_NAME_SIZE]; /* empty if there is none */
};

/* As of the last look at the folder. */
void store_usage(struct store *store, struct store_usage *usage);
int store_list(struct store *store, struct snapshot_list *list);
/* Returns a descriptor for reading; -ENOENT unless name is that of a snapshot in the store. */
int store_open_file(struct store *store, const char *name, uint64_t *size);
