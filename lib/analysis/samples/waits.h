/* Where tasks slept, from the stacks that were taken as they left the CPU. */
#pragma once

#include "lib/analysis/calls/list.h"
#include "lib/analysis/samples/syscalls.h"

/* The waits of threads with one name, one task_tag() and one stack. */
struct wait_group {
	const struct perf_sample *sample; /* of the longest */
	const char *syscall;              /* as syscall_of_sample() gives it */
	uint64_t count, total, longest;
	bool ongoing; /* the longest was not seen to end by the trigger */
};

/* The longest first. All zeros is an empty one. It must not be moved. */
struct waits {
	struct profile profile; /* of the time asleep */
	struct syscall_finder syscalls;
	struct wait_group *groups;
	size_t count, capacity;
	bool at_most; /* a task may have woken sooner, on a CPU that was not recorded */
};

/* Those that overlap the query's time, whole, and are in the subject if it has a name. */
int waits_find(struct reader *reader, const struct query *query, struct call_subject subject,
	       struct waits *waits);
void waits_done(struct waits *waits);
