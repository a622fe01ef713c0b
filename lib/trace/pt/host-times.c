#include "lib/trace/pt/host-times.h"

#include "lib/trace/pt/clock.h"
#include "lib/trace/pt/config.h"

/* A guest's TSC starts when it boots, and its host has been up for longer than this by then. */
#define OFFSET_MIN (5 * NSEC_PER_SEC)

/* A TSC packet and its TMA. */
struct stamp {
	uint64_t time;
	uint64_t phase; /* the TSC's lead over the crystal clock, modulo the range of a TMA */
};

struct stamps {
	struct stamp *items;
	size_t count, capacity;
};

/* In which a tick of the TSC counts as the denominator, and one of the crystal as the numerator. */
static uint64_t phase_range(const struct pt_info *pt)
{
	return (uint64_t)pt->tsc_ctc_numerator << 16;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

static int add_stamp(const struct manifest *manifest, uint64_t low_bits, const struct pt_packet_tma *tma,
		     struct stamps *stamps)
{
	const struct pt_info *pt = &manifest->pt;
	uint64_t tsc = pt_full_tsc(&manifest->tsc, low_bits);
	unsigned __int128 lead = (unsigned __int128)(low_bits - tma->fc) * pt->tsc_ctc_denominator +
				 phase_range(pt) - (uint64_t)tma->ctc * pt->tsc_ctc_numerator;

	if (ARRAY_RESERVE(stamps->items, stamps->capacity, stamps->count + 1) < 0)
		return -ENOMEM;
	stamps->items[stamps->count++] =
		(struct stamp){tsc_to_time(&manifest->tsc, tsc), (uint64_t)(lead % phase_range(pt))};
	return 0;
}

/* Those of each PSB+, and all of the last segment, where an idle CPU wakes to be stopped. */
static int read_stamps(const struct manifest *manifest, const uint8_t *trace, size_t size,
		       struct stamps *stamps)
{
	struct pt_config config;
	struct pt_packet packet;
	int r = 0;

	pt_configure(&config, &manifest->pt, trace, size);

	CLEANUP(pt_pkt_free_decoderp) struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);

	if (!decoder)
		return -ENOMEM;
	for (size_t psb = pt_find_psb(trace, size, 0), next; r == 0 && psb < size; psb = next) {
		uint64_t tsc = 0;

		next = pt_find_psb(trace, size, psb + PSB_SIZE);
		if (pt_pkt_sync_set(decoder, psb) < 0)
			continue;
		while (r == 0 && pt_pkt_next(decoder, &packet, sizeof(packet)) > 0 &&
		       (next == size || (packet.type != ppt_psbend && packet.type != ppt_ovf &&
					 (packet.type != ppt_psb || !tsc)))) {
			if (packet.type == ppt_tsc)
				tsc = packet.payload.tsc.tsc;
			else if (packet.type == ppt_tma && tsc)
				r = add_stamp(manifest, tsc, &packet.payload.tma, stamps);
		}
	}
	return r;
}

/* A CPU that sleeps for long keeps its phase, so that neither sign alone makes a guest. */
static bool is_same_clock(const struct pt_info *pt, const struct stamp *a, const struct stamp *b)
{
	uint64_t apart = distance(a->phase, b->phase);

	return distance(a->time, b->time) < OFFSET_MIN ||
	       MIN(apart, phase_range(pt) - apart) <= 2 * (uint64_t)pt->tsc_ctc_numerator;
}

/* Whether the trace was on until the CPU was stopped, so that the host's last TSC packet is not long before.
 */
static bool reaches_freeze(const struct recording *recording, const struct cpu_info *info)
{
	size_t count;
	const struct time_span *pauses = history_pauses(recording->history, info->cpu, &count);

	for (size_t i = 0; i < count; i++)
		if (pauses[i].from + OFFSET_MIN / 2 < info->frozen_at &&
		    pauses[i].until + OFFSET_MIN > info->frozen_at)
			return false;
	return recording->manifest.recorder.pid > 0 && !recording->manifest.recorder.scope &&
	       info->frozen_at && !info->kvm_until;
}

int pt_find_host_times(const struct recording *recording, const struct recording_cpu *cpu,
		       const uint8_t *trace, size_t size, struct time_span *times)
{
	const struct manifest *manifest = &recording->manifest;
	uint64_t end = cpu->info->frozen_at ?: manifest->trigger.time;
	struct stamps stamps = {0};
	int r = read_stamps(manifest, trace, size, &stamps);
	CLEANUP(freep) struct stamp *items = stamps.items;
	const struct stamp *host = items;

	if (r < 0)
		return r;
	for (size_t i = 0; i < stamps.count; i++)
		host = distance(items[i].time, end) < distance(host->time, end) ? &items[i] : host;
	if (host && distance(host->time, end) > OFFSET_MIN && reaches_freeze(recording, cpu->info))
		host = NULL;

	struct time_span own = {end, end}, guests = {0, TIME_NEVER};
	bool any = false;

	for (size_t i = 0; host && i < stamps.count; i++)
		if (is_same_clock(&manifest->pt, host, &items[i]))
			own = (struct time_span){MIN(own.from, items[i].time), MAX(own.until, items[i].time)};
	for (size_t i = 0; i < stamps.count; i++) {
		if (items[i].time < own.from)
			guests.from = MAX(guests.from, items[i].time);
		else if (items[i].time > own.until)
			guests.until = MIN(guests.until, items[i].time);
		any = any || items[i].time < own.from || items[i].time > own.until;
	}
	/* Halfway, since both have TSC packets outside a PSB+ too. */
	*times = any ? (struct time_span){own.from - (own.from - guests.from) / 2,
					  own.until + (guests.until - own.until) / 2}
		     : (struct time_span){0};
	return 0;
}
