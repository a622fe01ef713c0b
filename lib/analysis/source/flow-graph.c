#include "lib/analysis/source/flow-graph.h"

struct graph_node {
	uint32_t first_edge;
	uint32_t searched,
		tried; /* the last search that came here, and 1 + the last site that tried it for its join */
	uint32_t join;
	bool has_join;
};

struct graph_edge {
	uint32_t to, next;
};

static int add_edge(struct flow_graph *graph, uint32_t from, uint32_t to)
{
	if (from == SITE_NONE)
		return 0;
	for (uint32_t edge = graph->nodes[from].first_edge; edge; edge = graph->edges[edge].next)
		if (graph->edges[edge].to == to)
			return 0;
	if (ARRAY_RESERVE(graph->edges, graph->edge_capacity, graph->edge_count + 1) < 0)
		return -ENOMEM;
	graph->edges[graph->edge_count] = (struct graph_edge){to, graph->nodes[from].first_edge};
	graph->nodes[from].first_edge = (uint32_t)graph->edge_count++;
	return 0;
}

static int add_path(struct flow_graph *graph, const struct path *path)
{
	CLEANUP(freep) uint32_t *latest = NULL; /* by depth */
	size_t count = 0, capacity = 0;
	int r = 0;

	for (size_t i = 0; i <= path->count && r >= 0; i++) {
		size_t open = i < path->count ? (size_t)path->steps[i].depth + 1 : 0;

		while (count > open && r >= 0)
			r = add_edge(graph, latest[--count], (uint32_t)graph->paths->site_count);
		if (!open || r < 0 || (r = ARRAY_RESERVE(latest, capacity, open)) < 0)
			break;
		while (count < open)
			latest[count++] = SITE_NONE;

		uint32_t site = path_leg(graph->paths, path, i)->site;

		r = add_edge(graph, latest[open - 1], site);
		latest[open - 1] = site;
	}
	return r;
}

int flow_graph_make(const struct paths *paths, const struct path *const both[static 2],
		    struct flow_graph *graph)
{
	*graph = (struct flow_graph){paths, calloc(paths->site_count + 1, sizeof(*graph->nodes)),
				     .edge_count = 1,
				     .pending = calloc(paths->site_count + 1, sizeof(*graph->pending))};
	if (!graph->nodes || !graph->pending)
		return -ENOMEM;
	return add_path(graph, both[0]) ?: add_path(graph, both[1]);
}

static bool returns_without(struct flow_graph *graph, uint32_t from, uint32_t avoided)
{
	uint32_t search = ++graph->searches;
	size_t count = 0;

	graph->nodes[from].searched = graph->nodes[avoided].searched = search;
	graph->pending[count++] = from;
	while (count)
		for (uint32_t edge = graph->nodes[graph->pending[--count]].first_edge; edge;
		     edge = graph->edges[edge].next) {
			uint32_t to = graph->edges[edge].to;

			if (to == graph->paths->site_count)
				return true;
			if (graph->nodes[to].searched != search)
				graph->pending[count++] = to;
			graph->nodes[to].searched = search;
		}
	return false;
}

uint32_t flow_graph_join(struct flow_graph *graph, const struct path *path, size_t step)
{
	uint32_t site = path_leg(graph->paths, path, step)->site;
	unsigned depth = path->steps[step].depth;
	struct graph_node *node = &graph->nodes[site];

	if (node->has_join)
		return node->join;
	node->has_join = true;
	node->tried = site + 1;
	node->join = SITE_NONE;
	/* It lies on every way, and so on this one. */
	for (size_t i = step + 1; i < path->count && path->steps[i].depth >= depth && node->join == SITE_NONE;
	     i++) {
		uint32_t later = path_leg(graph->paths, path, i)->site;

		if (path->steps[i].depth > depth || graph->nodes[later].tried == site + 1)
			continue;
		graph->nodes[later].tried = site + 1;
		if (!returns_without(graph, site, later))
			node->join = later;
	}
	return node->join;
}

void flow_graph_done(struct flow_graph *graph)
{
	free(graph->nodes);
	free(graph->edges);
	free(graph->pending);
}
