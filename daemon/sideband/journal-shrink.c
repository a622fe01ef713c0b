#include "daemon/sideband/journal-shrink.h"

#include "common/format/journal/history-rewrite.h"

/* A past that is older than this is worth less than any process's present. */
#define PAST_WORTH_KEEPING (300 * NSEC_PER_SEC)

enum { SHED_ROUNDS = 4 };

struct shrinking {
	uint64_t eighth, settled;
	const uint8_t *records; /* the original ones, or the result's */
	size_t size;
	struct history *history; /* of those, once a step needs it */
	struct buffer draft;
	struct shrunk_journal *result;
};

/* Returns 1 if there is room now, 0 if not, or a negative errno. */
typedef int shrinking_step(struct shrinking *s);

static void shrinking_done(struct shrinking *s)
{
	history_free(s->history);
	buffer_done(&s->draft);
}

static void adopt_draft(struct shrinking *s)
{
	history_free(TAKE_PTR(s->history));
	buffer_done(&s->result->records);
	s->result->records = s->draft;
	s->draft = (struct buffer){0};
	s->records = s->result->records.data;
	s->size = s->result->records.size;
}

static int adopt_if_written(struct shrinking *s, int written)
{
	if (written <= 0)
		return written;
	adopt_draft(s);
	return s->size <= 5 * s->eighth;
}

/* Those that change their maps much keep an eighth of the journal between them, whatever it holds. */
static uint64_t churn_horizon(const struct shrinking *s)
{
	return MIN(history_churn_since(s->history, s->eighth), s->settled);
}

static int thin_churners(struct shrinking *s)
{
	uint64_t until = churn_horizon(s);

	return until ? adopt_if_written(s, history_thin(s->history, until, &s->draft)) : 0;
}

/* Short processes go soon enough, and a storm of them should not pay for this. */
static int share_maps(struct shrinking *s)
{
	return adopt_if_written(s, history_share(s->history, s->eighth / 2, s->settled, &s->draft));
}

/* The time from which about `keep` bytes of the records date. */
static uint64_t time_of_last(const struct shrinking *s, size_t keep)
{
	const struct journal_header *record;
	uint64_t time = 0;

	for (size_t offset = 0;
	     offset + keep < s->size && journal_next(s->records, s->size, &offset, &record) > 0;)
		time = MAX(time, record->time);
	return time;
}

static int move_horizon(struct shrinking *s, uint64_t since, uint64_t limit)
{
	int r;

	since = MAX(since, history_horizon(s->history));
	buffer_done(&s->draft);
	r = history_compact(s->history, since, &s->draft);
	if (r < 0 || s->draft.size > limit)
		return r;
	s->result->horizon = since;
	adopt_draft(s);
	return 1;
}

static int shed_hogs(struct shrinking *s)
{
	CLEANUP(buffer_done) struct buffer rest = {0};
	uint64_t until = churn_horizon(s);
	int r = until ? history_shed(s->history, s->eighth, 0, until, &rest) : 0;

	if (r <= 0)
		return r;
	r = move_horizon(s, saturating_sub(s->settled, PAST_WORTH_KEEPING), 5 * s->eighth);
	if (r != 0)
		return r;
	buffer_done(&s->draft);
	s->draft = rest;
	rest = (struct buffer){0};
	s->result->shed = true;
	return adopt_if_written(s, 1);
}

/* Gives up ever more of everybody's past, and is content with ever less room. */
static int forget_past(struct shrinking *s)
{
	int r = 0;

	for (uint64_t kept = 4; kept && r == 0; kept--)
		r = move_horizon(s, MIN(time_of_last(s, kept * s->eighth), s->settled),
				 (kept > 1 ? 5 : 6) * s->eighth);
	if (r == 0)
		r = move_horizon(s, s->settled, 7 * s->eighth);
	return r == 0 ? move_horizon(s, time_of_last(s, 0), 7 * s->eighth) : r;
}

/* A scan's maps have the time of their process's record. To drop them would only call for another scan. */
static bool is_unsettled_map(const struct shrinking *s, const struct journal_header *record)
{
	const struct journal_map *map = (const void *)record;

	return record->type == JOURNAL_MAP && record->time >= s->settled && map->pid != KERNEL_PID &&
	       history_life(s->history, map->pid, record->time).from != record->time;
}

/* Only the newest lost span is to stay open, since a rescan ends only one. */
static int copy_and_end_loss(const struct journal_header *record, uint64_t until, struct buffer *journal)
{
	if (record->type != JOURNAL_LOST)
		return buffer_append(journal, record, record->size);

	struct journal_span span = *(const struct journal_span *)record;

	if (span.until == TIME_NEVER)
		span.until = MAX(until, record->time);
	return buffer_append(journal, &span, sizeof(span));
}

/* Maps that come faster than they settle are as good as lost in a ring: a rescan will find those that last.
 */
static int drop_flood(struct shrinking *s)
{
	const struct journal_span lost = {
		{JOURNAL_LOST, sizeof(lost), s->settled}, .until = TIME_NEVER, .cpu = -1};
	const struct journal_header *record;
	int r = 0;

	for (size_t offset = 0; r >= 0 && journal_next(s->records, s->size, &offset, &record) > 0;)
		if (!is_unsettled_map(s, record))
			r = copy_and_end_loss(record, s->settled + 1, &s->draft);
	if (r < 0 || s->size - s->draft.size < s->eighth)
		return r;
	r = buffer_append(&s->draft, &lost, sizeof(lost));
	s->result->lost_since = s->settled;
	return adopt_if_written(s, r < 0 ? r : 1);
}

static int forget_past_after_flood(struct shrinking *s)
{
	return s->result->lost_since ? forget_past(s) : 0;
}

/* Always leaves the present alone as the journal, without the bundles that nobody places any more. */
static int keep_present(struct shrinking *s)
{
	int r = move_horizon(s, time_of_last(s, 0), UINT64_MAX);

	return r < 0 ? r : s->size <= 7 * s->eighth;
}

static int shed_largest(struct shrinking *s)
{
	int r = history_shed(s->history, UINT64_MAX, s->size - 6 * s->eighth, TIME_NEVER, &s->draft);

	if (r <= 0)
		return r < 0 ? r : -ENOSPC;
	adopt_draft(s);
	s->result->shed = true;
	return 0;
}

static int take_step(struct shrinking *s, shrinking_step *step)
{
	int r = s->history ? 0 : history_new_for_compaction(s->records, s->size, &s->history);

	if (r < 0)
		return r;
	s->result->horizon = history_horizon(s->history);
	buffer_done(&s->draft);
	return step(s);
}

int journal_shrink(const uint8_t *records, size_t size, uint64_t capacity, uint64_t settled,
		   struct shrunk_journal *result)
{
	static shrinking_step *const steps[] = {thin_churners, share_maps, shed_hogs,
						forget_past,   drop_flood, forget_past_after_flood,
						keep_present};
	CLEANUP(shrinking_done) struct shrinking s = {capacity / 8, settled, records, size, .result = result};
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(steps) && r == 0; i++)
		r = take_step(&s, steps[i]);
	for (int round = 0; round < SHED_ROUNDS && r == 0; round++)
		if ((r = take_step(&s, shed_largest)) == 0)
			r = take_step(&s, keep_present);
	return r == 0 ? -ENOSPC : MIN(r, 0);
}
