/* Time from Intel PT's timing packets: TSC sets it, MTC advances it, and CYC estimates what lies between. */
#pragma once

#include "common/format/journal/history.h"
#include "common/format/manifest.h"

struct pt_clock {
	const struct manifest *manifest;
	struct time_span host_times; /* as pt_find_host_times() gives them */
	uint64_t time; /* on the perf clock; 0 until known. A CYC may carry it past the next TSC or MTC. */

	uint64_t tsc;           /* of the last TSC or MTC */
	uint64_t cycles;        /* since then, in TSC ticks with CYCLE_SHIFT bits of fraction */
	uint64_t cycle_size;    /* in the same unit; 0 until a CBR */
	uint64_t ctc_base;      /* the TSC when the crystal clock had the TMA's value */
	uint64_t ctc_ticks;     /* since then */
	uint32_t ctc, ctc_mask; /* the last value, and which bits of it are known; none before a TMA */
	bool ran_back;          /* at some point */
	bool floating;          /* no TSC packet has set it, and it counts from an arbitrary start */
	uint64_t skew;          /* ns that are added to its time while it floats */
	uint64_t lag;           /* ns by which the first TSC packet moved it on */
	uint64_t beat; /* TSC ticks in an MTC period, if struct pt_beat can go on from here; else 0 */
};

/* The 64-bit TSC nearest to the recording's reference that ends in these 56 bits. */
uint64_t pt_full_tsc(const struct tsc_conversion *conversion, uint64_t low_bits);

/* A clock that MTC packets move before any TSC packet has come. */
struct pt_clock pt_clock_floating(const struct manifest *manifest, struct time_span host_times);
void pt_clock_shift(struct pt_clock *clock, uint64_t nanoseconds);

bool pt_clock_is_guests(const struct pt_clock *clock, uint64_t low_bits);
void pt_clock_tsc(struct pt_clock *clock, uint64_t low_bits);
void pt_clock_tma(struct pt_clock *clock, uint16_t ctc, uint16_t fast_counter);
void pt_clock_mtc(struct pt_clock *clock, uint8_t payload);
void pt_clock_cbr(struct pt_clock *clock, uint8_t ratio);
void pt_clock_cyc(struct pt_clock *clock, uint64_t cycles);

static inline void pt_clock_set_time(struct pt_clock *clock, uint64_t tsc)
{
	uint64_t time = tsc_to_time(&clock->manifest->tsc, tsc) + clock->skew;

	clock->ran_back |= time < clock->time;
	clock->time = time;
}

/* The clock while only MTC packets move it, for at most BEAT_PACKETS_MAX of them. */
struct pt_beat {
	uint64_t time;          /* at the start */
	uint64_t elapsed, pace; /* since then, and in an MTC period: ns, with `shift` bits of fraction */
	uint64_t periods;
	unsigned shift;
	uint8_t payload;
};

enum { BEAT_PACKETS_MAX = 512 };

/* False if the clock is in a state that needs pt_clock_mtc(). */
static inline bool pt_beat_begin(const struct pt_clock *clock, struct pt_beat *beat)
{
	const struct tsc_conversion *conversion = &clock->manifest->tsc;
	unsigned shift = conversion->shift & 63;

	*beat = (struct pt_beat){.time = clock->time,
				 .elapsed = clock->tsc * conversion->mult & ((1ULL << shift) - 1),
				 .pace = clock->beat * conversion->mult,
				 .shift = shift,
				 .payload = (uint8_t)(clock->ctc >> (clock->manifest->pt.mtc_period & 15))};
	return clock->beat && !clock->cycles;
}

/* Returns the time. */
static inline uint64_t pt_beat_mtc(struct pt_beat *beat, uint8_t payload)
{
	beat->periods += (uint8_t)(payload - beat->payload);
	beat->payload = payload;
	return beat->time + ((beat->elapsed + beat->periods * beat->pace) >> beat->shift);
}

static inline void pt_beat_end(struct pt_clock *clock, const struct pt_beat *beat)
{
	unsigned period = clock->manifest->pt.mtc_period & 15;

	clock->ctc_ticks += beat->periods << period;
	clock->ctc = (uint32_t)beat->payload << period;
	clock->tsc += beat->periods * clock->beat;
	pt_clock_set_time(clock, clock->tsc);
}
