/* Makes flow events of the elements that OpenCSD finds in one CPU's trace. */
#pragma once

#include "lib/trace/coresight/code.h"
#include "lib/trace/coresight/library.h"
#include "lib/trace/decoder.h"

struct coresight_flow {
	struct recording *recording;
	const struct recording_cpu *cpu;
	const struct thread_owners *owners;
	struct flow_chunk *chunk; /* what is being filled */
	bool skip_ranges, out_of_memory;

	const struct trace_fragment *fragment;
	bool timed;
	bool names_threads; /* a unit may not, though it was asked to: the kernel forbids it in a PID
			       namespace */
	uint64_t time;      /* of the fragment's last timestamp; 0 before the first */
	size_t undated;     /* the chunk's events from this one on wait for that */
	struct task_id task, announced;
	bool task_announced, said_something;
	struct flow_state state;
	/* A branch's target is known only from the next element. Its `start` is 0 if there is none. */
	struct flow_event pending;
	uint64_t direct_target;
};

void coresight_flow_begin(struct coresight_flow *flow, const struct trace_fragment *fragment);
void coresight_flow_take(struct coresight_flow *flow, const ocsd_generic_trace_elem *element);
size_t coresight_flow_read(struct coresight_flow *flow, uint64_t address, uint8_t *bytes, size_t size);
void coresight_flow_gap(struct coresight_flow *flow, enum gap_cause cause);
/* The trace stops here. */
void coresight_flow_stop(struct coresight_flow *flow);
/* Dates what has waited for a timestamp in vain. Call it before the chunk is handed out. */
void coresight_flow_settle(struct coresight_flow *flow);
