/* When files were last changed, by the inodes that the kernel had in memory at the crash. */
#pragma once

#include "lib/input/vmcore/kernel.h"

struct inode_query {
	uint64_t device, inode; /* as in a journal_map */
	uint64_t changed_at;    /* seconds since the epoch; 0 if not known */
	uint64_t written_at;    /* likewise: the last change that may have been one of its content */
};

/* Fills in the times as far as the dump allows. */
int inodes_look_up(const struct kernel *kernel, struct inode_query *queries, size_t count);
