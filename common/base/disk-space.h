/* KeepFree=, for whatever writes to a disk. */
#pragma once

#include <sys/statvfs.h>

#include "common/base/util.h"

/* 1 GiB, or a tenth of the file system if that is less. */
#define KEEP_FREE_AUTO UINT64_MAX

static inline uint64_t disk_keep_free(const struct statvfs *disk, uint64_t keep_free)
{
	return keep_free == KEEP_FREE_AUTO ? MIN(GIB, disk->f_blocks * disk->f_frsize / 10) : keep_free;
}

/*
 * How much must be freed for keep_free to hold after `coming` more bytes. A disk without a size lacks none.
 * How far root has eaten into its reserved blocks is not told, so then no amount is known to be enough.
 */
static inline uint64_t disk_shortfall(const struct statvfs *disk, uint64_t keep_free, uint64_t coming)
{
	uint64_t wanted = saturating_add(disk_keep_free(disk, keep_free), coming);

	if (wanted && !disk->f_bavail && disk->f_bfree)
		return UINT64_MAX / 2;
	return disk->f_blocks ? saturating_sub(wanted, disk->f_bavail * disk->f_frsize) : 0;
}
