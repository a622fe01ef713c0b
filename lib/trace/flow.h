/* Flow events: what every trace decoder yields, and all that views know of a trace. */
#pragma once

#include "lib/model/gap.h"
#include "lib/model/recording.h"

enum flow_kind {
	FLOW_RANGE, /* instructions ran, one after the other, up to a closing branch */
	FLOW_BEGIN, /* the flow is known from `to` on: at the start, after FLOW_END, after a gap */
	FLOW_END,   /* execution left what is traced, for `to` if that is not 0 */
	FLOW_TASK,  /* what follows ran in this task */
	FLOW_GAP,   /* execution is unknown until the next FLOW_BEGIN */
	/* Short of DETAIL_BRANCHES, in a gap whose packets go on: what some of them say. */
	FLOW_UNFOLLOWED,
};

enum branch_kind {
	BRANCH_NONE, /* the range was cut here: `from` is the next instruction, and has not run */
	BRANCH_CONDITIONAL,
	BRANCH_JUMP,
	BRANCH_INDIRECT_JUMP,
	BRANCH_CALL,
	BRANCH_INDIRECT_CALL,
	BRANCH_RETURN,
	BRANCH_SYSCALL,
	BRANCH_SYSRET,
	BRANCH_IRET,
	BRANCH_FAR,       /* other far transfers, and entering a guest */
	BRANCH_INTERRUPT, /* or a fault or trap: `from` is the instruction that it came before */
	BRANCH_ABORT,     /* of a transaction; `from` as for an interrupt */
};

#define FLOW_32BIT 1U /* the range is 32-bit code */
#define FLOW_16BIT 2U
#define FLOW_HALTED 4U /* its last instruction halts the CPU: the time up to this event is idle */
#define FLOW_A64 8U    /* it is Arm code, of one of three kinds */
#define FLOW_A32 16U
#define FLOW_T32 32U
#define FLOW_TO_INSIDE 64U  /* short of DETAIL_BRANCHES: `to` is in a function, past its start */
#define FLOW_TO_SETJMP 128U /* likewise: it is the start of one that may return twice */
#define FLOW_ARM (FLOW_A64 | FLOW_A32 | FLOW_T32)

/* One of three things. */
struct unfollowed {
	uint64_t target;    /* a branch went there */
	uint64_t synced_at; /* calls from before this time have no compressed return, */
	uint32_t returns;   /* and there may have been this many */
	bool anywhere;      /* execution went on untraced */
};

struct flow_event {
	uint64_t time; /* perf clock; of a range, that of its end. Never decreases on a CPU; 0 if untimed. */
	union {
		struct {
			uint64_t start; /* the first instruction */
			uint64_t from;  /* the closing branch; from + size is the end of the range */
			uint64_t to;    /* 0 if the branch left the trace, and for BRANCH_NONE */
		};
		struct task_id task;
		struct gap gap;
		struct unfollowed unfollowed;
	};
	uint32_t instructions; /* with the closing branch, if that is one */
	uint8_t kind, branch, size, flags;
};

/* Whether the event is a taken branch, or an interrupt, with both ends in the trace. */
static inline bool flow_is_branch(const struct flow_event *event)
{
	return event->kind == FLOW_RANGE && event->to;
}

/*
 * The sum of these up to an event is its position in the flow of its CPU. That tells apart events that share
 * a timestamp, and is the same at DETAIL_BRANCHES and DETAIL_CALLS: it counts instructions, and one for each
 * thing that is none.
 */
static inline uint64_t flow_event_length(const struct flow_event *event)
{
	if (event->kind != FLOW_RANGE)
		return event->kind != FLOW_UNFOLLOWED;
	return (uint64_t)event->instructions + (event->branch >= BRANCH_INTERRUPT);
}

const char *branch_kind_name(enum branch_kind kind);

struct flow_batch {
	const struct flow_event *events;
	size_t count;
};

/* Of the chunks handed out since the start, or since the last seek. */
struct flow_totals {
	uint64_t instructions, branches;
	uint64_t first_sync;     /* bytes before the first point to decode from */
	uint64_t decoded_bytes;  /* after it, less those that gaps made it skip */
	struct time_span window; /* from the first event to the last */
	bool stopped;            /* the trace ends in a TraceStop, and says nothing of the time after that */
};

/* Read in turns, every CPU holds the events of a chunk. With more than these, memory counts. */
enum { CPUS_FEW = 16 };

enum flow_decoder { DECODER_NATIVE, DECODER_LIBIPT };

/* What the reader needs. A decoder may give more, and its totals are always those of everything. */
enum flow_detail {
	DETAIL_BRANCHES,
	/* Before the trigger, a range may go on through direct jumps to the inside of a function. */
	DETAIL_CALLS,
	/* Also leaves out calls that returned as they should, with no sample or other event in between. */
	DETAIL_OUTLINE,
};

struct flow_options {
	enum flow_decoder decoder;
	unsigned threads; /* 0: one for each CPU of this machine */
	bool skip_ranges; /* count ranges, and hand out only the other events */
	enum flow_detail detail;
	const bool *cpus; /* by index in the recording: which will be read. NULL for all. */
	bool in_turns; /* they will be read in turns, which is taken for granted short of DETAIL_BRANCHES */
	/*
	 * Events before this time may be left out, and out of the totals; the flow then starts with what is
	 * under way. Positions do not hold between flows that differ in it.
	 */
	uint64_t from;
	/* May be NULL. flow_next() tells it how many bytes of those CPUs' traces it has handed out. */
	void (*progress)(uint64_t done, uint64_t total);
};

/* `visit` returns 0, or a negative errno to stop. */
struct flow_visitor {
	bool skip_ranges;
	void *context;
	int (*visit)(void *context, size_t cpu_index, const struct flow_batch *batch);
	struct flow_totals *totals; /* by CPU index; may be NULL */
};

/*
 * A CPU's place in its flow, between two batches; all zeros is the start. A trace is decoded in chunks of
 * some thousands of events. Where `batches` is 0, the place is between two chunks, and holds for every flow
 * of the same recording and decoder, at any detail. Any other holds only at the detail at which it was told.
 */
struct flow_position {
	uint32_t chunk;   /* the one that the next batch comes from, or an earlier one without events */
	uint32_t batches; /* of that chunk, that have been handed out */
	uint64_t time;    /* no event of the earlier chunks is later, and none from here on is earlier */
	/* The rest is the flow's own: what the chunk would restate. */
	const struct mapping *gap_mapping;
	uint32_t switch_index;
	uint8_t gap_cause;
	bool gap_packets_go_on : 1, flowing : 1, synced : 1, ended : 1, closed : 1;
};

struct flow;

int flow_open(struct recording *recording, const struct flow_options *options, struct flow **result,
	      struct error *error);
/*
 * The next events of the CPU with this index, valid until the next call for that CPU. CPUs may be read one
 * after the other or in turns, from one thread; decoding runs ahead within a bounded amount of memory, and
 * its result does not depend on the number of threads. Returns 1, 0 at the end, or a negative errno.
 */
int flow_next(struct flow *flow, size_t cpu_index, struct flow_batch *batch);
/* Where the CPU's next batch starts. */
struct flow_position flow_tell(const struct flow *flow, size_t cpu_index);
/*
 * Makes flow_next() give again the batches that came after `from`. If `until` is not NULL, other threads
 * start on the chunks between the two at once, and decode none beyond; reading on past it still works. So a
 * seek from a position until itself puts the CPU at rest. Only our own Intel PT decoder goes straight there:
 * the others decode the CPU's trace again from its start.
 */
void flow_seek(struct flow *flow, size_t cpu_index, const struct flow_position *from,
	       const struct flow_position *until);
/* Takes every CPU back to its start, and keeps what is known of the code. DETAIL_OUTLINE becomes
 * DETAIL_CALLS. */
void flow_rewind(struct flow *flow);
const struct flow_totals *flow_totals(const struct flow *flow, size_t cpu_index);
void flow_free(struct flow *flow);
DEFINE_CLEANUP(struct flow *, flow_free)
