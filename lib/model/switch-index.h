/* When and where each thread got a CPU: the switches of all CPUs, by thread and then by time. */
#pragma once

#include "lib/model/recording.h"

struct switch_in {
	int32_t tid;
	uint32_t cpu_index;
	uint64_t time; /* the switch's in_time */
};

/* All zeros is an empty one. */
struct switch_index {
	struct switch_in *items;
	size_t count;
};

/* Of each CPU, from the switch that holds at `since` on. Idle and unknown tasks are left out. 0 or -ENOMEM.
 */
int switch_index_build(struct switch_index *index, const struct recording *recording, uint64_t since);
/* The thread's first switch after this time, or NULL. */
const struct switch_in *switch_index_after(const struct switch_index *index, int32_t tid, uint64_t time);
/* The same thread's next one, or NULL. */
const struct switch_in *switch_index_next(const struct switch_index *index, const struct switch_in *item);
void switch_index_done(struct switch_index *index);
