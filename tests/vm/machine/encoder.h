/* One CPU's trace unit: its MSRs, and control flow turned into Intel PT packets in guest memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "truth.h"

enum {
	TSC_PER_ART = 400, /* CPUID leaf 0x15; the TMA packet's fast counter needs it below 512 */
	BUS_RATIO = 24,    /* both the CBR packet and the maximum non-turbo ratio */
	ADDRESS_RANGES = 2,
	RETURN_STACK_DEPTH = 64,
	DEFERRED_TIPS_MAX = 8,
};

enum branch_kind { NO_BRANCH, CONDITIONAL, JUMP, CALL, INDIRECT_JUMP, INDIRECT_CALL, RETURN, FAR };

struct branch {
	enum branch_kind kind;
	uint64_t ip, next_ip;
};

struct encoder {
	uint64_t ctl, status, output_base, output_mask, range[2 * ADDRESS_RANGES];

	/* Kept current by the caller. */
	uint64_t cr3;
	bool compat32;
	int64_t tsc_offset;

	uint64_t overflow_period; /* packet bytes between two forced overflows; 0 for none */
	uint64_t random;          /* the state that chooses liberties; 0 takes none */
	uint64_t flip;            /* the conditional branch whose next outcome is sent wrong; 0 for none */
	struct truth truth;

	bool starting, packets_on, in_trace_stop;
	unsigned sent_mode; /* the last MODE.Exec; 0 if the next TIP.PGE needs one in any case */
	uint64_t now, last_ip, last_mtc, last_cyc, since_psb, since_overflow;
	/* How many branches the truth has; how many the packets sent tell of; and those that wait as well. */
	uint64_t branches, sent_branches, waiting_branches;
	unsigned blocks_to_drop;
	uint64_t tnt, deferred_tips[DEFERRED_TIPS_MAX];
	unsigned tnt_count, deferred_count;
	bool defers_tips, long_tnts; /* chosen anew at each PSB */
	bool mid_block; /* the PSB or the end of the overflow that is due waits for encoder_pass() */
	uint64_t returns[RETURN_STACK_DEPTH];
	unsigned return_top, return_count;
	uint8_t pending[256];
	unsigned pending_size;
};

static inline bool encoder_enabled(const struct encoder *e)
{
	return e->ctl & 1;
}

/* Returns where the MSR is stored, or NULL if it is none of the trace unit's. */
uint64_t *encoder_msr(struct encoder *e, uint32_t msr);
void encoder_write_msr(struct encoder *e, uint32_t msr, uint64_t value, uint64_t ip);
/* The unit loses its power: its MSRs are zeros again, and what it had not written is lost. */
void encoder_power_off(struct encoder *e);

/* Reads the clock and sends the timing packets that are due. Call it before reporting what happened. */
void encoder_tick(struct encoder *e);
void encoder_branch(struct encoder *e, const struct branch *branch, uint64_t target);
void encoder_interrupt(struct encoder *e, uint64_t from, uint64_t handler);
void encoder_cr3_written(struct encoder *e);
/* Execution has reached ip: the place for whatever packets are due by volume. */
void encoder_arrive(struct encoder *e, uint64_t ip);
/* Execution has reached ip, the last instruction of a block. Needed only while mid_block is set. */
void encoder_pass(struct encoder *e, uint64_t ip);
