/* The part of a recording that is asked about: a time range, CPUs and tasks. */
#pragma once

#include "common/base/hashmap.h"
#include "common/base/parse.h"
#include "lib/model/task-name.h"

/* A task passes if it is in every list that is not empty. task_choice_make() makes one from names. */
struct task_filter {
	const int32_t *pids; /* of processes or threads */
	size_t pid_count;
	bool only_threads; /* a leader's id does not stand for its process */
	const char *const *comms;
	size_t comm_count;
	/* NULL for all. The keys are the addresses of the paths, as history_cgroup_path() gives them. */
	const struct hashmap *cgroups;
	const char *cgroups_text; /* how those were chosen, in words */
};

/* It borrows what it points to, so a copy can be narrowed. Start from query_all(). */
struct query {
	const struct recording *recording;
	uint64_t from, until;        /* the first and the last time that pass, in the perf clock */
	const struct cpu_mask *cpus; /* by number; NULL for all */
	struct task_filter tasks;
	const struct call_id
		*call; /* only this call and what it called, as lib/calls names it; may be NULL */
	/* If not NULL, all that is needed is these calls. They are in the order of call_id_compare(). */
	const struct call_id *among;
	size_t among_count;
	bool inlined; /* stacks have the inlined functions too */
};

static inline struct query query_all(const struct recording *recording)
{
	return (struct query){.recording = recording, .until = TIME_NEVER};
}

static inline bool query_chooses_time(const struct query *query)
{
	return query->from || query->until != TIME_NEVER;
}

static inline bool query_chooses_tasks(const struct query *query)
{
	return query->tasks.pid_count || query->tasks.comm_count || query->tasks.cgroups;
}

static inline bool query_is_all(const struct query *query)
{
	return !query_chooses_time(query) && !query->cpus && !query_chooses_tasks(query) && !query->call &&
	       !query->among;
}

static inline bool query_has_time(const struct query *query, uint64_t time)
{
	return time >= query->from && time <= query->until;
}

static inline bool query_has_cpu(const struct query *query, int cpu)
{
	return !query->cpus || cpu_mask_has(query->cpus, cpu);
}

/* By the CPU's index in the recording. */
static inline bool query_has_cpu_index(const struct query *query, size_t index)
{
	return query_has_cpu(query, query->recording->manifest.cpus[index].cpu);
}

/* The answer holds for all of name->span. */
bool query_has_task(const struct query *query, const struct task_name *name);
/* Names the sample's task, and says whether that and its time pass. Its CPU is the caller's to check. */
bool query_has_sample(const struct query *query, const struct perf_sample *sample, struct task_name *name);

/* "some CPUs, threads named sh, the last 5 ms", not escaped, and cut to fit. Returns out. */
const char *query_describe(const struct query *query, char *out, size_t size);

/* What queries ask of a recording. */

static inline bool recording_has_trace(const struct recording *recording)
{
	return recording->manifest.trace_format != TRACE_NONE;
}

/* Nanoseconds after the trigger. */
static inline int64_t recording_time(const struct recording *recording, uint64_t time)
{
	return (int64_t)(time - recording->manifest.trigger.time);
}

/* "-5 s to 2 ms", "the last 5 s" or "none". */
const char *span_text(const struct recording *recording, struct time_span span, char out[static 80]);
#define SPAN_TEXT(recording, span) span_text((recording), (span), (char[80]){0})
/* How much of a window lies before the trigger. */
int64_t recording_reach(const struct recording *recording, struct time_span window);
/* The index of the CPU with this number; the count of CPUs if the recording has none such. */
size_t recording_cpu_index(const struct recording *recording, int cpu);
