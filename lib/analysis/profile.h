/* Time, or the weight of samples, summed by thread name and stack. Every sum over samples is one of these. */
#pragma once

#include "lib/analysis/names.h"
#include "lib/analysis/reader.h"

struct profile_node {
	const struct name *name; /* NULL at the root, whose children are threads */
	struct profile_node *parent, *child, *sibling;
	uint64_t self, total;
	uint64_t self_samples, samples; /* how many make up those; 0 from a trace */
	struct perf_sample *example;    /* a copy of one that ends here; may be NULL */
	uint64_t example_weight;
};

/* All zeros is an empty profile. It must not be moved. */
struct profile {
	struct names names;
	struct profile_node root;
	struct hashmap nodes;
};

/* Both fill and finish a profile that has no nodes yet. */

/* With the weights of the samples that pass the query and are not idle. */
int profile_of_samples(struct reader *reader, const struct query *query, struct profile *profile);
/* With the nanoseconds that pass the query. The idle task counts only with its interrupts. */
int profile_of_trace(struct reader *reader, const struct query *query, struct profile *profile,
		     struct error *error);
void profile_done(struct profile *profile);

/* Depth first, a parent before its children, which `descend` may skip. NULL at the end. */
const struct profile_node *profile_next(const struct profile_node *node, bool descend);
/* The thread that a node lies under, or is. */
const struct profile_node *profile_thread_of(const struct profile_node *node);

/* For building one. These find or add a node. NULL if memory ran out, now or for one of the arguments. */

struct profile_node *profile_child(struct profile *profile, struct profile_node *parent,
				   const struct name *name);
struct profile_node *profile_thread(struct profile *profile, const struct task_name *task);
/* A node below that one, for each task_tag(). */
struct profile_node *profile_tagged_thread(struct profile *profile, const struct task_name *task);
/* Counts a sample at the node of its innermost frame, which comes first. */
struct profile_node *profile_add_stack(struct profile *profile, struct profile_node *parent,
				       const struct recording *recording, const struct frame *frames,
				       size_t count, uint64_t weight);

int profile_set_example(struct profile_node *node, const struct perf_sample *sample, uint64_t weight);
/* Sums the totals, and puts children in the order of their names. Once. */
int profile_finish(struct profile *profile);
