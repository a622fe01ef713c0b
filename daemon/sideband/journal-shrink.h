/* Makes room in a full journal, at the least cost in names. */
#pragma once

#include "common/base/util.h"

struct shrunk_journal {
	struct buffer records;
	uint64_t horizon;
	uint64_t lost_since; /* if not 0, it has opened a lost span, which a rescan must end */
	bool shed;           /* some process has lost part of its present */
};

/*
 * Leaves at least an eighth of `capacity` free, or fails with -ENOSPC. No record from before `settled` is yet
 * to come. The result starts as zeros, and its buffer is the caller's even after a failure.
 */
int journal_shrink(const uint8_t *records, size_t size, uint64_t capacity, uint64_t settled,
		   struct shrunk_journal *result);
