/* Lost records, what was left out of single processes, and pauses of the trace. */
#include "common/format/journal/history-census.h"

/* Losses are not told apart by CPU. */
static int32_t cpu_of(const struct journal_header *record)
{
	return record->type == JOURNAL_PAUSE ? ((const struct journal_span *)record)->cpu : -1;
}

static struct time_span span_of(const struct journal_header *record)
{
	return (struct time_span){record->time,
				  MAX(record->time, ((const struct journal_span *)record)->until)};
}

static int compare_spans(const void *left, const void *right)
{
	const struct journal_header *a = *(const struct journal_header *const *)left;
	const struct journal_header *b = *(const struct journal_header *const *)right;

	if (cpu_of(a) != cpu_of(b))
		return COMPARE(cpu_of(a), cpu_of(b));
	return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a, b);
}

static void drop_replaced(struct record_list *list)
{
	size_t count = 0;

	if (list->count)
		qsort(list->records, list->count, sizeof(*list->records), compare_spans);
	for (size_t i = 0; i < list->count; i++) {
		const struct journal_header *record = list->records[i];

		if (count && list->records[count - 1]->time == record->time &&
		    cpu_of(list->records[count - 1]) == cpu_of(record))
			count--;
		list->records[count++] = record;
	}
	list->count = count;
}

static void add_loss(struct history *history, struct time_span span)
{
	struct loss *last = history->loss_count ? &history->losses[history->loss_count - 1] : NULL;

	if (last && span.from < last->span.until) {
		last->span.until = MAX(last->span.until, span.until);
		last->last_start = span.from;
	} else {
		history->losses[history->loss_count++] = (struct loss){span, span.from};
	}
}

int history_index_spans(struct history *history)
{
	drop_replaced(&history->lost);
	drop_replaced(&history->paused);
	history->losses = calloc(history->lost.count + 1, sizeof(*history->losses));
	history->pauses = calloc(history->paused.count + 1, sizeof(*history->pauses));
	if (!history->losses || !history->pauses)
		return -ENOMEM;
	for (size_t i = 0; i < history->lost.count; i++)
		add_loss(history, span_of(history->lost.records[i]));
	for (size_t i = 0; i < history->paused.count; i++)
		history->pauses[i] = span_of(history->paused.records[i]);
	return 0;
}

const struct loss *history_last_loss(const struct history *history, uint64_t time)
{
	size_t begun = PARTITION_POINT(i, history->loss_count, history->losses[i].span.from <= time);

	return begun ? &history->losses[begun - 1] : NULL;
}

struct trust history_trust(const struct history *history, uint64_t time)
{
	const struct loss *last = history_last_loss(history, time), *next = last ? last + 1 : history->losses;
	struct trust trust = {.span = {history->horizon, TIME_NEVER}};

	if (time < history->lasting_from)
		return (struct trust){.span = {0, history->lasting_from}, .doubt = DOUBT_BEFORE_HORIZON};
	if (time < history->horizon)
		trust = (struct trust){.span = {history->lasting_from, history->horizon},
				       .lasting_only = true};
	if (last && time < last->span.until) {
		trust.doubt = DOUBT_LOST_RECORDS;
		span_narrow(&trust.span, last->span.from, last->span.until);
		return trust;
	}
	trust.floor = last ? vouched_at(last->last_start) : 0;
	trust.loss_ahead = next < history->losses + history->loss_count;
	span_narrow(&trust.span, last ? last->span.until : 0,
		    trust.loss_ahead ? next->span.from : TIME_NEVER);
	return trust;
}

bool history_loss(const struct history *history, size_t index, struct time_span *span)
{
	if (index < history->loss_count)
		*span = history->losses[index].span;
	return index < history->loss_count;
}

int history_omissions(const struct history *history,
		      int (*visit)(void *context, int32_t pid, struct time_span span), void *context)
{
	int r = 0;

	for (size_t i = KERNEL_SPACE + 1; i <= history->space_count && !r; i++) {
		const struct space *space = &history->spaces[i];
		struct time_span span = space->life;

		span.until = MIN(span.until, space->shed ? TIME_NEVER : space->horizon);
		if (space->pid < FIRST_STAND_IN_PID && span.from < span.until)
			r = visit(context, space->pid, span);
	}
	return r;
}

const struct time_span *history_pauses(const struct history *history, int cpu, size_t *count)
{
	const struct record_list *list = &history->paused;
	size_t first = PARTITION_POINT(i, list->count, cpu_of(list->records[i]) < cpu);

	*count = PARTITION_POINT(i, list->count, cpu_of(list->records[i]) <= cpu) - first;
	return history->pauses + first;
}
