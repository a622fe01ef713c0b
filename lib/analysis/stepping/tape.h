/* Each thread's instructions with their stacks, kept so that a debugger can go to any of them. */
#pragma once

#include "lib/analysis/reader.h"
#include "lib/calls/blocks.h"

enum { TAPE_FRAME_TAIL = 1, TAPE_FRAME_INTERRUPTS = 2, TAPE_FRAME_OUTERMOST = 4 };

/* A call and its callers. Calls from one site in one stack share it. gdb's script reads these too. */
struct tape_frame {
	uint64_t site;     /* as in a call */
	uint32_t parent;   /* 0 for none */
	uint32_t function; /* its index; UINT32_MAX for a thunk */
	uint32_t depth;    /* without tail calls */
	uint32_t flags;    /* outermost: it is known to have no caller */
};

struct tape_run {
	const struct block *block;
	uint64_t time;
	uint32_t frame;
	int16_t cpu;
	bool follows_gap : 1, in_thunk : 1;
	uint8_t gap_cause; /* GAP_NONE if the thread only ran where nothing was traced */
};

struct tape_thread {
	struct task_name name;
	/* The last may be of one instruction that has not run: where the thread stood when its trace ended.
	 */
	struct tape_run *runs;
	size_t count, capacity;
};

struct tape_options {
	int32_t pid; /* whose user code is kept; TASK_UNKNOWN is that of an imported trace */
	bool user, kernel;
	/* If not 0, that thread's tape ends at its last fault at this address. */
	int32_t crashed_tid;
	uint64_t crashed_at;
	const struct call_id *call; /* may be NULL */
};

struct tape_position {
	size_t run;
	uint32_t instruction;
};

/* All zeros is an empty one. */
struct tape {
	struct tape_thread *threads; /* only those that have instructions */
	size_t thread_count;
	struct tape_frame *frames; /* the first stands for none */
	size_t frame_count, frame_capacity;
	const struct function **functions; /* by index; NULL for one that no frame has */
	size_t function_count;
	struct blocks blocks;

	/* Where the options' call starts, or the crash is. NULL if the tape lacks that. */
	const struct tape_thread *marked;
	struct tape_position mark;

	/* The code that its blocks and frames lie in, each mapping once. */
	struct tape_code {
		struct code_region region;
		uint64_t time; /* at which it was met */
	} * codes;
	size_t code_count, code_capacity;
};

/* tape_done() is needed after a failure too. */
int tape_record(struct reader *reader, const struct query *query, const struct tape_options *options,
		struct tape *tape, struct error *error);
/* Forgets what ran before, but for the mark and each thread's last instructions. */
void tape_cut_before(struct tape *tape, uint64_t time);
void tape_done(struct tape *tape);

static inline uint64_t tape_address(const struct tape_thread *thread, struct tape_position at)
{
	const struct block *block = thread->runs[at.run].block;

	return block->range.start + block->instructions[at.instruction].offset;
}
