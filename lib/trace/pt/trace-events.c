#include "lib/trace/pt/trace-events.h"

#include <assert.h>

#include "lib/trace/flow.h"
#include "lib/trace/pt/config.h"

enum { EXTENDED = 0x02, MTC = 0x59, LONG_TNT_SIZE = 8, TIP_MAX = 9, MODE_INTERRUPT_FLAG = 4 };

/* What the next FUP belongs to. */
enum fup_role { FUP_INTERRUPT, FUP_ABORT, FUP_PASS, FUP_RESUME, FUP_SYNC };

struct parser {
	struct trace_events *events;
	const uint8_t *trace;
	struct pt_packet_decoder *packets;
	struct pt_errata errata;
	struct pt_clock clock, clock_at_psb;
	size_t offset;
	uint64_t last_ip;
	enum fup_role fup_role;
	bool interrupted; /* a FUP waits for its TIP */
	uint64_t interrupted_at;
	uint8_t mode, flags;
	bool interrupt_flag;
	bool guest_tsc;                /* the last TSC packet was not the host's */
	size_t pagings, pagings_after; /* PIP packets since there were that many trace events */
};

static inline struct trace_event *last_event(const struct parser *p)
{
	return &p->events->items[p->events->count - 1];
}

/* There is room, since no packet yields more trace events than it has bytes. */
static inline struct trace_event *add_event(struct parser *p, enum trace_event_kind kind, uint64_t ip)
{
	struct trace_event *event = &p->events->items[p->events->count++];

	*event = (struct trace_event){.ip = ip,
				      .time = p->clock.time,
				      .offset = (uint32_t)p->offset,
				      .kind = kind,
				      .flags = p->flags,
				      .mode = p->mode};
	p->flags &= EVENT_IN_GUEST;
	return event;
}

/* A FUP that no TIP follows only tells where execution was. */
static inline void settle_fup(struct parser *p)
{
	if (unlikely(p->interrupted))
		add_event(p, EVENT_PASS, p->interrupted_at);
	p->interrupted = false;
}

static inline void on_bits(struct parser *p, uint64_t bits, unsigned count)
{
	settle_fup(p);
	p->fup_role = FUP_INTERRUPT;
	p->pagings = 0;

	add_event(p, EVENT_BITS, bits)->count = (uint8_t)count;
}

static inline void on_tip(struct parser *p, uint64_t ip, bool leaves)
{
	struct trace_event *event = add_event(p, leaves ? EVENT_DISABLE : EVENT_TARGET, ip);

	if (p->interrupted) {
		event->kind = EVENT_ASYNC;
		event->at = p->interrupted_at;
		event->flags |= leaves ? EVENT_LEAVES : 0;
		if (p->fup_role == FUP_ABORT)
			event->flags |= EVENT_ABORTS | (p->errata.bdm64 ? EVENT_DUBIOUS : 0);
		else if (leaves && p->errata.skd022)
			event->flags |= EVENT_DUBIOUS;
	}
	p->interrupted = false;
	p->fup_role = FUP_INTERRUPT;
}

static void on_enable(struct parser *p, uint64_t ip)
{
	struct trace_event *last = last_event(p);

	/* Errata BDM70 and APL12: a FUP in PSB+ or after OVF, although tracing starts only now. */
	if (last->kind == EVENT_SYNC)
		last->ip = 0;
	else if (last->kind == EVENT_ENABLE && (last->flags & EVENT_RESUMES))
		p->events->count--;
	p->interrupted = false;
	p->fup_role = FUP_INTERRUPT;
	add_event(p, EVENT_ENABLE, ip);
}

static void on_fup(struct parser *p, uint64_t ip, bool suppressed)
{
	settle_fup(p);
	if (p->fup_role == FUP_SYNC) {
		last_event(p)->ip = ip;
	} else if (p->fup_role == FUP_INTERRUPT || p->fup_role == FUP_ABORT) {
		p->interrupted = !suppressed;
		p->interrupted_at = ip;
	} else {
		if (ip && p->fup_role == FUP_RESUME)
			add_event(p, EVENT_ENABLE, ip)->flags |= EVENT_RESUMES;
		else if (ip)
			add_event(p, EVENT_PASS, ip);
		p->fup_role = FUP_INTERRUPT;
	}
}

/* PSB+ comes in any order, so its trace event is completed last. */
static void end_sync(struct parser *p, bool whole)
{
	if (p->fup_role != FUP_SYNC)
		return;

	struct trace_event *sync = last_event(p);

	sync->time = p->clock.time;
	sync->mode = p->mode;
	sync->flags = p->flags | (whole ? 0 : EVENT_UNSURE) | (p->guest_tsc ? EVENT_IN_GUEST : 0);
	if (!whole)
		sync->ip = 0;
	p->fup_role = FUP_INTERRUPT;
}

static void on_overflow(struct parser *p)
{
	enum gap_cause cut = pt_cut_before(p->trace, p->offset + 2);

	end_sync(p, false);
	add_event(p, cut != GAP_NONE ? EVENT_CUT : EVENT_OVERFLOW, 0)->cause = cut;
	p->interrupted = false;
	p->last_ip = 0;
	p->fup_role = FUP_RESUME;
}

static void claim_fup(struct parser *p, enum fup_role role)
{
	/* After an overflow any FUP will do to resume at (erratum SKD010 drops the proper one). */
	if (p->fup_role != FUP_SYNC && (p->fup_role != FUP_RESUME || role == FUP_ABORT))
		p->fup_role = role;
}

static void on_mode(struct parser *p, const struct pt_packet_mode *mode)
{
	if (mode->leaf == pt_mol_tsx) {
		claim_fup(p, mode->bits.tsx.abrt ? FUP_ABORT : FUP_PASS);
		return;
	}
	p->mode = mode->bits.exec.csl ? 0 : mode->bits.exec.csd ? FLOW_32BIT : FLOW_16BIT;

	/* With Event Trace it has the interrupt flag too, and a FUP tells where that changed. */
	bool interrupt_flag = p->trace[p->offset + 1] & MODE_INTERRUPT_FLAG;

	if (interrupt_flag != p->interrupt_flag)
		claim_fup(p, FUP_PASS);
	p->interrupt_flag = interrupt_flag;
}

static void on_paging(struct parser *p, bool guest)
{
	/* In a PSB+, the guest's TSC comes before the PIP that shows it to be one. */
	if (guest && p->fup_role == FUP_SYNC) {
		uint64_t cycle_size = p->clock.cycle_size;

		p->clock = p->clock_at_psb;
		p->clock.cycle_size = cycle_size;
		p->flags &= ~EVENT_FRESH_TSC;
	}
	p->flags = (p->flags & ~EVENT_IN_GUEST) | (guest ? EVENT_IN_GUEST : 0);
	if (last_event(p)->kind == EVENT_TARGET && !p->interrupted)
		last_event(p)->flags |= EVENT_BEFORE_PIP;
	if (p->pagings_after != p->events->count)
		p->pagings = 0;
	p->pagings_after = p->events->count;
	p->pagings += p->fup_role == FUP_INTERRUPT && !p->interrupted && !guest;
}

static inline uint64_t next_ip(struct parser *p, enum pt_ip_compression compression, uint64_t payload)
{
	if (compression == pt_ipc_suppressed)
		return 0;
	p->last_ip = pt_update_ip(p->last_ip, compression, payload);
	return p->last_ip;
}

/* Returns false if the packet cannot stand here. */
static bool on_flow_packet(struct parser *p, const struct pt_packet *packet)
{
	if (p->fup_role == FUP_SYNC && packet->type != ppt_fup)
		return false;
	if (packet->type == ppt_tnt_8 || packet->type == ppt_tnt_64) {
		on_bits(p, packet->payload.tnt.payload, packet->payload.tnt.bit_size);
		return true;
	}

	/* A call through a null pointer goes to 0, and faults there. */
	bool suppressed = packet->payload.ip.ipc == pt_ipc_suppressed;
	uint64_t ip = next_ip(p, packet->payload.ip.ipc, packet->payload.ip.ip);

	if (packet->type == ppt_fup)
		on_fup(p, ip, suppressed);
	else if (packet->type == ppt_tip_pgd)
		on_tip(p, ip, true);
	else if (suppressed)
		return false;
	else if (packet->type == ppt_tip)
		on_tip(p, ip, false);
	else
		on_enable(p, ip);
	return true;
}

/* Returns 0 or a libipt error. */
static int on_packet(struct parser *p, const struct pt_packet *packet)
{
	if (packet->type == ppt_tsc)
		p->guest_tsc = pt_clock_is_guests(&p->clock, packet->payload.tsc.tsc);
	if (((p->flags & EVENT_IN_GUEST) || p->guest_tsc) &&
	    (packet->type == ppt_tsc || packet->type == ppt_tma))
		return 0;

	switch (packet->type) {
	case ppt_tnt_8:
	case ppt_tnt_64:
	case ppt_tip:
	case ppt_tip_pge:
	case ppt_tip_pgd:
	case ppt_fup:
		return on_flow_packet(p, packet) ? 0 : -pte_bad_context;
	case ppt_psbend:
		end_sync(p, true);
		break;
	case ppt_ovf:
		on_overflow(p);
		break;
	case ppt_stop:
		end_sync(p, false);
		add_event(p, EVENT_CUT, 0)->cause = GAP_STOPPED;
		p->interrupted = false;
		break;
	case ppt_mode:
		on_mode(p, &packet->payload.mode);
		break;
	case ppt_pip:
		on_paging(p, packet->payload.pip.nr);
		break;
	case ppt_ptw:
	case ppt_exstop:
		if (packet->type == ppt_ptw ? packet->payload.ptw.ip : packet->payload.exstop.ip)
			claim_fup(p, FUP_PASS);
		break;
	case ppt_tsc:
		pt_clock_tsc(&p->clock, packet->payload.tsc.tsc);
		p->flags |= EVENT_FRESH_TSC;
		break;
	case ppt_tma:
		pt_clock_tma(&p->clock, packet->payload.tma.ctc, packet->payload.tma.fc);
		break;
	case ppt_mtc:
		pt_clock_mtc(&p->clock, packet->payload.mtc.ctc);
		break;
	case ppt_cbr:
		pt_clock_cbr(&p->clock, packet->payload.cbr.ratio);
		break;
	case ppt_cyc:
		pt_clock_cyc(&p->clock, packet->payload.cyc.value);
		break;
	case ppt_invalid: /* libipt's word for a TMA that erratum SKZ84 garbled */
	case ppt_pad:
	case ppt_psb:
	case ppt_vmcs:
	case ppt_mnt:
	case ppt_mwait:
	case ppt_pwre:
	case ppt_pwrx:
		break;
	default:
		return -pte_bad_opc;
	}
	return 0;
}

/* Returns the packet's size, or a libipt error. */
static int read_any_packet(struct parser *p, size_t end)
{
	const uint8_t *at = p->trace + p->offset;
	struct pt_packet packet;

	/* Erratum SKD007: an OVF in place of the rest of a CYC. */
	if (p->errata.skd007 && (at[0] & 7) == 7 && p->offset + 3 <= end && at[1] == 0x02 && at[2] == 0xf3)
		return 1;

	struct pt_event_packet unknown = pt_event_packet_at(at, end - p->offset);

	if (unknown.owns_fup)
		claim_fup(p, FUP_PASS);
	if (unknown.name)
		return p->offset + unknown.size <= end ? (int)unknown.size : -pte_eos;

	int size = pt_pkt_sync_set(p->packets, p->offset);

	if (size >= 0)
		size = pt_pkt_next(p->packets, &packet, sizeof(packet));
	if (size < 0)
		return size;
	if (p->offset + (size_t)size > end)
		return -pte_bad_packet;
	return on_packet(p, &packet) ?: size;
}

/* Of a TIP that has an address; else 0. */
static inline unsigned tip_size(unsigned head)
{
	static const uint8_t sizes[8] = {0, 3, 5, 7, 7, 0, 9, 0};

	return (head & 0x1f) == 0x0d ? sizes[head >> 5] : 0;
}

static inline uint64_t tip_address(struct parser *p, const uint8_t *packet)
{
	uint64_t payload;

	memcpy(&payload, packet + 1, sizeof(payload));
	return next_ip(p, packet[0] >> 5, payload);
}

/* If the byte is a short TNT: a stop bit, its outcomes, and a 0. Looking for the stop bit is slow on AMD. */
static inline unsigned short_tnt_count(size_t head)
{
	static const uint8_t counts[256] = {[4 ... 7] = 1,   [8 ... 15] = 2,   [16 ... 31] = 3,
					    [32 ... 63] = 4, [64 ... 127] = 5, [128 ... 255] = 6};

	return counts[head];
}

static inline size_t is_tnt_or_pad(size_t head)
{
	return ~head & (head != EXTENDED);
}

/* The few packets that make up nearly all of a trace, without a call into libipt. Returns 0 for others. */
static inline int read_common_packet(struct parser *p)
{
	const uint8_t *at = p->trace + p->offset;
	unsigned head = at[0];

	if (!(head & 1) && head > 2) {
		on_bits(p, head >> 1 ^ 1U << short_tnt_count(head), short_tnt_count(head));
		return 1;
	}
	if (tip_size(head)) {
		on_tip(p, tip_address(p, at), false);
		return (int)tip_size(head);
	}
	if (head == MTC) {
		pt_clock_mtc(&p->clock, at[1]);
		return 2;
	}
	return head == 0;
}

/*
 * Short TNTs and MTCs come in an order that no branch predictor can learn, so they are read without branches:
 * each turn takes an MTC if one is there, and then a TNT or PAD if one is there. TIPs do not end the run
 * either. A turn writes its event before it knows that there is one, so there must be room for one more. It
 * reads as far as an MTC and the longest TIP reach, so the last bytes of a segment are left to the caller.
 */
static inline void read_run(struct parser *p, size_t end)
{
	struct trace_event *first = p->events->items + p->events->count, *event = first;
	const uint8_t *trace = p->trace, flags = p->flags, mode = p->mode;
	size_t offset = p->offset;
	struct pt_beat beat;

	if (p->interrupted || p->fup_role != FUP_INTERRUPT || (flags & EVENT_FRESH_TSC) ||
	    !pt_beat_begin(&p->clock, &beat))
		return;
	end = MIN(end, offset + 2 * (size_t)BEAT_PACKETS_MAX);
	for (size_t taken = 1; taken && offset + 2 + TIP_MAX <= end; offset += taken) {
		const uint8_t *at = trace + offset;
		size_t if_mtc = -(size_t)(at[0] == MTC), head = at[2 & if_mtc], count = short_tnt_count(head);

		/* Each turn waits for this of the one before, so it does not wait for `head`. */
		taken = ((2 + is_tnt_or_pad(at[2])) & if_mtc) + is_tnt_or_pad(at[0]);
		event->time = pt_beat_mtc(&beat, beat.payload ^ ((beat.payload ^ at[1]) & if_mtc));
		event->offset = (uint32_t)(offset + (2 & if_mtc));
		event->flags = flags;
		event->mode = mode;
		if (tip_size(head)) {
			event->ip = tip_address(p, trace + event->offset);
			event->kind = EVENT_TARGET;
			event++->count = 0;
			taken += tip_size(head);
			continue;
		}
		event->bits = head >> 1 ^ 1U << count;
		event->kind = EVENT_BITS;
		event->count = (uint8_t)count;
		event += ~head & (count > 0);
	}
	pt_beat_end(&p->clock, &beat);
	p->offset = offset;
	p->events->count += (size_t)(event - first);
}

/* Reads from the PSB at p->offset up to `end`, or until there are event_limit trace events. */
static void read_segment(struct parser *p, size_t end, size_t event_limit)
{
	settle_fup(p);
	add_event(p, EVENT_SYNC, 0);
	p->offset += PSB_SIZE;
	p->last_ip = 0;
	p->mode = p->flags = 0;
	p->guest_tsc = false;
	p->fup_role = FUP_SYNC;
	p->clock_at_psb = p->clock;

	while (p->offset < end && p->events->count < event_limit) {
		int size = p->offset + TIP_MAX <= end && p->fup_role != FUP_SYNC ? read_common_packet(p) : 0;

		if (!size)
			size = read_any_packet(p, end);
		if (size < 0) {
			end_sync(p, false);
			/* A trace may end inside a packet. */
			if (size != -pte_eos)
				add_event(p, EVENT_MALFORMED, 0)->cause =
					size == -pte_bad_opc ? GAP_UNKNOWN_PACKET : GAP_BAD_PACKET;
			p->interrupted = false;
			return;
		}
		p->offset += (size_t)size;
		if (event_limit == SIZE_MAX)
			read_run(p, end);
	}
	end_sync(p, false);
}

int pt_read_trace_events(struct pt_clock *clock, const uint8_t *trace, size_t end, size_t size,
			 struct trace_events *events)
{
	struct pt_config config;

	assert(end <= size);
	pt_configure(&config, &clock->manifest->pt, trace, size);

	CLEANUP(pt_pkt_free_decoderp) struct pt_packet_decoder *packets = pt_pkt_alloc_decoder(&config);
	struct parser p = {.events = events,
			   .trace = trace,
			   .packets = packets,
			   .errata = config.errata,
			   .clock = *clock};

	if (!packets || ARRAY_RESERVE(events->items, events->capacity, end + 8) < 0)
		return -ENOMEM;
	events->count = 0;
	events->trace = trace;
	p.clock.ran_back = false;
	read_segment(&p, end, SIZE_MAX);
	*clock = p.clock;

	if (end < size) {
		settle_fup(&p);
		if (last_event(&p)->flags & EVENT_UNSURE)
			add_event(&p, EVENT_MALFORMED, 0)->cause = GAP_BAD_PACKET;

		size_t count = events->count + 1;

		/* One trace event further, which may show that the PSB's FUP is false. */
		p.offset = end;
		read_segment(&p, size, count + 1);
		events->count = count;
	} else if (last_event(&p)->kind == EVENT_CUT && last_event(&p)->cause == GAP_STOPPED) {
		last_event(&p)->kind = EVENT_STOP;
	} else if (p.pagings_after == events->count) {
		/* Nothing later tells how far execution got. */
		while (p.pagings--)
			add_event(&p, EVENT_PAGING, 0);
	}

	/* An estimate from CYC packets may have run past the next true time. */
	for (size_t i = events->count - 1; p.clock.ran_back && i-- > 0;)
		if (events->items[i + 1].time)
			events->items[i].time = MIN(events->items[i].time, events->items[i + 1].time);
	return 0;
}

/* What PAD and CYC packets take up from here on. Neither forces a TNT out. */
static size_t filler_size(const uint8_t *bytes, size_t size)
{
	size_t at = 0;

	while (at < size && (!bytes[at] || (bytes[at] & 3) == 3))
		for (bool more = bytes[at++] & 4; more && at < size;)
			more = bytes[at++] & 1;
	return at;
}

bool pt_events_adjoin(const struct trace_events *events, const struct trace_event *event)
{
	unsigned head = events->trace[event->offset];
	size_t end = event->offset + (event->kind == EVENT_TARGET ? tip_size(head)
				      : head == EXTENDED          ? LONG_TNT_SIZE
								  : 1);

	return end + filler_size(events->trace + end, event[1].offset - end) == event[1].offset;
}
