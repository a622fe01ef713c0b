/* One pass over a whole recording: what it holds, and how far it can be trusted. */
#pragma once

#include "lib/analysis/reader.h"

struct found_gap {
	struct gap gap;
	uint64_t time;
	int cpu;
	size_t order;
	uint64_t until; /* when the flow or another gap began; TIME_NEVER if neither did */
};

/* What the trace says of a CPU at the trigger. */
struct trace_position {
	enum { POSITION_UNKNOWN, POSITION_INSIDE, POSITION_LEFT } state;
	uint64_t address, time; /* where it was, or where and when it left what is traced */
	struct task_id task;
};

struct summary {
	const struct query *query;
	struct flow_totals *totals;       /* by CPU index */
	struct trace_position *positions; /* likewise; they mean nothing if ranges were skipped */
	size_t *open_gaps;                /* likewise: the number, from 1, of the gap that it is in */
	struct found_gap *gaps;
	size_t gap_count, gap_capacity;
	size_t *sample_counts;   /* by CPU index */
	struct time_span bounds; /* of the counts, the windows and the coverage */
	struct coverage coverage;
	uint64_t instructions, branches, samples, errors;
};

/* Of the query's CPUs. The query must outlive it. summary_done() is needed after a failure too. */
int summary_take(struct reader *reader, const struct query *query, struct summary *summary,
		 struct error *error);
/* Likewise, but its counts, gaps and windows are only those of the query's time. */
int summary_take_within(struct reader *reader, const struct query *query, struct summary *summary,
			struct error *error);
/* As summary_take(), from the one that the reader keeps. For those who also replay calls, or ask often. */
int summary_recall(struct reader *reader, const struct query *query, struct summary *summary,
		   struct error *error);
/* Or in steps, with positions: the visitor is given each CPU's events, and its totals are filled in. */
int summary_begin(const struct query *query, struct summary *summary, struct flow_visitor *visitor);
void summary_end(struct summary *summary);
void summary_done(struct summary *summary);
/* Forgets the gaps and the coverage that lie outside the span. */
void summary_narrow(struct summary *summary, struct time_span span);

/* The gaps of the CPU with this number, in order. */
const struct found_gap *summary_gaps_of(const struct summary *summary, int cpu, size_t *count);

/* What a CPU holds of a kind, within the bounds. `from` is 0 if nothing. */
struct time_span summary_window(const struct summary *summary, size_t cpu_index, enum knowledge kind);

/* Whether the word "complete" holds. */
static inline bool summary_is_complete(const struct summary *summary)
{
	return !summary->query->recording->damage_count && !summary->gap_count &&
	       coverage_is_whole(&summary->coverage);
}

/* The gaps of one cause and one object. */
struct gap_group {
	const struct found_gap *first;
	size_t count;
};

/* Makes an array to free, with the errors first. Returns its length, or -ENOMEM. */
ssize_t summary_group_gaps(const struct summary *summary, struct gap_group **result);
