#include "lib/analysis/calls/paths.h"

uint32_t call_profile_child(const struct call_profile *profile, uint32_t parent,
			    const struct function *function, enum call_kind kind)
{
	uint32_t child = profile->nodes[parent].child;

	while (child && (profile->nodes[child].function != function || profile->nodes[child].kind != kind))
		child = profile->nodes[child].sibling;
	return child;
}

int call_profile_enter(struct call_profile *profile, const struct call *call)
{
	uint32_t parent = profile->at;

	if (profile->count && (profile->at = call_profile_child(profile, parent, call->function, call->kind)))
		return 0;
	if (profile->count == UINT32_MAX ||
	    ARRAY_RESERVE(profile->nodes, profile->capacity, profile->count + 1) < 0)
		return -ENOMEM;
	profile->at = profile->count++;
	profile->nodes[profile->at] =
		(struct path_node){.function = call->function, .kind = call->kind, .parent = parent};
	if (profile->at) {
		profile->nodes[profile->at].sibling = profile->nodes[parent].child;
		profile->nodes[parent].child = profile->at;
	}
	return 0;
}

void call_profile_leave(struct call_profile *profile, const struct call *call)
{
	struct path_node *node = &profile->nodes[profile->at];

	/* System calls share their entry, so one node may stand for several kinds. */
	if (call->kind != CALL_FUNCTION && call->event)
		node->event = node->event && !streq(node->event, call->event) ? call_kind_name(call->kind)
									      : call->event;
	if (call->end - call->start >= node->longest.until - node->longest.from) {
		node->longest = (struct time_span){call->start, call->end};
		node->cpu = call->cpu;
	}
	node->count++;
	node->wall += call->end - call->start;
	node->off_cpu += call->off_cpu;
	node->interrupted += call->interrupted;
	node->idle += call->idle;
	profile->at = node->parent;
}

void call_profile_done(struct call_profile *profile)
{
	free(profile->nodes);
	*profile = (struct call_profile){0};
}

static bool has_trait(const struct path_node *node, enum name_trait trait)
{
	return node->kind == CALL_FUNCTION && node->function->traits & trait;
}

bool path_is_plumbing(const struct path_node *node)
{
	return has_trait(node, NAME_PLUMBING);
}

static uint32_t above_plumbing(const struct call_profile *profile, uint32_t node, uint32_t top)
{
	while (node != top && path_is_plumbing(&profile->nodes[node]))
		node = profile->nodes[node].parent;
	return node;
}

static uint64_t measured(const struct path_node *node, enum path_measure measure)
{
	return measure == MEASURE_OWN ? path_own_time(node) : node->wall;
}

uint32_t call_profile_mostly_in(const struct call_profile *profile, uint32_t node, enum path_measure measure)
{
	uint64_t half = measured(&profile->nodes[node], measure) / 2;
	uint32_t inner = node;

	for (uint32_t child = profile->nodes[node].child; child;) {
		const struct path_node *next = &profile->nodes[child];

		if (measured(next, measure) > half &&
		    (measure == MEASURE_WALL || !call_kind_interrupts(next->kind)))
			inner = child;
		child = inner == child ? next->child : next->sibling;
	}
	return above_plumbing(profile, inner, node);
}

uint32_t call_profile_stopped_in(const struct call_profile *profile, uint32_t node, bool *preempted)
{
	const struct path_node *nodes = profile->nodes;
	bool scheduled = false;

	for (uint32_t at = node; at; at = nodes[at].parent) {
		if (has_trait(&nodes[at], NAME_SLEEPS)) {
			node = nodes[at].parent;
			scheduled = true;
		}
	}
	*preempted = scheduled && has_trait(&nodes[node], NAME_PREEMPTS);
	if (!*preempted)
		return node;
	while (node && has_trait(&nodes[node], NAME_PREEMPTS))
		node = nodes[node].parent;
	node = above_plumbing(profile, node, 0);
	/* The interrupt only gave the scheduler its chance. */
	return call_kind_interrupts(nodes[node].kind) ? nodes[node].parent : node;
}
