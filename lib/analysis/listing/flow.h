/* The flow events that a query lets through, one by one: CPU after CPU, merged by time, or as one call ran.
 */
#pragma once

#include "lib/analysis/reader.h"

struct flow_listing_options {
	/* Every FLOW_RANGE. Otherwise only those that are branches, and FLOW_BEGIN and FLOW_END. */
	bool all_ranges;
	bool by_time; /* not for one call */
};

/* Events in a row that have these in common. */
struct listing_run {
	int cpu;
	struct task_name task;
	/*
	 * By time: the timing packets cannot tell their place among the events of other CPUs. Events without
	 * it happened in the order in which they are listed.
	 */
	bool unordered;
	size_t count;
};

enum { PIECE_EVENTS = 1024, PIECE_RUNS = 256 };

/*
 * It needs nothing else to be read, so any thread may. Gaps are there whatever tasks were asked for, which
 * may have run in them. A FLOW_END has as `from` the last address that was reached, the `flags` of that code,
 * and no `to`.
 */
struct listing_piece {
	size_t run_count;
	struct listing_run runs[PIECE_RUNS];
	struct flow_event events[PIECE_EVENTS];
};

struct flow_listing;

/* The query must outlive the listing. */
int flow_listing_open(struct reader *reader, const struct query *query, struct flow_listing_options options,
		      struct flow_listing **result, struct error *error);
/* Returns 1, 0 at the end, or a negative errno. One thread at a time. */
int flow_listing_next(struct flow_listing *listing, struct listing_piece *piece, struct error *error);
void flow_listing_free(struct flow_listing *listing);
DEFINE_CLEANUP(struct flow_listing *, flow_listing_free)
