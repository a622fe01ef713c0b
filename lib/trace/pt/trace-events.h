/*
 * Intel PT packets, bound together into dated trace events. This needs no code, and hides
 * packet order, IP compression, timing and the errata that concern packets alone.
 */
#pragma once

#include "lib/model/gap.h"
#include "lib/trace/pt/clock.h"

enum trace_event_kind {
	EVENT_BITS,    /* one TNT: outcomes of conditional branches and compressed returns */
	EVENT_TARGET,  /* the next indirect branch went to ip */
	EVENT_ASYNC,   /* before the instruction `at`, an interrupt went to ip */
	EVENT_ENABLE,  /* tracing starts at ip */
	EVENT_DISABLE, /* the next branch that can left the trace, for ip if that is not 0 */
	EVENT_PASS,    /* execution reached ip */
	EVENT_PAGING,  /* CR3 was written; only at the end of a trace */
	EVENT_SYNC,    /* a PSB: execution is at ip, or not traced if that is 0 */
	EVENT_OVERFLOW,
	EVENT_CUT,       /* segments are left out here, or were never written, for `cause` */
	EVENT_STOP,      /* a TraceStop that ends the trace; an earlier one is a cut */
	EVENT_MALFORMED, /* the rest of the segment cannot be read, for `cause` */
};

#define EVENT_LEAVES 1U       /* of EVENT_ASYNC: ip is outside the trace, and may be 0 */
#define EVENT_ABORTS 2U       /* of EVENT_ASYNC: a transaction aborted */
#define EVENT_IN_GUEST 4U     /* ip is a virtual machine's. Without PIPs, only an EVENT_SYNC says so. */
#define EVENT_RESUMES 8U      /* of EVENT_ENABLE: after an overflow */
#define EVENT_UNSURE 16U      /* of EVENT_SYNC: it was cut short, and says nothing about execution */
#define EVENT_FRESH_TSC 32U   /* no other trace event lies between the last TSC packet and this */
#define EVENT_DUBIOUS 64U     /* of EVENT_ASYNC: this CPU has an erratum that may have garbled it */
#define EVENT_BEFORE_PIP 128U /* of EVENT_TARGET: a PIP comes before the next trace event */

struct trace_event {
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

struct trace_events {
	struct trace_event *items;
	size_t count, capacity;
	const uint8_t *trace; /* that they were read from */
};

/*
 * Replaces `events` with those of the segment trace[0, end), which starts with a PSB. The first is its
 * EVENT_SYNC. If end is less than size another PSB is there, and the last trace event is that one's
 * EVENT_SYNC. The clock is taken through the segment; it needs only its manifest, unless the segment starts
 * in a guest. Returns 0 or -ENOMEM.
 */
int pt_read_trace_events(struct pt_clock *clock, const uint8_t *trace, size_t end, size_t size,
			 struct trace_events *events);

/* Whether only PAD and CYC packets lie between an EVENT_BITS or EVENT_TARGET and the next trace event. */
bool pt_events_adjoin(const struct trace_events *events, const struct trace_event *event);
