/*
 * The way that each of some calls took through the code, as a list that can be compared with another.
 * Interrupts, faults, signal handlers, the scheduler and thunks are left out: the call did not choose them.
 */
#pragma once

#include "lib/analysis/calls/list.h"
#include "lib/trace/range-walk.h"

/* Instructions up to a branch, taken or not, or up to where a path was cut. The same in every process. */
struct leg {
	struct flow_event range; /* as it first ran; `from` is its last instruction */
	int32_t pid;
	const struct function *function; /* the real one */
	uint32_t entry, site;            /* numbers for its first and its last instruction */
	bool taken;
};

struct step {
	uint32_t leg;
	uint32_t decision; /* a number for its site and where it went from there; 0 if it had no choice */
	uint16_t depth;    /* in real calls, from 0 */
	bool then_preempted;
};

struct path {
	const struct call_record *record;
	struct step *steps;
	size_t count, capacity;
	uint64_t instructions, interruptions;
	const struct function *handler; /* of a system call, or NULL */
	uint64_t stopped_at;            /* of an unfinished call: the instruction that did not run, or 0 */
};

struct decision {
	uint32_t site, calls; /* in how many paths it is */
};

/* All zeros is an empty one. */
struct paths {
	struct reader *reader;
	struct path *all; /* in the order of the calls */
	size_t count;
	struct leg *legs;
	size_t leg_count, leg_capacity;
	struct decision *decisions; /* the first stands for none */
	size_t decision_count, decision_capacity;
	uint32_t *site_calls; /* in how many paths each site decides */
	size_t site_count;
};

/* The records are in the order of their starts, and must outlive the paths. paths_done() is needed after a
 * failure too. */
int paths_record(struct reader *reader, const struct call_record *records, size_t count, struct paths *paths,
		 struct error *error);
void paths_done(struct paths *paths);

static inline const struct leg *path_leg(const struct paths *paths, const struct path *path, size_t step)
{
	return &paths->legs[path->steps[step].leg];
}

/* Whether other paths came to the decision's site, and none went its way. */
static inline bool decision_is_unique(const struct paths *paths, uint32_t decision)
{
	return decision && paths->decisions[decision].calls == 1 &&
	       paths->site_calls[paths->decisions[decision].site] > 1;
}

static inline struct range_walk leg_walk(const struct paths *paths, const struct leg *leg)
{
	return (struct range_walk){.recording = paths->reader->recording,
				   .symbolizer = paths->reader->symbolizer,
				   .range = &leg->range,
				   .pid = leg->pid};
}

/* Of an instruction in it. Code that is inlined from a library's headers counts as the line that called it.
 */
struct source_place leg_source(const struct paths *paths, const struct leg *leg, uint64_t address);
/* The last step of the real call that this one is in. */
size_t path_end_of_call(const struct path *path, size_t step);
