#include "lib/trace/pt/clock.h"

enum { CYCLE_SHIFT = 12 };

uint64_t pt_full_tsc(const struct tsc_conversion *conversion, uint64_t low_bits)
{
	if (!conversion->reference)
		return low_bits;
	return conversion->reference + (uint64_t)((int64_t)((low_bits - conversion->reference) << 8) >> 8);
}

static void update_time(struct pt_clock *clock)
{
	if (clock->manifest->tsc.mult)
		pt_clock_set_time(clock, clock->tsc + (clock->cycles >> CYCLE_SHIFT));
}

struct pt_clock pt_clock_floating(const struct manifest *manifest, struct time_span host_times)
{
	struct pt_clock clock = {
		.manifest = manifest, .host_times = host_times, .tsc = 1, .ctc_base = 1, .floating = true};

	update_time(&clock);
	return clock;
}

void pt_clock_shift(struct pt_clock *clock, uint64_t nanoseconds)
{
	clock->skew += nanoseconds;
	update_time(clock);
}

bool pt_clock_is_guests(const struct pt_clock *clock, uint64_t low_bits)
{
	const struct tsc_conversion *conversion = &clock->manifest->tsc;
	uint64_t time = tsc_to_time(conversion, pt_full_tsc(conversion, low_bits));

	return clock->host_times.until && (time < clock->host_times.from || time > clock->host_times.until);
}

void pt_clock_tsc(struct pt_clock *clock, uint64_t low_bits)
{
	uint64_t before = clock->time;

	clock->skew = 0;
	clock->tsc = pt_full_tsc(&clock->manifest->tsc, low_bits);
	clock->cycles = 0;
	clock->ctc_mask = 0;
	clock->beat = 0;
	update_time(clock);
	if (clock->floating)
		clock->lag = clock->time - before;
	clock->floating = false;
}

static uint32_t mtc_mask(const struct pt_info *pt)
{
	return (256U << (pt->mtc_period & 15)) - 1;
}

void pt_clock_tma(struct pt_clock *clock, uint16_t ctc, uint16_t fast_counter)
{
	const struct pt_info *pt = &clock->manifest->pt;

	if (!clock->tsc || clock->floating || !pt->tsc_ctc_denominator)
		return;
	clock->ctc_base = clock->tsc - fast_counter;
	clock->ctc_ticks = 0;
	clock->beat = 0;
	clock->ctc = ctc;
	clock->ctc_mask = mtc_mask(pt) & 0xffff;
}

/* 0 unless an MTC period is a whole number of TSC ticks, and struct pt_beat has room for its sums. */
static uint64_t even_beat(const struct manifest *manifest)
{
	const struct pt_info *pt = &manifest->pt;
	uint64_t scaled = (uint64_t)pt->tsc_ctc_numerator << (pt->mtc_period & 15);
	uint64_t ticks = scaled / pt->tsc_ctc_denominator;

	if (!manifest->tsc.mult || scaled % pt->tsc_ctc_denominator ||
	    ticks > INT64_MAX / (BEAT_PACKETS_MAX * UINT8_MAX) / manifest->tsc.mult)
		return 0;
	return ticks;
}

void pt_clock_mtc(struct pt_clock *clock, uint8_t payload)
{
	const struct pt_info *pt = &clock->manifest->pt;
	unsigned period = pt->mtc_period & 15;
	uint32_t ctc = (uint32_t)payload << period;

	if (clock->floating && !clock->ctc_mask && pt->tsc_ctc_denominator) {
		clock->ctc = ctc;
		clock->ctc_mask = mtc_mask(pt);
	}
	/* The MTC of the period that holds the TMA may still follow it, and is no step forward. */
	if (!clock->ctc_mask || ((ctc ^ clock->ctc) & clock->ctc_mask) >> period == 0)
		return;
	clock->ctc_ticks += (ctc - clock->ctc) & clock->ctc_mask;
	clock->ctc = ctc;
	clock->ctc_mask = mtc_mask(pt);

	uint64_t tsc = clock->ctc_base + clock->ctc_ticks * pt->tsc_ctc_numerator / pt->tsc_ctc_denominator;

	clock->beat = tsc < clock->tsc ? 0 : clock->beat ?: even_beat(clock->manifest);
	clock->tsc = MAX(clock->tsc, tsc);
	clock->cycles = 0;
	update_time(clock);
}

void pt_clock_cbr(struct pt_clock *clock, uint8_t ratio)
{
	clock->cycle_size = ratio ? ((uint64_t)clock->manifest->pt.nonturbo_ratio << CYCLE_SHIFT) / ratio : 0;
}

void pt_clock_cyc(struct pt_clock *clock, uint64_t cycles)
{
	if (!clock->tsc)
		return;
	clock->cycles += cycles * clock->cycle_size;
	update_time(clock);
}
