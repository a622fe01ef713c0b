/*
 * What the first pass leaves for queries. The replay has no instant at which all CPUs stand still: it runs
 * one of them to its next task switch. So the index is by thread. A thread's history is cut into stretches,
 * each on one CPU, and each holds all that its replay takes from other threads and CPUs. Some start with a
 * checkpoint of the stack, and a query replays a thread from one checkpoint to another.
 */
#pragma once

#include "lib/calls/cpu-replay.h"
#include "lib/calls/scope.h"
#include "lib/calls/slices.h"

enum stretch_kind {
	STRETCH_TURN,   /* the thread's wait, and then the start of its turn on a CPU */
	STRETCH_CHUNK,  /* the turn goes on, from the start of a chunk */
	STRETCH_ASLEEP, /* the thread's last wait, and no events */
};

struct stretch {
	struct cpu_state state; /* at its start, with the turn's task and switch */
	uint64_t time;          /* at which its events start */
	uint64_t until;         /* the thread's time at its end. It starts at the end of the one before. */
	uint32_t order;         /* in the first pass, among all threads' */
	uint32_t checkpoint;    /* 0 if it has none. The first and the last of a thread have one. */
	uint32_t first_chunk, last_chunk;
	uint32_t first_lineage, first_gap;
	uint16_t cpu_index;
	uint8_t kind;
	bool stale;
};

struct thread_index {
	struct stretch *stretches;
	size_t count, capacity;
	size_t chunks;  /* that have gone by since its last checkpoint, on an average CPU while it waited */
	size_t seen_at; /* the index's chunk_count when it last ran */
};

struct cpu_index {
	struct chunk_start *chunks; /* and then the end of the trace */
	size_t count, capacity;
	uint64_t bytes; /* decoded so far */
};

struct call_index {
	struct replay *replay;
	struct thread_index *threads;
	size_t thread_count, thread_capacity;
	struct cpu_index *cpus;
	uint32_t stretch_count;
	size_t chunk_count; /* of all CPUs */

	size_t budget;
	uint64_t bytes, all_bytes; /* of trace */
};

int index_new(struct replay *replay, size_t budget, struct call_index **result);
void index_free(struct call_index *index);

/* The first pass calls these. They do nothing without an index, and failures go to the replay. */

/* Before the CPU takes a batch. */
void index_note_chunk(struct call_index *index, const struct cpu_replay *cpu);
/* Before the turn begins. */
void index_begin_turn(struct call_index *index, const struct cpu_replay *cpu, struct stack *stack,
		      const struct turn *turn);
/* The turn goes on in a chunk that the CPU has just taken. */
void index_continue_turn(struct call_index *index, const struct cpu_replay *cpu);
void index_end_turn(struct call_index *index, const struct cpu_replay *cpu, const struct stack *stack);
/* Before the thread ends. */
void index_end_thread(struct call_index *index, struct stack *stack, const struct turn *turn);

/*
 * Replays what the scope's query covers. The stacks, by thread, have been reset. With query->call, `slices`
 * gets that call's parts of the flow, unless it is NULL.
 */
void index_replay(const struct call_index *index, struct cpu_replay *cpus, struct stack **stacks,
		  struct scope *scope, struct call_flow *slices);
