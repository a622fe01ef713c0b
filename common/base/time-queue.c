#include "common/base/time-queue.h"

#include <assert.h>

static bool is_before(struct queued_row a, struct queued_row b)
{
	return a.time != b.time ? a.time < b.time : a.row < b.row;
}

int time_queue_add(struct time_queue *queue, size_t row, uint64_t time)
{
	const struct queued_row item = {time, row};

	if (ARRAY_RESERVE(queue->items, queue->capacity, queue->count + 1) < 0)
		return -ENOMEM;

	size_t at = queue->count++;

	for (; at && is_before(item, queue->items[(at - 1) / 2]); at = (at - 1) / 2)
		queue->items[at] = queue->items[(at - 1) / 2];
	queue->items[at] = item;
	return 0;
}

static void replace_first(struct time_queue *queue, struct queued_row item)
{
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < queue->count; at = child) {
		child += child + 1 < queue->count && is_before(queue->items[child + 1], queue->items[child]);
		if (!is_before(queue->items[child], item))
			break;
		queue->items[at] = queue->items[child];
	}
	queue->items[at] = item;
}

void time_queue_advance(struct time_queue *queue, uint64_t time)
{
	assert(queue->count && time >= queue->items->time);
	replace_first(queue, (struct queued_row){time, queue->items->row});
}

void time_queue_remove_first(struct time_queue *queue)
{
	assert(queue->count);
	queue->count--;
	replace_first(queue, queue->items[queue->count]);
}

uint64_t time_queue_second(const struct time_queue *queue)
{
	uint64_t time = TIME_NEVER;

	for (size_t child = 1; child < MIN(queue->count, (size_t)3); child++)
		time = MIN(time, queue->items[child].time);
	return time;
}

void time_queue_done(struct time_queue *queue)
{
	free(queue->items);
	*queue = (struct time_queue){0};
}
