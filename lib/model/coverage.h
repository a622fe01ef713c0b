/*
 * What a file really holds: for each CPU and each kind of knowledge, a track. Every view takes from here the
 * span that it states, and counts nothing outside it. lib/input/tracks.h makes the tracks.
 */
#pragma once

#include "lib/model/query.h"

/* Whether the recorder was asked for this kind. */
bool coverage_is_asked(const struct recording *recording, enum knowledge kind);

/*
 * Only decoding tells what a trace holds. Whoever has been through one gives the times of its first packet
 * and its last, and whether that is a TraceStop. Until then the trace of that CPU covers nothing.
 */
void coverage_note_decoded(struct recording *recording, size_t cpu_index, struct time_span decoded,
			   bool stopped);

/* What one CPU holds of a kind other than the names, within the bounds. `from` is 0 if nothing. */
struct time_span coverage_of_cpu(const struct recording *recording, size_t cpu_index, enum knowledge kind,
				 struct time_span bounds);

/* Nothing is held outside this. Its `from` is 0 if only decoding could tell. */
struct time_span coverage_of_all(const struct recording *recording);

/*
 * The span whose samples count towards shares. One CPU's ring may reach much further back than another's,
 * and its tasks would seem the busier for it. Whoever asks for a time or a task gets all the samples of that.
 */
struct time_span coverage_of_shares(const struct query *query);

/* Of one kind, on the chosen CPUs. In each span, `from` is 0 if there is none. */
struct extent {
	bool asked;
	bool undated;            /* it is there, but has no times */
	struct time_span any;    /* what some CPU holds */
	struct time_span common; /* what every CPU holds, but for the holes in it */
	struct time_span stated; /* what every CPU would hold if nothing had been lost */
};

struct found_hole {
	struct hole hole;
	enum knowledge kind;
	int cpu; /* or HOLE_ALL_CPUS, or HOLE_OTHER_CPU */
};

static inline bool hole_is_like(const struct found_hole *a, const struct found_hole *b)
{
	return a->kind == b->kind && a->hole.cause == b->hole.cause;
}

/* All zeros is an empty one. */
struct coverage {
	struct extent of[KNOWLEDGE_KINDS];
	/* All that is missing in the stated spans: by kind, cause and time. A trace also has its gaps. */
	struct found_hole *holes;
	size_t hole_count, hole_capacity;
};

/*
 * Of the query's CPUs, and of these KNOWLEDGE_BIT()s and the names. Fewer than all kinds are for a view,
 * which shows all that any CPU holds, and so states that. Lack of memory is the recording's shortage.
 */
void coverage_take(const struct query *query, struct time_span bounds, unsigned kinds,
		   struct coverage *coverage);
/* For a view that gives the verdict, and shows these kinds as far back as each CPU holds them. */
void coverage_list_older_holes(const struct query *query, struct time_span bounds, unsigned shown,
			       struct coverage *coverage);
/* As coverage_of_cpu(), but only so far back as it has no other holes than the coverage lists. */
struct time_span coverage_claim(const struct recording *recording, const struct coverage *coverage,
				size_t cpu_index, enum knowledge kind, struct time_span bounds);
/* Whether every kind that was asked for is there, for all of its stated span. */
bool coverage_is_whole(const struct coverage *coverage);
void coverage_done(struct coverage *coverage);

#define ALL_TIME ((struct time_span){0, TIME_NEVER})

static inline struct time_span query_span(const struct query *query)
{
	return (struct time_span){query->from, query->until};
}
