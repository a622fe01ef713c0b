/* Snapshots' names, HOST-UTCTIME-SEQ-REASON.lbk, and where both programs look for them. */
#pragma once

#include "common/base/util.h"

#define DEFAULT_STORE "/var/lib/lookback"
#define DEFAULT_SOCKET "/run/lookback/control.sock"
/* Besides root, its members may use the socket and read snapshots. */
#define ACCESS_GROUP "lookback"
/* The kind and the reason of what is recovered from a crash dump. Rotation removes such files last. */
#define KERNEL_CRASH "kernel-crash"
/* The reason of an automatic snapshot is this and its trigger's name. */
#define AUTOMATIC_PREFIX "auto-"

enum { SNAPSHOT_HOST_MAX = 64, SNAPSHOT_REASON_MAX = 48, SNAPSHOT_NAME_SIZE = 160 };

struct snapshot_name {
	char host[SNAPSHOT_HOST_MAX + 1];
	uint64_t time; /* seconds since the epoch */
	uint64_t sequence;
	char reason[SNAPSHOT_REASON_MAX + 1];
};

/* Takes any host and reason, and keeps of them what is safe in a file name, a URL and a shell. */
void snapshot_name_init(struct snapshot_name *name, const char *host, uint64_t time, uint64_t sequence,
			const char *reason);
/* "db1-20261225T052921Z-000042-signal.lbk". Returns out. */
const char *snapshot_name_format(char out[static SNAPSHOT_NAME_SIZE], const struct snapshot_name *name);
/* Accepts only what snapshot_name_format() writes. */
bool snapshot_name_parse(const char *text, struct snapshot_name *name);

struct snapshot_entry {
	char file[SNAPSHOT_NAME_SIZE];
	struct snapshot_name name;
	uint64_t size;
	uint64_t allocated; /* what deleting it gives back */
	uid_t owner;
};

struct snapshot_list {
	struct snapshot_entry *entries;
	size_t count, capacity;
};

/* The folder's regular files with such names, oldest first: by sequence, since clocks get set back. */
int snapshot_list_read(int folder_fd, struct snapshot_list *list);
void snapshot_list_done(struct snapshot_list *list);

/* The newest one's path, to be freed. -ENOENT if there is no folder or no snapshot. */
int snapshot_newest(const char *folder, char **path);
