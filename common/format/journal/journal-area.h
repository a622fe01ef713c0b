/*
 * The journal as it lies in the recorder's memory, and so in a crash dump: this header, then two halves.
 * Records are appended to the active half, and compaction writes the other. Either takes effect by one
 * store to `state`, made after the bytes that it covers, so the area is consistent at every instant.
 */
#pragma once

#include "common/base/util.h"

#define JOURNAL_AREA_MAGIC "LBKJRNL"
/* Of the BPF array whose only value is the area. */
#define JOURNAL_AREA_NAME "lookback_jrnl"

enum { JOURNAL_AREA_VERSION = 1 };

struct journal_area {
	char magic[8];
	uint32_t version;
	uint32_t header_size; /* where half 0 starts; half 1 follows it */
	uint64_t instance;    /* as in the marks of its recorder's rings */
	uint64_t half_size;
	uint64_t state; /* the committed length, a multiple of 8, plus the number of the active half */
};

static inline unsigned journal_area_active(uint64_t state)
{
	return state & 1;
}

static inline uint64_t journal_area_length(uint64_t state)
{
	return state & ~7ULL;
}

/* From the start of the area. */
static inline uint64_t journal_area_offset(const struct journal_area *area, unsigned half)
{
	return area->header_size + half * area->half_size;
}
