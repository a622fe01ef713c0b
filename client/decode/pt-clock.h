/* Time from Intel PT's timing packets: TSC sets it, MTC advances it, and CYC estimates what lies between. */
#pragma once

#include "common/manifest.h"

struct pt_clock {
	const struct manifest *manifest;
	uint64_t time; /* on the perf clock; 0 until known. A CYC may carry it past the next TSC or MTC. */

	uint64_t tsc;           /* of the last TSC or MTC */
	uint64_t cycles;        /* since then, in TSC ticks with CYCLE_SHIFT bits of fraction */
	uint64_t cycle_size;    /* in the same unit; 0 until a CBR */
	uint64_t ctc_base;      /* the TSC when the crystal clock had the TMA's value */
	uint64_t ctc_ticks;     /* since then */
	uint32_t ctc, ctc_mask; /* the last value, and which bits of it are known; none before a TMA */
};

/* The 64-bit TSC nearest to the recording's reference that ends in these 56 bits. */
uint64_t pt_full_tsc(const struct tsc_conversion *conversion, uint64_t low_bits);

void pt_clock_tsc(struct pt_clock *clock, uint64_t low_bits);
void pt_clock_tma(struct pt_clock *clock, uint16_t ctc, uint16_t fast_counter);
void pt_clock_mtc(struct pt_clock *clock, uint8_t payload);
void pt_clock_cbr(struct pt_clock *clock, uint8_t ratio);
void pt_clock_cyc(struct pt_clock *clock, uint64_t cycles);
