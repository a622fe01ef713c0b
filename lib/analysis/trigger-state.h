/* Where each CPU was at the trigger: from the switch records, the call replay and the samples. */
#pragma once

#include "lib/analysis/summary.h"
#include "lib/calls/calls.h"

/* A task on a CPU, and where it was. */
struct sighting {
	struct task_name task;
	struct call_copies stack;
	size_t whole_depth;         /* before its innermost calls were left out */
	uint64_t address;           /* where the innermost stood; 0 if not known */
	struct perf_sample *sample; /* a copy of the last one before; may be NULL */
	struct task_name sampled_task;
};

/* Of the instruction at which one of its calls stands. */
struct source_place sighting_source(struct reader *reader, const struct sighting *sighting,
				    const struct call *call);

struct cpu_state {
	struct sighting now;
	uint64_t since;      /* when the task began to run; 0 if not known */
	uint64_t exited_at;  /* if not 0, the task ended then, and was the last recorded one */
	uint64_t stopped_at; /* if not 0, an event stopped the CPU's trace then */
	const struct trace_position *position; /* NULL if the trace does not say */

	/* The recorder takes the trigger's time itself, and so displaces what the reader looks for. */
	bool recorder;
	struct sighting before; /* then, the last task that is neither the recorder's nor idle */
	struct time_span ran;   /* its last run; `until` is 0 if there is no such task */
	bool idle_between;
	int32_t replayed_tid; /* whose stack the replay had at the trigger */
	int32_t exited_tid;   /* whose last run stands in for that, or 0 */
};

struct trigger_state {
	const struct query *query;
	struct calls *calls;
	struct cpu_state *cpus; /* by index in the recording */
};

/* In three steps, so that others can share its passes. trigger_state_done() is needed after a failure too. */
int trigger_state_begin(const struct query *query, struct trigger_state *state);
/* For every CPU, with all of its samples. */
int trigger_state_see_cpu(struct trigger_state *state, const struct recording_cpu *cpu);
/* Takes the summary in the same pass over the trace. */
int trigger_state_finish(struct reader *reader, struct trigger_state *state, struct summary *summary,
			 struct error *error);
void trigger_state_done(struct trigger_state *state);
