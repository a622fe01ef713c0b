/* Time, or the weight of samples, summed by thread name and stack. */
#pragma once

#include "client/commands/reading.h"
#include "lib/analysis/names.h"

struct profile_node {
	const struct name *name; /* NULL at the root, whose children are threads */
	struct profile_node *parent, *child, *sibling;
	uint64_t self, total;
	uint64_t self_samples, samples; /* how many make up those; 0 from a trace */
};

/* All zeros is an empty profile. It must not be moved. */
struct profile {
	struct names names;
	struct profile_node root;
	struct hashmap nodes;
};

/* Adds the weights of the samples that pass the filters and are not idle. */
int profile_add_samples(struct profile *profile, const struct reading *reading);
/* Adds the nanoseconds that pass the filters. The idle task counts only with its interrupts. */
int profile_add_trace(struct profile *profile, struct reading *reading, struct calls *calls);
/* Sums the totals, and puts children in the order of their names. */
int profile_finish(struct profile *profile);
/* Adds the calls, or the samples if `calls` is NULL, and finishes. */
int profile_build(struct profile *profile, struct reading *reading, struct calls *calls);
void profile_done(struct profile *profile);

/* Depth first, a parent before its children, which `descend` may skip. NULL at the end. */
const struct profile_node *profile_next(const struct profile_node *node, bool descend);

/* Finds or adds it. NULL if memory ran out, now or when `parent` or `name` was made. */
struct profile_node *profile_child(struct profile *profile, struct profile_node *parent,
				   const struct name *name);
