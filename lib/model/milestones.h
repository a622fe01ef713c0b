/* When threads called exec, and when they exited. */
#pragma once

#include "common/format/journal/history.h"

/* All zeros is an empty list. */
struct milestones {
	const struct journal_task **items; /* by thread and time */
	size_t count, capacity;
};

/* It borrows the journal. Returns 0 or -ENOMEM. */
int milestones_list(const struct buffer *journal, struct milestones *list);
/* The time of the thread's first JOURNAL_EXEC or JOURNAL_EXIT within the span, both ends included; else 0. */
uint64_t milestone_time(const struct milestones *list, int32_t tid, enum journal_type type,
			struct time_span span);
void milestones_done(struct milestones *list);
