/* Who a task was at some time. */
#pragma once

#include "lib/model/recording.h"

struct task_name {
	struct task_id task;
	const char *comm;      /* not escaped; NULL if unknown */
	struct time_span span; /* in which all of this holds */
	size_t length;
	char text[4 * COMM_SIZE + 16]; /* "sh/124", "idle/0", "?/124" or "?", safe to print */
};

void task_name_at(const struct recording *recording, struct task_id task, uint64_t time,
		  struct task_name *name);

static inline void task_name_of_sample(const struct recording *recording, const struct perf_sample *sample,
				       struct task_name *name)
{
	task_name_at(recording, (struct task_id){sample->origin.pid, sample->origin.tid}, sample->origin.time,
		     name);
}
