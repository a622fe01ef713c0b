/*
 * What a file really holds: for each CPU and each kind of knowledge, a track. Every view takes from here the
 * span that it states, and counts nothing outside it. lib/input/tracks.h makes the tracks.
 */
#pragma once

#include "lib/model/query.h"

/* Whether the recorder was asked for this kind. */
bool coverage_is_asked(const struct recording *recording, enum knowledge kind);

/*
 * What one CPU holds of a kind, within the bounds; `from` is 0 if nothing. Only decoding tells what a trace
 * holds: coverage_of_trace() makes that of the times of its first packet and its last.
 */
struct time_span coverage_of_cpu(const struct recording *recording, size_t cpu_index, enum knowledge kind,
				 struct time_span bounds);
struct time_span coverage_of_trace(const struct recording *recording, size_t cpu_index,
				   struct time_span decoded, struct time_span bounds);

/*
 * The span whose samples count towards shares. One CPU's ring may reach much further back than another's,
 * and its tasks would seem the busier for it. Whoever asks for a time or a task gets all the samples of that.
 */
struct time_span coverage_of_shares(const struct query *query);

/* Of one kind, on the chosen CPUs. In each span, `from` is 0 if there is none. */
struct extent {
	bool asked;
	struct time_span any;    /* what some CPU holds */
	struct time_span common; /* what every CPU holds, but for the holes in it */
	struct time_span stated; /* what every CPU would hold if nothing had been lost */
};

struct found_hole {
	struct hole hole;
	enum knowledge kind;
	int cpu; /* or HOLE_ALL_CPUS, or HOLE_OTHER_CPU */
};

/* All zeros is an empty one. */
struct coverage {
	struct extent of[KNOWLEDGE_KINDS];
	/* All that is missing in the stated spans: by kind, cause and time. A trace also has its gaps. */
	struct found_hole *holes;
	size_t hole_count, hole_capacity;
};

/* Of the query's CPUs. `decoded` is by CPU index, and NULL to leave the trace out. Returns 0 or -ENOMEM. */
int coverage_take(const struct query *query, struct time_span bounds, const struct time_span *decoded,
		  struct coverage *coverage);
void coverage_done(struct coverage *coverage);

#define ALL_TIME ((struct time_span){0, TIME_NEVER})

static inline struct time_span query_span(const struct query *query)
{
	return (struct time_span){query->from, query->until};
}
