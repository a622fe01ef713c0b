/* Which system call a sampled stack is in, also where a tail call or inlining has hidden its handler. */
#pragma once

#include "lib/analysis/profile.h"

#define UNKNOWN_SYSCALL "[unknown]"

/* With only `reader` set, it is a new one. */
struct syscall_finder {
	struct reader *reader;
	struct hashmap sites, functions; /* what is known of the programs' code, and of the kernel's names */
};

void syscall_finder_done(struct syscall_finder *finder);

/* NULL if the sample is in none, else its name or UNKNOWN_SYSCALL. It lasts as long as the finder. */
const char *syscall_of_sample(struct syscall_finder *finder, const struct perf_sample *sample,
			      const struct frame *frames, size_t count);

/*
 * As profile_of_samples(), but a node of kind NAME_NOTE with the system call's name takes the place of the
 * kernel's entry code and the handler. Other samples end at their thread.
 */
int profile_of_syscalls(struct reader *reader, const struct query *query, struct profile *profile);
