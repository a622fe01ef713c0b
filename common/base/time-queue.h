/* Merges rows that are each in the order of time: a binary heap of the rows, by the time of their next item.
 */
#pragma once

#include "common/base/util.h"

struct queued_row {
	uint64_t time;
	size_t row; /* of two with one time, the lower comes first */
};

/* All zeros is an empty one. Unless it is, items[0] is the first. */
struct time_queue {
	struct queued_row *items;
	size_t count, capacity;
};

/* Returns 0 or -ENOMEM. */
int time_queue_add(struct time_queue *queue, size_t row, uint64_t time);
/* The first row has gone on to this time, which is not an earlier one. */
void time_queue_advance(struct time_queue *queue, uint64_t time);
void time_queue_remove_first(struct time_queue *queue);
/* The earliest time of the rows behind the first, or TIME_NEVER. */
uint64_t time_queue_second(const struct time_queue *queue);
void time_queue_done(struct time_queue *queue);
