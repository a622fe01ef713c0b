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

struct moment {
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

struct moments {
	const struct reading *reading;
	struct calls *calls;
	struct moment *cpus; /* by index in the recording */
};

/* Of the samples before this time, a moment needs only the last. */
uint64_t moment_sampled_since(const struct reading *reading, size_t cpu_index);
/* Takes the survey in the same pass. moments_done() and survey_done() are needed after a failure too. */
int moments_find(struct reading *reading, struct survey *survey, struct moments *moments);
void moments_done(struct moments *moments);

/* A line for each chosen CPU, and what explains them. */
int moments_print(const struct survey *survey, const struct moments *moments);
json_t *moments_json(const struct survey *survey, const struct moments *moments);
