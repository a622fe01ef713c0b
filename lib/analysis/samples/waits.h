/* Where tasks slept, from the stacks that were taken as they left the CPU. */
#pragma once

#include "client/commands/reading.h"

/* The waits of threads with one name and one stack. */
struct wait_group {
	const struct perf_sample *sample; /* of the longest */
	uint64_t count, total, longest;
	bool ongoing; /* the longest had not ended at the trigger */
};

/* The longest first. All zeros is an empty one. */
struct waits {
	struct wait_group *groups;
	size_t count, capacity;
};

/* Those that pass the filters, and have the command line's FUNCTION on their stack if there is one. */
int waits_find(const struct reading *reading, struct waits *waits);
void waits_done(struct waits *waits);

int waits_print(const struct reading *reading, const struct waits *waits, size_t count);
json_t *waits_json(const struct reading *reading, const struct waits *waits, size_t count);
/* `lookback calls --waits` */
int waits_command(struct reading *reading);
