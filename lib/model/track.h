/* For which time a file holds one kind of knowledge, of one CPU: a span, less its holes. */
#pragma once

#include "common/format/holes.h"
#include "common/format/journal/history.h"

struct hole {
	struct time_span span;
	enum hole_cause cause;
	int32_t pid; /* if it concerns the names of one process alone; else 0 */
	int32_t tid; /* likewise, of one of its threads */
};

/* All zeros is one that holds nothing. */
struct track {
	struct time_span span;         /* `from` is 0 if it holds nothing */
	uint64_t first_record;         /* its time; 0 if there is none */
	enum hole_cause before, after; /* why it holds no more */
	struct hole *holes;
	size_t hole_count, hole_capacity;
};

/* In any order. One that goes on from the last is joined to it. Returns 0 or -ENOMEM. */
int track_add_hole(struct track *track, struct hole hole);
/* Puts the holes in order, and joins those that overlap under the first one's cause. */
void track_join_holes(struct track *track);
/* Whether all of a span is held, both ends included. The holes must have been joined. */
bool track_holds(const struct track *track, struct time_span span);
/* How much of a span of it lies in no hole. Likewise. */
uint64_t track_length(const struct track *track, struct time_span span);
void track_done(struct track *track);

static inline uint64_t span_length(struct time_span span)
{
	return saturating_sub(span.until, span.from);
}

/* Its length is 0 if they do not overlap. */
static inline struct time_span span_overlap(struct time_span a, struct time_span b)
{
	return (struct time_span){MAX(a.from, b.from), MIN(a.until, b.until)};
}

/* A span whose `from` is 0 is none. */
static inline void span_widen(struct time_span *all, struct time_span one)
{
	if (one.from)
		*all = (struct time_span){all->from ? MIN(all->from, one.from) : one.from,
					  MAX(all->until, one.until)};
}
