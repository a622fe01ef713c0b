/* Feeds one CPU's flow events to the stacks of the threads that take turns on it. */
#pragma once

#include "lib/calls/rules.h"

/* What the events so far have left behind. A replay can go on from a copy of it. */
struct cpu_state {
	uint64_t position, time, address;
	struct departure departure;
	struct task_id task;   /* the last that the trace named */
	uint32_t switch_index; /* with which that began to run */
	bool flowing : 1, in_gap : 1, before_trigger : 1;
	bool in_doubt : 1; /* a gap ended during a task switch, so the stack may be that of the next task */
	bool in_guest : 1; /* a gap in which the stack stands still, with "[guest]" on top */
	bool turn_is_new : 1; /* the next event is the one that began it */
};

struct cpu_replay {
	struct replay *replay;
	struct flow *flow;
	const struct recording_cpu *recorded;
	size_t index;

	struct cpu_state state;
	const struct flow_event *next, *end; /* of the batch; NULL after the last */
	struct stack *stack;                 /* of the thread that runs; NULL between two turns */
	size_t chunks;                       /* how many it has begun to read */
	size_t next_sample;
};

/* How a thread comes onto a CPU. Only a replay of all CPUs can decide that, so the index keeps it. */
struct turn {
	uint64_t time;
	struct task_id task;
	uint32_t switch_index;
	bool stale; /* the thread may have run unseen, so its stack is given up */
};

/* Its flow must be at the start too. */
void cpu_start(struct cpu_replay *cpu);
/* Once a batch is used up. */
bool cpu_is_between_chunks(const struct cpu_replay *cpu);
/* Takes the next batch. False at the end of the trace, and on failure. */
bool cpu_refill(struct cpu_replay *cpu);

/* Between two turns, with an event at hand. `stack` is that of the next task. */
struct task_id cpu_next_task(const struct cpu_replay *cpu);
struct turn cpu_next_turn(const struct cpu_replay *cpu, const struct stack *stack);
/* Ends the thread's wait. It needs no event. */
void cpu_begin_turn(struct cpu_replay *cpu, struct stack *stack, const struct turn *turn);
/* Goes on to the end of the batch, or to that of the turn, which leaves cpu->stack NULL. */
void cpu_follow_batch(struct cpu_replay *cpu);
/* Ends the turn for want of events. */
void cpu_end_trace(struct cpu_replay *cpu);

/* After all CPUs: a thread that was asleep at the trigger was so in its last call. */
struct turn thread_last_turn(const struct stack *stack);
void thread_end(struct stack *stack, const struct turn *turn);
