/*
 * The kernel follows a program's frame pointers, and so passes over the caller of each function that has
 * none. The programs' .eh_frame tells which those are. For one thread.
 */
#pragma once

#include "lib/unwind/call-site.h"
#include "lib/unwind/frame-step.h"
#include "lib/unwind/frame-tables.h"

enum { CHAIN_ROOM = 512, CHECKED_ADDRESS_BITS = 13 };

struct chain {
	uint64_t entries[CHAIN_ROOM];
	size_t count;
};

/* There is always room left for the mark of a cut. */
static inline bool chain_add(struct chain *chain, uint64_t entry)
{
	if (chain->count >= CHAIN_ROOM - (entry != CHAIN_CUT))
		return false;
	chain->entries[chain->count++] = entry;
	return true;
}

/* Starts as zeros but for the two pointers, which it borrows. */
struct chain_checker {
	struct recording *recording;
	struct frame_tables *tables;
	struct checked_address {
		uint64_t address;
		struct time_span span;
		int32_t pid;
		uint8_t record; /* enum frame_record */
		bool is_return, is_refuted;
	} known[1 << CHECKED_ADDRESS_BITS];
};

/*
 * Copies a sample's chain, with CHAIN_SKIPPED where it is known to lack callers, and CHAIN_CUT where it is
 * known to end early or goes astray. Returns whether the copy differs.
 */
bool chain_mark_missing(struct chain_checker *checker, const struct perf_sample *sample,
			struct chain *marked);
