/* Which calls `lines` and `diff` look at. */
#pragma once

#include "lib/analysis/source/paths.h"

enum { COMPARED_CALLS_MAX = 256 };

/* All zeros is an empty one. */
struct chosen_calls {
	struct call_list list;
	size_t all_count; /* of the function's calls that pass the query */
	struct paths paths;
	const struct path *subject;
};

/* The call, and the others of its function that pass the query: the nearest, if they are too many. */
int choose_call_and_neighbours(struct reader *reader, const struct query *query, const struct call_name *name,
			       bool is_syscall, struct chosen_calls *chosen, struct error *error);
/* All calls. The subject is the one that went the rarest way, above all in the function's own code. */
int choose_rarest_call(struct reader *reader, const struct query *query, struct call_subject subject,
		       struct chosen_calls *chosen, struct error *error);
/* Only these two. The subject is the first. */
int choose_two_calls(struct reader *reader, const struct query *query, const struct call_name names[static 2],
		     bool is_syscall, struct chosen_calls *chosen, struct error *error);
/* The one that differs least from the subject, but does; one with another result comes first. NULL if there
 * is none. */
int find_most_similar(const struct chosen_calls *chosen, const struct path **found);
void chosen_calls_done(struct chosen_calls *chosen);
