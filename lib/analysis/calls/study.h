/* `lookback calls FUNCTION`: what was found, for printing. */
#pragma once

#include "lib/analysis/calls/causes.h"

struct studied_call {
	const struct call_record *record; /* NULL if there is no such call */
	struct call_profile profile;
	struct cause causes[CAUSES_MAX];
	size_t cause_count;
	const struct thread *thread; /* while the replay is inside it */
};

enum { STUDY_MEDIAN, STUDY_SLOWEST, STUDY_LONGEST_CUT, STUDIES };

struct call_records {
	struct call_record *records; /* the longest first */
	size_t count, capacity;
};

struct function_study {
	struct call_pass pass;
	struct call_records whole, cut;
	struct studied_call calls[STUDIES];
};

/* By nearest rank, so that it is a call that happened. There must be one. */
static inline const struct call_record *percentile(const struct call_records *list, size_t percent)
{
	return &list->records[list->count - MAX((list->count * percent + 99) / 100, (size_t)1)];
}

int function_study_print(const struct function_study *study);
