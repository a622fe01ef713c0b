/*
 * Walks the block graph along the trace events of one PSB segment, and writes flow events. One walker serves
 * one thread. walk.c follows the flow, fast-path.c its commonest cases faster, segment.c finds it again after
 * a gap, and context.c knows which task ran and which code it saw.
 */
#pragma once

#include "lib/trace/block-graph.h"
#include "lib/trace/decoder.h"
#include "lib/trace/pt/guest.h"
#include "lib/trace/pt/trace-events.h"

enum {
	RETURN_STACK_SIZE = 64,
	PLACES_CACHED = 32,
	PLACE_HINTS = 1024,
	LATE_CHOICES_MAX = 64,
	DISTRUSTED_MAX = 8
};

/* A region of one process, and its blocks. */
struct code_place {
	struct code_region code;
	struct code_section *section; /* NULL if the code cannot be walked */
	int32_t pid;
};

struct return_address {
	uint64_t address;
	struct block *call;
	const struct code_section *section;
	/* The fast path's own: how things stood before the call. */
	uint64_t bits, ends;
	uint32_t gathered, instructions, branches, budget;
	struct flow_event *range;
	uint64_t next_sample;
};

/*
 * The trace dates an instruction only to within two timing packets, and a program may have rewritten its
 * code before it was copied. A walk takes the oldest version and trusts the copy, unless told otherwise.
 */
struct assumptions {
	size_t late[LATE_CHOICES_MAX]; /* ascending: at which open choices to take the newer code */
	size_t late_count;
	const struct mapping *distrusted[DISTRUSTED_MAX];
	size_t distrusted_count;
	size_t settled; /* mismatches before this trace event are not reported in the verdict */
};

struct verdict {
	size_t event;                  /* of the first mismatch; SIZE_MAX if there was none */
	size_t choices;                /* how many open choices were met before it */
	const struct mapping *suspect; /* the mutable code last entered before it, if any */
};

/* What has been written so far. Going back to one takes later events back. */
struct progress {
	size_t event_count;
	uint64_t instructions, branches;
	size_t switch_index;
	uint64_t address;
};

struct walker {
	struct block *block; /* where execution is; none of its instructions is counted yet */
	uint64_t range_start;
	uint64_t range_instructions; /* counted in the totals before this range began */
	uint64_t time;               /* of the last trace event that was followed */
	uint64_t deadline;           /* when the task or the place may change */
	uint64_t horizon;            /* all of the segment ran before this */
	size_t budget;               /* of blocks that consume no trace */
	struct flow_chunk *chunk;
	bool skip_ranges, out_of_memory;
	uint8_t thinning;     /* FLOW_TO_INSIDE if direct jumps there end no range, else 0 */
	uint64_t next_sample; /* for an outline: no sample lies between the last event and this time */
	uint64_t left_out_at; /* likewise: the time of the last return that was left out of it, or 0 */
	struct code_place place;

	const struct trace_events *segment;
	const struct trace_event *sync, *event, *events_end;
	const struct trace_event *found; /* where the flow last began */
	const struct trace_event *spent; /* where it was last lost, if that gives no address to go on from */
	const struct trace_event
		*dropped; /* a TNT that was not followed to its end, while only TIPs have come since */
	unsigned unspent; /* how many taken outcomes of the last TNT that lost the flow were not followed */
	struct flow_state state;
	struct progress anchor; /* where a packet last gave the address */
	struct gap last_gap;    /* of this segment: calls may have gone unseen in it */
	bool ended;             /* by a FLOW_END, with nothing since */

	struct return_address returns[RETURN_STACK_SIZE];
	unsigned return_top, return_count;

	struct recording *recording;
	const struct recording_cpu *cpu;
	struct block_graph graph;
	struct block nowhere; /* stands for an address whose place has no section */
	struct code_place places[PLACES_CACHED];
	uint8_t place_hints[PLACE_HINTS]; /* by page: which of them held it last */
	unsigned next_place;
	bool task_in_doubt;

	const struct guest_syncs *unmarked_guests; /* NULL unless the trace has guests and no PIPs */
	uint64_t vcpu_left_at; /* where a thread that runs one was last interrupted in the host's code */
	bool in_unmarked_guest;

	const struct assumptions *assumptions;
	struct verdict verdict;
	const struct mapping *suspect;
	size_t choices, late_taken;
	uint64_t code_floor;             /* code is at least this new */
	const struct trace_event *later; /* the first trace event known to be later than the current one */
};

/*
 * Appends the segment's events to walker->chunk, going on from walker->state, and sets walker->verdict.
 * `size` is that of its trace. Returns 0 or -ENOMEM.
 */
int pt_walk_segment(struct walker *walker, const struct trace_events *events, size_t size,
		    const struct assumptions *assumptions);

static inline uint64_t walker_address(const struct walker *walker)
{
	return walker->block->offset + walker->place.code.bias;
}

/*
 * The time of an event that no packet dates. Which calls the fast path leaves out depends on what this thread
 * has seen before, and the time must not.
 */
static inline uint64_t walker_now(const struct walker *walker)
{
	const struct flow_chunk *chunk = walker->chunk;
	uint64_t time = MAX(walker->time, walker->left_out_at);

	return chunk->count ? MAX(time, chunk->events[chunk->count - 1].time) : time;
}

static inline uint8_t *walker_place_hint(struct walker *walker, uint64_t address)
{
	return &walker->place_hints[(address >> 12 ^ address >> 22) % PLACE_HINTS];
}

/* Never NULL: if memory runs out, the event is a scratch one and the walker is marked. */
struct flow_event *walker_add(struct walker *walker, enum flow_kind kind);

/* Moves to an address, in whatever code the current task had there. */
void walker_go_to(struct walker *walker, uint64_t address, unsigned mode);
/* The block at an offset of the current section. */
struct block *walker_block(struct walker *walker, uint64_t offset);
/* Replaces the current BLOCK_PATCHED with the version that ran. */
void walker_choose_version(struct walker *walker);

/* Whether the address is in the current process's code, just after a call, and starts no function. */
bool walker_is_return_address(struct walker *walker, uint64_t address, unsigned mode);

/*
 * Whether a trace event's address is that of a guest which no PIP marks. It follows walker_follow_switches().
 */
bool walker_is_in_unmarked_guest(struct walker *walker, const struct trace_event *event);

/* A time that all of the segment's instructions ran before. */
uint64_t walker_horizon(const struct walker *walker);

/* Writes the FLOW_TASK that opens a chunk. */
void walker_open_task(struct walker *walker);
/* Whether a walk that ends at this time cannot be in a later task than one that starts there. */
bool walker_task_is_certain(const struct walker *walker, uint64_t time);
/* Catches up with the switches that have happened by now. `starting`: tracing is just being enabled. */
void walker_follow_switches(struct walker *walker, bool starting);
/* The walk has reached the place where the kernel switches tasks. */
void walker_pass_task_switch(struct walker *walker);
/* Looks again at the task and the place, once the deadline has passed. */
void walker_refresh(struct walker *walker);
