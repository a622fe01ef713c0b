/*
 * Where a program has no frame pointers, the kernel's walk takes words of its data for callers. These cut a
 * chain at its first user address that is in no code, and end it with CHAIN_CUT. Where the task itself was
 * stays if it was running there, or had jumped through a null pointer. A link register that points
 * at no code becomes 0.
 */
#pragma once

#include "common/format/journal/history.h"
#include "common/format/manifest.h"

enum { CHAIN_SIEVE_BITS = 8 };

/* Starts as zeros but for the history, which it borrows. */
struct chain_sieve {
	const struct history *history;
	struct known_code {
		int32_t pid;
		struct region region;
	} known[1 << CHAIN_SIEVE_BITS];
};

/* As history_find(), from the sieve's cache. The answer lasts until the next. */
const struct region *chain_sieve_find(struct chain_sieve *sieve, int32_t pid, uint64_t address,
				      uint64_t time);
/* The index of the entry that CHAIN_CUT must replace, or chain_count if the chain may stay as it is. */
size_t chain_sound_length(struct chain_sieve *sieve, const struct perf_sample *sample);
/* Rewrites a run of records in place, and returns its new size. What does not parse is left out. */
size_t chain_sift_records(struct chain_sieve *sieve, const struct perf_layout *layout, uint8_t *records,
			  size_t size);
void chain_sift_cause(struct chain_sieve *sieve, struct manifest *manifest);
