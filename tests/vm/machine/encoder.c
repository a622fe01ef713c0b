#include "encoder.h"

#include <string.h>
#include <x86intrin.h>

#include "qemu.h"

enum {
	MSR_OUTPUT_BASE = 0x560,
	MSR_OUTPUT_MASK = 0x561,
	MSR_CTL = 0x570,
	MSR_STATUS = 0x571,
	MSR_ADDR0_A = 0x580,
	MSR_FLIP = 0x5ff, /* no CPU has it: the guest's way to ask for a fault */

	CTL_CYC = 1 << 1,
	CTL_OS = 1 << 2,
	CTL_USER = 1 << 3,
	CTL_TOPA = 1 << 8,
	CTL_MTC = 1 << 9,
	CTL_TSC = 1 << 10,
	CTL_NO_RETCOMP = 1 << 11,
	CTL_BRANCH = 1 << 13,
	CTL_MTC_SHIFT = 14,
	CTL_CYC_SHIFT = 19,
	CTL_PSB_SHIFT = 24,
	CTL_RANGE_SHIFT = 32,

	RANGE_FILTERS = 1,
	RANGE_STOPS = 2,

	STATUS_STOPPED = 1 << 5,
	STATUS_BYTE_COUNT_SHIFT = 32,
	TOPA_END = 1 << 0,
	TOPA_STOP = 1 << 4,

	OP_TIP_PGD = 0x01,
	OP_TIP = 0x0d,
	OP_TIP_PGE = 0x11,
	OP_FUP = 0x1d,

	IP_SUPPRESSED = 0,
	IP_UPDATE_16 = 1,
	IP_UPDATE_32 = 2,
	IP_EXTEND_48 = 3,
	IP_UPDATE_48 = 4,
	IP_FULL = 6,

	SHORT_TNT_BITS = 6,
	LONG_TNT_BITS = 47,
	OVERFLOW_BLOCKS = 200,
	MAX_MTC_GAP = 16, /* a longer gap counts as a sleep, after which hardware resends TSC */
};

static unsigned ctl_field(const struct encoder *e, unsigned shift)
{
	return (e->ctl >> shift) & 0xf;
}

/* A number below `count`, by xorshift. Without liberties it is 0, which is always the plainest choice. */
static unsigned choose(struct encoder *e, unsigned count)
{
	e->random ^= e->random << 13;
	e->random ^= e->random >> 7;
	e->random ^= e->random << 17;
	return (e->random >> 32) * count >> 32;
}

static bool takes_liberty(struct encoder *e, unsigned one_in)
{
	return choose(e, one_in) == 1;
}

/* Output: a single range, or a table of physical addresses (ToPA). */

static size_t write_to_range(struct encoder *e, uint8_t *bytes, size_t size)
{
	uint64_t mask = (uint32_t)e->output_mask, offset = e->output_mask >> 32;

	size = MIN(size, mask + 1 - offset);
	cpu_physical_memory_rw(e->output_base + offset, bytes, size, true);
	e->output_mask = mask | ((offset + size) & mask) << 32;
	return size;
}

static uint64_t topa_entry(const struct encoder *e, uint64_t index)
{
	uint64_t entry;

	cpu_physical_memory_rw(e->output_base + index * sizeof(entry), &entry, sizeof(entry), false);
	return entry;
}

static size_t write_to_topa(struct encoder *e, uint8_t *bytes, size_t size)
{
	uint64_t index = (uint32_t)e->output_mask >> 7, offset = e->output_mask >> 32;
	uint64_t entry = topa_entry(e, index), region = 4096ULL << ((entry >> 6) & 0xf);

	size = MIN(size, region - offset);
	cpu_physical_memory_rw((entry & ~0xfffULL) + offset, bytes, size, true);
	offset += size;
	if (offset == region && (entry & TOPA_STOP)) {
		e->status |= STATUS_STOPPED;
	} else if (offset == region) {
		offset = 0;
		entry = topa_entry(e, ++index);
		if (entry & TOPA_END) {
			e->output_base = entry & ~0xfffULL;
			index = 0;
		}
	}
	e->output_mask = 0x7f | index << 7 | offset << 32;
	return size;
}

static void drain(struct encoder *e)
{
	for (size_t done = 0; done < e->pending_size && !(e->status & STATUS_STOPPED);)
		done += (e->ctl & CTL_TOPA ? write_to_topa : write_to_range)(e, e->pending + done,
									     e->pending_size - done);
	e->pending_size = 0;
}

/* Packets. */

static void put(struct encoder *e, uint64_t little_endian, unsigned size)
{
	if (e->blocks_to_drop)
		return;
	if (e->pending_size + sizeof(little_endian) > sizeof(e->pending))
		drain(e);
	memcpy(e->pending + e->pending_size, &little_endian, sizeof(little_endian));
	e->pending_size += size;
	e->since_psb += size;
	e->since_overflow += size;
}

static void put_padding(struct encoder *e)
{
	if (takes_liberty(e, 32))
		put(e, 0, 1 + choose(e, 7));
}

static void put_cyc(struct encoder *e)
{
	if (!(e->ctl & CTL_CYC))
		return;

	uint64_t cycles = e->now - e->last_cyc;

	if (cycles < MAX(1U, (1U << ctl_field(e, CTL_CYC_SHIFT)) >> 1))
		return;
	e->last_cyc = e->now;
	put(e, 0x03 | (cycles >> 5 ? 0x04 : 0) | (cycles & 0x1f) << 3, 1);
	for (cycles >>= 5; cycles; cycles >>= 7)
		put(e, (cycles & 0x7f) << 1 | (cycles >> 7 ? 1 : 0), 1);
}

/* The shortest form that holds the address, or now and then any other that does. */
static unsigned choose_ip_form(struct encoder *e, uint64_t ip)
{
	uint64_t changed = ip ^ e->last_ip;
	unsigned forms[5], count = 0;

	if (!(changed >> 16))
		forms[count++] = IP_UPDATE_16;
	if (!(changed >> 32))
		forms[count++] = IP_UPDATE_32;
	if ((int64_t)(ip << 16) >> 16 == (int64_t)ip)
		forms[count++] = IP_EXTEND_48;
	if (!(changed >> 48))
		forms[count++] = IP_UPDATE_48;
	forms[count++] = IP_FULL;
	return forms[takes_liberty(e, 8) ? choose(e, count) : 0];
}

/* An ip of 0 is sent as "suppressed". */
static void put_ip_packet(struct encoder *e, unsigned opcode, uint64_t ip)
{
	static const unsigned sizes[] = {[IP_UPDATE_16] = 2,
					 [IP_UPDATE_32] = 4,
					 [IP_EXTEND_48] = 6,
					 [IP_UPDATE_48] = 6,
					 [IP_FULL] = 8};
	unsigned form = ip ? choose_ip_form(e, ip) : IP_SUPPRESSED;

	put_padding(e);
	if (opcode != OP_FUP)
		put_cyc(e);
	put(e, opcode | form << 5, 1);
	put(e, ip, sizes[form]);
	if (ip)
		e->last_ip = ip;
}

/* With the TIPs that have waited for it. */
static void flush_tnt(struct encoder *e)
{
	uint64_t outcomes = 1ULL << e->tnt_count | e->tnt;

	if (!e->tnt_count)
		return;
	if (e->tnt_count > SHORT_TNT_BITS)
		put(e, 0xa302 | outcomes << 16, 8);
	else
		put(e, outcomes << 1, 1);
	for (unsigned i = 0; i < e->deferred_count; i++)
		put_ip_packet(e, OP_TIP, e->deferred_tips[i]);
	e->tnt = e->tnt_count = e->deferred_count = 0;
	e->sent_branches = e->waiting_branches;
	put_padding(e);
}

static void put_tnt(struct encoder *e, bool taken)
{
	if (!e->tnt_count)
		put_cyc(e); /* a CYC dates the first branch of its TNT */
	e->waiting_branches = e->branches;
	e->tnt = e->tnt << 1 | taken;
	if (++e->tnt_count == (e->long_tnts ? LONG_TNT_BITS : SHORT_TNT_BITS))
		flush_tnt(e);
}

static void put_ip(struct encoder *e, unsigned opcode, uint64_t ip)
{
	flush_tnt(e);
	put_ip_packet(e, opcode, ip);
	e->sent_branches = e->branches;
}

static void put_target(struct encoder *e, enum branch_kind kind, uint64_t target)
{
	if (e->defers_tips && e->tnt_count && e->deferred_count < DEFERRED_TIPS_MAX &&
	    (kind == INDIRECT_JUMP || kind == INDIRECT_CALL)) {
		e->deferred_tips[e->deferred_count++] = target;
		e->waiting_branches = e->branches;
	} else {
		put_ip(e, OP_TIP, target);
	}
}

static unsigned exec_mode(const struct encoder *e)
{
	return e->compat32 ? 2 : 1;
}

static void put_mode(struct encoder *e)
{
	flush_tnt(e);
	put_cyc(e);
	e->sent_mode = exec_mode(e);
	put(e, 0x99 | e->sent_mode << 8, 2);
}

static void put_pip(struct encoder *e)
{
	if (!(e->ctl & CTL_OS))
		return;
	flush_tnt(e);
	put_cyc(e);
	put(e, 0x4302 | (e->cr3 >> 5) << 17, 8);
}

static void put_clocks(struct encoder *e)
{
	flush_tnt(e);
	put_cyc(e);

	uint64_t tsc = e->now, art = tsc / TSC_PER_ART;

	if (e->ctl & CTL_TSC) {
		put(e, 0x19 | tsc << 8, 8);
		if (e->ctl & CTL_MTC)
			put(e, 0x7302 | (art & 0xffff) << 16 | (tsc % TSC_PER_ART) << 40, 7);
	}
	put(e, 0x0302 | BUS_RATIO << 16, 4);
	e->last_mtc = art >> ctl_field(e, CTL_MTC_SHIFT);
	e->last_cyc = tsc;
}

static void put_due_mtc(struct encoder *e, uint64_t now)
{
	uint64_t period = (uint64_t)TSC_PER_ART << ctl_field(e, CTL_MTC_SHIFT);

	/* It runs for every block, so the usual case does not divide. */
	if (now < (e->last_mtc + 1) * period)
		return;
	if (now / period > e->last_mtc + MAX_MTC_GAP) {
		e->now = now;
		put_clocks(e);
	}
	while (e->last_mtc < now / period) {
		e->now = ++e->last_mtc * period;
		flush_tnt(e);
		put_cyc(e);
		put(e, 0x59 | (e->last_mtc & 0xff) << 8, 2);
	}
}

static void put_place(struct encoder *e, uint64_t ip)
{
	put(e, 0x2099, 2); /* MODE.TSX: not in a transaction */
	put_mode(e);
	put_ip(e, OP_FUP, ip);
}

/* An ip of 0 says that nothing is traced. */
static void put_psb(struct encoder *e, uint64_t ip)
{
	static const char orders[][4] = {"cpf", "cfp", "pcf", "pfc", "fcp", "fpc"};

	flush_tnt(e);
	put(e, 0x8202820282028202, 8);
	put(e, 0x8202820282028202, 8);
	e->since_psb = e->last_ip = e->return_count = e->sent_mode = 0;
	for (const char *part = orders[choose(e, G_N_ELEMENTS(orders))]; *part; part++) {
		put_padding(e);
		if (*part == 'c')
			put_clocks(e);
		else if (*part == 'p')
			put_pip(e);
		else if (ip)
			put_place(e, ip);
	}
	put(e, 0x2302, 2);
	e->defers_tips = takes_liberty(e, 2);
	e->long_tnts = takes_liberty(e, 3);
}

/* Control flow. */

static bool in_context(const struct encoder *e, uint64_t ip)
{
	return (e->ctl & CTL_BRANCH) && (e->ctl & ((int64_t)ip < 0 ? CTL_OS : CTL_USER));
}

static bool in_range(const struct encoder *e, unsigned kind, uint64_t ip)
{
	for (unsigned i = 0; i < ADDRESS_RANGES; i++)
		if (ip >= e->range[2 * i] && ip <= e->range[2 * i + 1] &&
		    ctl_field(e, CTL_RANGE_SHIFT + 4 * i) == kind)
			return true;
	return false;
}

static bool in_filter(const struct encoder *e, uint64_t ip)
{
	for (unsigned i = 0; i < ADDRESS_RANGES; i++)
		if (ctl_field(e, CTL_RANGE_SHIFT + 4 * i) == RANGE_FILTERS)
			return in_range(e, RANGE_FILTERS, ip);
	return true;
}

static void end_overflow(struct encoder *e, uint64_t ip);

/* TraceStop. Nothing more is sent until software has cleared the status, for which tracing must be off. */
static void stop_at(struct encoder *e, uint64_t target)
{
	if (e->packets_on)
		put_ip(e, OP_TIP_PGD, target);
	e->packets_on = e->mid_block = false;
	if (e->blocks_to_drop)
		end_overflow(e, target);
	put(e, 0x8302, 2);
	drain(e);
	e->status |= STATUS_STOPPED;
	e->in_trace_stop = true;
	truth_stop(&e->truth);
}

/* Sends TIP.PGE or TIP.PGD if going to target calls for one. Returns whether tracing just goes on. */
static bool stays_traced(struct encoder *e, uint64_t target)
{
	bool was_on = e->packets_on;

	if (!e->in_trace_stop && in_range(e, RANGE_STOPS, target) && in_context(e, target))
		stop_at(e, target);
	if (e->in_trace_stop)
		return false;
	e->packets_on = in_context(e, target) && in_filter(e, target);
	if (e->packets_on && exec_mode(e) != e->sent_mode)
		put_mode(e);
	if (e->packets_on == was_on)
		return was_on;
	put_ip(e, was_on ? OP_TIP_PGD : OP_TIP_PGE, in_context(e, target) ? target : 0);
	e->return_count = 0;
	return false;
}

static void record_truth(struct encoder *e, uint64_t from, uint64_t to)
{
	if (e->blocks_to_drop)
		return;
	truth_add(&e->truth, from, to);
	e->branches++;
}

static void push_return(struct encoder *e, uint64_t ip)
{
	e->returns[e->return_top++ % RETURN_STACK_DEPTH] = ip;
	e->return_count = MIN(e->return_count + 1, RETURN_STACK_DEPTH);
}

/* Every near return pops, compressed or not. */
static bool pop_return(struct encoder *e, uint64_t target)
{
	if (!e->return_count)
		return false;
	e->return_count--;
	return e->returns[--e->return_top % RETURN_STACK_DEPTH] == target && !(e->ctl & CTL_NO_RETCOMP) &&
	       !takes_liberty(e, 16);
}

/* The truth keeps what really happened. */
static bool flips(struct encoder *e, const struct branch *branch)
{
	if (branch->kind != CONDITIONAL || branch->ip != e->flip || e->blocks_to_drop)
		return false;
	e->flip = 0;
	return true;
}

void encoder_branch(struct encoder *e, const struct branch *branch, uint64_t target)
{
	enum branch_kind kind = branch->kind;

	if (kind == NO_BRANCH)
		return;
	if (kind == CONDITIONAL && target == branch->next_ip) {
		if (e->packets_on)
			put_tnt(e, flips(e, branch));
		return;
	}
	if (!stays_traced(e, target))
		return;
	record_truth(e, branch->ip, target);
	if (kind == INDIRECT_CALL || (kind == CALL && target != branch->next_ip))
		push_return(e, branch->next_ip);
	if (kind == CONDITIONAL || (kind == RETURN && pop_return(e, target)))
		put_tnt(e, !flips(e, branch));
	else if (kind != JUMP && kind != CALL)
		put_target(e, kind, target);
}

void encoder_interrupt(struct encoder *e, uint64_t from, uint64_t handler)
{
	if (e->packets_on)
		put_ip(e, OP_FUP, from);
	if (!stays_traced(e, handler))
		return;
	record_truth(e, from, handler);
	put_ip(e, OP_TIP, handler);
}

void encoder_cr3_written(struct encoder *e)
{
	put_pip(e);
}

static void start(struct encoder *e, uint64_t ip)
{
	/* Erratum BDM70: the PSB+ says that tracing is on, and the TIP.PGE comes all the same. */
	bool early_fup = in_context(e, ip) && in_filter(e, ip) && takes_liberty(e, 2);

	e->starting = false;
	e->last_cyc = e->now;
	if (e->status >> STATUS_BYTE_COUNT_SHIFT)
		put_clocks(e);
	else
		put_psb(e, early_fup ? ip : 0);
	e->sent_mode = 0;
	stays_traced(e, ip);
}

static void begin_overflow(struct encoder *e)
{
	/* Otherwise the outcomes and TIPs that were waiting are lost with the rest. */
	if (!takes_liberty(e, 2))
		flush_tnt(e);
	truth_take_back(&e->truth, e->branches - e->sent_branches);
	e->branches = e->sent_branches;
	e->blocks_to_drop = OVERFLOW_BLOCKS;
}

static void end_overflow(struct encoder *e, uint64_t ip)
{
	uint64_t now = __rdtsc() + e->tsc_offset, mtc = now / TSC_PER_ART >> ctl_field(e, CTL_MTC_SHIFT);

	/* Otherwise the MTCs that fell due in it come late. */
	if (now > e->now && mtc <= e->last_mtc + MAX_MTC_GAP && takes_liberty(e, 2)) {
		e->now = now;
		e->last_mtc = mtc;
	}
	e->blocks_to_drop = e->tnt = e->tnt_count = e->deferred_count = 0;
	e->since_overflow = e->last_ip = e->return_count = e->sent_mode = 0;
	put(e, 0xf302, 2);
	if (e->packets_on) {
		put_mode(e);
		put_ip(e, OP_FUP, ip);
	}
}

void encoder_tick(struct encoder *e)
{
	uint64_t now = __rdtsc() + e->tsc_offset;

	if (e->blocks_to_drop || (now < e->now && !e->starting))
		return;
	if ((e->ctl & CTL_MTC) && !e->starting)
		put_due_mtc(e, now);
	e->now = now;
}

void encoder_arrive(struct encoder *e, uint64_t ip)
{
	e->mid_block = false;
	if (e->in_trace_stop)
		return;
	if (e->starting) {
		start(e, ip);
	} else if (e->blocks_to_drop > 1) {
		e->blocks_to_drop--;
	} else if (!e->blocks_to_drop && e->overflow_period && e->since_overflow >= e->overflow_period) {
		begin_overflow(e);
	} else if (e->blocks_to_drop || e->since_psb >= 2048ULL << ctl_field(e, CTL_PSB_SHIFT)) {
		e->mid_block = takes_liberty(e, 2);
		if (!e->mid_block)
			encoder_pass(e, ip);
	}
}

void encoder_pass(struct encoder *e, uint64_t ip)
{
	e->mid_block = false;
	if (e->blocks_to_drop)
		end_overflow(e, ip);
	else
		put_psb(e, e->packets_on ? ip : 0);
}

static void stop(struct encoder *e, uint64_t ip)
{
	if (e->blocks_to_drop)
		end_overflow(e, ip);
	if (e->packets_on) {
		put_ip(e, OP_FUP, ip);
		put_ip(e, OP_TIP_PGD, 0);
	}
	e->packets_on = e->mid_block = e->in_trace_stop = false;
	drain(e);
	e->status = (uint32_t)e->status | MIN(e->since_psb + 1, 0x1ffff) << STATUS_BYTE_COUNT_SHIFT;
	truth_stop(&e->truth);
}

uint64_t *encoder_msr(struct encoder *e, uint32_t msr)
{
	switch (msr) {
	case MSR_OUTPUT_BASE:
		return &e->output_base;
	case MSR_OUTPUT_MASK:
		return &e->output_mask;
	case MSR_CTL:
		return &e->ctl;
	case MSR_FLIP:
		return &e->flip;
	case MSR_STATUS:
		return &e->status;
	default:
		return msr - MSR_ADDR0_A < 2 * ADDRESS_RANGES ? &e->range[msr - MSR_ADDR0_A] : NULL;
	}
}

void encoder_write_msr(struct encoder *e, uint32_t msr, uint64_t value, uint64_t ip)
{
	uint64_t *stored = encoder_msr(e, msr);

	if (msr == MSR_CTL && encoder_enabled(e) && !(value & 1))
		stop(e, ip);
	if (msr == MSR_CTL && !encoder_enabled(e) && (value & 1)) {
		e->starting = true;
		truth_start(&e->truth);
	}
	if (stored)
		*stored = value;
}

void encoder_power_off(struct encoder *e)
{
	truth_stop(&e->truth);
	*e = (struct encoder){.overflow_period = e->overflow_period, .random = e->random, .truth = e->truth};
}
