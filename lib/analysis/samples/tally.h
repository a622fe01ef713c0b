/* A profile, flattened: by function, by system call, or around one function. It must outlive these. */
#pragma once

#include "lib/analysis/near-names.h"
#include "lib/analysis/profile.h"

struct tally_row {
	const char *name;
	uint64_t self, total, self_samples, samples; /* a recursive call counts once in the totals */
	const struct profile_node *largest;
};

/* The largest own share first. All zeros is an empty one. */
struct tally {
	struct tally_row *rows;
	size_t count, capacity;
	struct hashmap numbers; /* of rows, from 1 */
};

int tally_functions(const struct profile *profile, struct tally *tally);
/* Of a profile_of_syscalls(). */
int tally_syscalls(const struct profile *profile, struct tally *tally);
void tally_done(struct tally *tally);

/* The deepest function that has more than half of the row's largest stack. */
const char *tally_mostly_in(const struct tally_row *row);

/* All zeros is an empty one. */
struct neighbours {
	struct tally_row own; /* all 0 if no sample shows the function */
	struct tally threads, callers, callees;
	struct near_names near;
};

/* Of a function, or of a system call in a profile_of_syscalls(). */
int neighbours_find(const struct profile *profile, const char *wanted, bool is_syscall, struct neighbours *n);
void neighbours_done(struct neighbours *n);
