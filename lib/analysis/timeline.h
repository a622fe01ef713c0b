/* Who ran where, from the switch records, and the interrupts, from the trace. */
#pragma once

#include "lib/analysis/summary.h"
#include "lib/calls/calls.h"

/* A task on a CPU, from one switch or change of name or cgroup to the next. */
struct timeline_run {
	struct time_span span;
	struct task_name name;
	size_t cpu_index;
	bool wanted; /* by the query */
};

struct timeline_interrupt {
	uint64_t start,
		duration; /* without nested ones, and without the time that its task was switched out */
	const char *name;
	const struct function *hit; /* may be NULL */
	struct task_id task;
	size_t cpu_index;
	bool cut; /* by the window or a gap, so that it took longer */
};

struct timeline_task {
	struct timeline_run longest;
	uint64_t time, traced_time, runs, threads;
	char letter; /* the chart's, or 0 */
};

/* The interrupts of one name. */
struct timeline_source {
	const struct timeline_interrupt *longest;
	uint64_t time, count;
};

struct timeline_cpu {
	struct time_span switched, traced; /* what switch records and trace cover; `from` is 0 if nothing */
	uint64_t known, busy; /* the time of `switched` that is in no hole; and of that, in which tasks ran */
	size_t first_interrupt, interrupt_count;
};

struct timeline {
	const struct query *query;
	struct time_span bounds;
	struct summary summary;
	struct timeline_cpu *cpus;         /* by index in the recording */
	struct time_span switched, traced; /* what any chosen CPU covers */

	/* By CPU, and then by time. */
	struct timeline_interrupt *interrupts;
	size_t interrupt_count, interrupt_capacity;

	/* The most time first. */
	struct timeline_task *tasks;
	size_t task_count;
	struct hashmap threads; /* for timeline_task_of() */
	struct timeline_source *sources;
	size_t source_count;
};

#define TIMELINE_BY_NAME 1U    /* threads of one name and task_tag() are summed as one task */
#define TIMELINE_INTERRUPTS 2U /* replays the calls to find them */

/* The query must outlive it. timeline_done() is needed after a failure too. */
int timeline_build(struct reader *reader, const struct query *query, unsigned flags,
		   struct timeline *timeline, struct error *error);
void timeline_done(struct timeline *timeline);

/* A CPU's runs in order, made from its switches: hundreds of CPUs have too many to keep. Returns what failed.
 */
int timeline_visit_runs(const struct timeline *timeline, size_t cpu_index,
			int (*visit)(void *context, const struct timeline_run *run), void *context);
/* The sum that a run is a part of; NULL unless its task is wanted and known. */
const struct timeline_task *timeline_task_of(const struct timeline *timeline, const struct timeline_run *run);
