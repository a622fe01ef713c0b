/* Records as the kernel's perf rings hold them. Nothing here trusts a record's own sizes. */
#pragma once

#include <linux/perf_event.h>

#include "common/base/util.h"

/* What of perf_event_attr decides how its records are laid out. */
struct perf_layout {
	uint64_t sample_type, read_format, branch_sample_type, regs_user, regs_intr;
	bool sample_id_all;
};

/* Who, when and where. What the layout lacks is -1, or 0 for time and id. */
struct perf_origin {
	uint64_t time, id;
	int32_t pid, tid, cpu;
};

/* Our own last entry of a call chain that does not reach the outermost caller. It is among the markers. */
#define CHAIN_CUT ((uint64_t)-4000)
/* Likewise, between two addresses: at least one caller is missing there. */
#define CHAIN_SKIPPED ((uint64_t)-4001)

struct perf_aux_record {
	struct perf_event_header header;
	uint64_t offset, size, flags;
};

/* Pointers are into the record. */
struct perf_sample {
	struct perf_origin origin;
	uint64_t ip, period;
	uint16_t misc;
	const uint64_t *chain; /* innermost first, with PERF_CONTEXT_* markers */
	size_t chain_count;
	const uint8_t *raw;
	size_t raw_size;
	uint64_t regs_abi, regs_mask;
	const uint64_t *regs; /* user registers, or NULL */
	const uint8_t *stack;
	size_t stack_size; /* only the bytes that the kernel filled */
};

static inline bool sample_is_cut(const struct perf_sample *sample)
{
	return sample->chain_count && sample->chain[sample->chain_count - 1] == CHAIN_CUT;
}

/* Where the user part of the chain starts, with its marker; the chain's length if there is none. */
static inline size_t sample_user_part(const struct perf_sample *sample)
{
	size_t at = 0;

	while (at < sample->chain_count && sample->chain[at] != (uint64_t)PERF_CONTEXT_USER)
		at++;
	return at;
}

/* A mask of arm64's link register alone. It has the caller of a function that has made no frame. */
#define REGS_LINK (1ULL << 30)

/* 0 unless that is the sample's only register. The bits above an address may hold its signature. */
static inline uint64_t sample_link(const struct perf_sample *sample)
{
	return sample->regs && sample->regs_mask == REGS_LINK && sample->regs_abi == PERF_SAMPLE_REGS_ABI_64
		       ? sample->regs[0] & ((1ULL << 48) - 1)
		       : 0;
}

struct perf_layout perf_layout_of(const struct perf_event_attr *attr);

/* Steps through records in 8-aligned memory. Returns 1 and advances *offset, 0 at the end, or -EBADMSG. */
int perf_record_next(const void *records, size_t size, size_t *offset,
		     const struct perf_event_header **record);

/* The bytes that sample_id_all adds to the end of every record but a sample. */
size_t perf_trailer_size(const struct perf_layout *layout);

/* Both return 0 or -EBADMSG. The origin is that of a record of any kernel type, samples too. */
int perf_parse_origin(const struct perf_layout *layout, const struct perf_event_header *record,
		      struct perf_origin *origin);
int perf_parse_sample(const struct perf_layout *layout, const struct perf_event_header *record,
		      struct perf_sample *sample);

/*
 * For a task that has lost its memory as it exits, Linux writes a word more of an empty stack dump than it
 * has reserved. In a backward ring that zeroes the header of the record before, which would hide all older
 * ones. This puts those of samples back, in a copy as for perf_unroll_backward().
 */
void perf_mend_backward(const struct perf_layout *layout, uint8_t *ring, size_t ring_size, uint64_t head,
			size_t valid);

/*
 * Appends, oldest first, the whole records of a copy of a backward ring whose data_head was `head`,
 * reading at most `valid` bytes from the newest. *wrapped says whether older ones were overwritten or cut.
 */
int perf_unroll_backward(const uint8_t *ring, size_t ring_size, uint64_t head, size_t valid,
			 struct buffer *records, bool *wrapped);
