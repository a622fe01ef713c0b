#include "lib/model/track.h"

#include "common/base/search.h"

/* Thinning and throttling leave a hole between any two records. People want to read of one stretch. */
#define JOINING_DISTANCE (100 * NSEC_PER_MSEC)

static bool goes_on(const struct hole *last, const struct hole *next)
{
	uint64_t distance =
		next->cause == HOLE_THINNED || next->cause == HOLE_THROTTLED ? JOINING_DISTANCE : 0;

	return last->cause == next->cause && last->pid == next->pid && last->tid == next->tid &&
	       last->span.from <= next->span.from &&
	       next->span.from <= saturating_add(last->span.until, distance);
}

int track_add_hole(struct track *track, struct hole hole)
{
	struct hole *last = track->hole_count ? &track->holes[track->hole_count - 1] : NULL;

	if (!span_length(hole.span))
		return 0;
	if (last && goes_on(last, &hole)) {
		last->span.until = MAX(last->span.until, hole.span.until);
		return 0;
	}
	if (ARRAY_RESERVE(track->holes, track->hole_capacity, track->hole_count + 1) < 0)
		return -ENOMEM;
	track->holes[track->hole_count++] = hole;
	return 0;
}

static int compare_holes(const void *left, const void *right)
{
	const struct hole *a = left, *b = right;

	return COMPARE(a->span.from, b->span.from) ?: COMPARE(a->cause, b->cause);
}

void track_join_holes(struct track *track)
{
	size_t kept = 0;

	sort_if_needed(track->holes, track->hole_count, sizeof(*track->holes), compare_holes);
	for (size_t i = 0; i < track->hole_count; i++) {
		struct time_span *last = kept ? &track->holes[kept - 1].span : NULL;

		if (last && track->holes[i].span.from <= last->until)
			last->until = MAX(last->until, track->holes[i].span.until);
		else
			track->holes[kept++] = track->holes[i];
	}
	track->hole_count = kept;
}

bool track_holds(const struct track *track, struct time_span span)
{
	size_t next = PARTITION_POINT(i, track->hole_count, track->holes[i].span.until <= span.from);

	return track->span.from && span.from >= track->span.from && span.until <= track->span.until &&
	       (next == track->hole_count || track->holes[next].span.from > span.until);
}

uint64_t track_length(const struct track *track, struct time_span span)
{
	uint64_t length = span_length(span);

	for (size_t i = 0; i < track->hole_count; i++)
		length -= span_length(span_overlap(span, track->holes[i].span));
	return length;
}

void track_done(struct track *track)
{
	free(track->holes);
	*track = (struct track){0};
}
