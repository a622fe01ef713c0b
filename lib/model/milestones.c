#include "lib/model/milestones.h"

#include "common/base/search.h"

static int compare_with(const struct journal_task *record, int32_t tid, uint64_t time)
{
	return COMPARE(record->tid, tid) ?: COMPARE(record->header.time, time);
}

static int compare_milestones(const void *a, const void *b)
{
	const struct journal_task *other = *(const struct journal_task *const *)b;

	return compare_with(*(const struct journal_task *const *)a, other->tid, other->header.time);
}

int milestones_list(const struct buffer *journal, struct milestones *list)
{
	const struct journal_header *record;

	for (size_t offset = 0; journal_next(journal->data, journal->size, &offset, &record) > 0;) {
		if (record->type != JOURNAL_EXEC && record->type != JOURNAL_EXIT)
			continue;
		if (ARRAY_RESERVE(list->items, list->capacity, list->count + 1) < 0)
			return -ENOMEM;
		list->items[list->count++] = (const struct journal_task *)record;
	}
	sort_if_needed(list->items, list->count, sizeof(const struct journal_task *), compare_milestones);
	return 0;
}

uint64_t milestone_time(const struct milestones *list, int32_t tid, enum journal_type type,
			struct time_span span)
{
	size_t at = PARTITION_POINT(i, list->count, compare_with(list->items[i], tid, span.from) < 0);

	for (; at < list->count && compare_with(list->items[at], tid, span.until) <= 0; at++)
		if (list->items[at]->header.type == type)
			return list->items[at]->header.time;
	return 0;
}

void milestones_done(struct milestones *list)
{
	free(list->items);
}
