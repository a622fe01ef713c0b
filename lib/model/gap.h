/* Why a stretch of execution is not shown. */
#pragma once

#include "common/format/journal/history.h"

enum gap_cause {
	GAP_NONE,
	GAP_OVERFLOW,       /* the CPU dropped packets */
	GAP_PAUSED,         /* tracing was off */
	GAP_STOPPED,        /* an event stopped it */
	GAP_LOST_TRACE,     /* the pieces of trace that were saved do not join */
	GAP_UNFROZEN,       /* the CPU did not stop, so the end of its trace is unknown */
	GAP_NO_SYNC,        /* the trace has no point to start decoding from */
	GAP_NO_FLOW,        /* the trace has only packets that say nothing of execution */
	GAP_UNDATED,        /* the code changed, and the trace has no times to choose a version by */
	GAP_BEFORE_JOURNAL, /* older than what is known about the code */
	GAP_UNKNOWN_TASK,   /* older than what is known about who ran */
	GAP_LOST_RECORDS,   /* the recorder missed changes to the code */
	GAP_UNMAPPED,       /* nothing is known to have been mapped there */
	GAP_NO_CODE,        /* the object, or this part of it, is not in the file: its code_status says why */
	GAP_CODE_CHANGED,   /* code that a program can write to is no longer what ran */
	GAP_UNKNOWN_INSTRUCTION, /* the code has one that is newer than this program */
	GAP_GUEST,               /* a virtual machine's guest ran */
	GAP_KVM,                 /* KVM stopped the trace */
	GAP_TRIMMED,             /* `lookback trim` left it out */
	/* From here on, errors. */
	GAP_DAMAGED,        /* the file is */
	GAP_BAD_PACKET,     /* the trace is malformed */
	GAP_UNKNOWN_PACKET, /* it is, or has a packet that is newer than this program */
	GAP_MISMATCH,       /* the trace and the code disagree */
};

struct gap {
	uint64_t address;              /* where the flow was lost; 0 if not known */
	const struct mapping *mapping; /* what was there; may be NULL */
	enum gap_cause cause;
	bool packets_go_on; /* no packet is missing, and FLOW_UNFOLLOWED events tell of them */
};

static inline bool gap_is_same(const struct gap *a, const struct gap *b)
{
	return a->cause == b->cause && a->mapping == b->mapping && a->packets_go_on == b->packets_go_on;
}

static inline bool gap_is_error(enum gap_cause cause)
{
	return cause >= GAP_DAMAGED;
}

/* A stable word: "overflow", "paused", "no-code". */
const char *gap_cause_name(enum gap_cause cause);
/* A phrase that names the cause and the object. Not escaped. Returns out. */
const char *gap_describe(const struct gap *gap, char *out, size_t size);
