/*
 * Intel PT packets, bound together into dated steps of control flow. This needs no code, and hides packet
 * order, IP compression, timing and the errata that concern packets alone.
 */
#pragma once

#include "lib/model/gap.h"
#include "lib/trace/pt/clock.h"

enum step_kind {
	STEP_BITS,    /* one TNT: outcomes of conditional branches and compressed returns */
	STEP_TARGET,  /* the next indirect branch went to ip */
	STEP_ASYNC,   /* before the instruction `at`, an interrupt went to ip */
	STEP_ENABLE,  /* tracing starts at ip */
	STEP_DISABLE, /* the next branch that can left the trace, for ip if that is not 0 */
	STEP_PASS,    /* execution reached ip */
	STEP_PAGING,  /* CR3 was written; only at the end of a trace */
	STEP_SYNC,    /* a PSB: execution is at ip, or not traced if that is 0 */
	STEP_OVERFLOW,
	STEP_CUT,       /* segments are left out here, for `cause` */
	STEP_MALFORMED, /* the rest of the segment cannot be read, for `cause` */
};

#define STEP_LEAVES 1U       /* of STEP_ASYNC: ip is outside the trace, and may be 0 */
#define STEP_ABORTS 2U       /* of STEP_ASYNC: a transaction aborted */
#define STEP_IN_GUEST 4U     /* ip is a virtual machine's. Without PIPs, only a STEP_SYNC says so. */
#define STEP_RESUMES 8U      /* of STEP_ENABLE: after an overflow */
#define STEP_UNSURE 16U      /* of STEP_SYNC: it was cut short, and says nothing about execution */
#define STEP_FRESH_TSC 32U   /* no other step lies between the last TSC packet and this */
#define STEP_DUBIOUS 64U     /* of STEP_ASYNC: this CPU has an erratum that may have garbled it */
#define STEP_BEFORE_PIP 128U /* of STEP_TARGET: a PIP comes before the next step */

struct step {
	union {
		uint64_t ip;
		uint64_t bits; /* the oldest is bit count - 1 */
	};
	union {
		uint64_t at;
		enum gap_cause cause;
	};
	uint64_t time;   /* no later than the packet; never decreases */
	uint32_t offset; /* of the packet, in the bytes given */
	uint8_t kind, count, flags;
	uint8_t mode; /* at ip: 0, FLOW_32BIT or FLOW_16BIT */
};

struct steps {
	struct step *items;
	size_t count, capacity;
	const uint8_t *trace; /* that they were read from */
};

/*
 * Replaces steps with those of the segment trace[0, end), which starts with a PSB. The first is its
 * STEP_SYNC. If end is less than size another PSB is there, and the last step is that one's STEP_SYNC.
 * The clock is taken through the segment; it needs only its manifest, unless the segment starts in a guest.
 * Returns 0 or -ENOMEM.
 */
int pt_read_steps(struct pt_clock *clock, const uint8_t *trace, size_t end, size_t size, struct steps *steps);

/* Whether only PAD and CYC packets lie between a STEP_BITS or STEP_TARGET and the next step. */
bool pt_steps_adjoin(const struct steps *steps, const struct step *step);
