/* Where each CPU was at the trigger: from the switch records, the call replay and the samples. */
#pragma once

#include "lib/analysis/summary.h"
#include "lib/calls/calls.h"

/* A task on a CPU, and where it was. */
struct sighting {
	struct task_name task;
	struct call_copies stack;
	const struct perf_sample *sample; /* the last one before; may be NULL */
	struct task_name sampled_task;
};

struct cpu_state {
	struct sighting now;
	uint64_t since;                        /* when the task began to run; 0 if not known */
	const struct trace_position *position; /* NULL if the trace does not say */

	/* The recorder takes the trigger's time itself, and so displaces what the reader looks for. */
	bool recorder;
	struct sighting before; /* then, the last task that is neither the recorder's nor idle */
	struct time_span ran;   /* its last run; `until` is 0 if there is no such task */
	bool idle_between;
	int32_t replayed_tid; /* whose stack the replay had at the trigger */
};

struct trigger_state {
	const struct query *query;
	struct calls *calls;
	struct cpu_state *cpus; /* by index in the recording */
};

/* Of the samples before this time, the state needs only the last. */
uint64_t trigger_state_sampled_since(const struct query *query, size_t cpu_index);
/* Takes the summary in the same pass. Both need their _done() after a failure too. */
int trigger_state_find(struct reader *reader, const struct query *query, struct summary *summary,
		       struct trigger_state *state, struct error *error);
void trigger_state_done(struct trigger_state *state);
