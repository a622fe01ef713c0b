/* The first look at a recording, from one pass over its samples and one over its trace. */
#pragma once

#include "lib/analysis/crash-site.h"
#include "lib/analysis/samples/hot-stacks.h"

/* All zeros is an empty one. It must not be moved. */
struct overview {
	struct summary summary;
	struct trigger_state state;
	struct crash_path crash;
	struct crash_site site;
	struct hot_stacks hot; /* only these are narrowed by the query's time and tasks */
};

/* The query must outlive it. overview_done() is needed after a failure too. */
int overview_take(struct reader *reader, const struct query *query, struct overview *overview,
		  struct error *error);
void overview_done(struct overview *overview);
