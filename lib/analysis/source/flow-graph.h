/* The edges that two paths took within their functions, and where all ways from a branch must come together.
 */
#pragma once

#include "lib/analysis/source/paths.h"

#define SITE_NONE UINT32_MAX

/* All zeros is an empty one. */
struct flow_graph {
	const struct paths *paths;
	struct graph_node *nodes; /* by site, and then one for the return */
	struct graph_edge *edges; /* the first stands for none */
	size_t edge_count, edge_capacity;
	uint32_t *pending;
	uint32_t searches;
};

/* flow_graph_done() is needed after a failure too. */
int flow_graph_make(const struct paths *paths, const struct path *const both[static 2],
		    struct flow_graph *graph);
/* The first site that every way from this step's passes: its post-dominator. SITE_NONE if only the return is
 * one. */
uint32_t flow_graph_join(struct flow_graph *graph, const struct path *path, size_t step);
void flow_graph_done(struct flow_graph *graph);
