#include "client/views/call-profile.h"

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

static uint64_t measured(const struct path_node *node, enum path_measure measure)
{
	if (measure == MEASURE_OWN)
		return path_own_time(node);
	return measure == MEASURE_WALL ? node->wall : saturating_sub(node->wall, node->off_cpu + node->idle);
}

uint32_t call_profile_mostly_in(const struct call_profile *profile, uint32_t node, enum path_measure measure)
{
	uint64_t half = measured(&profile->nodes[node], measure) / 2;

	for (uint32_t child = profile->nodes[node].child; child;) {
		const struct path_node *next = &profile->nodes[child];

		if (measured(next, measure) > half &&
		    (measure != MEASURE_OWN || !call_kind_interrupts(next->kind))) {
			node = child;
			child = next->child;
		} else {
			child = next->sibling;
		}
	}
	return node;
}

static bool is_scheduler(const struct function *function)
{
	const char *name = function->label + strspn(function->label, "_");

	return function->in_kernel &&
	       (streq(name, "schedule") || streq(name, "schedule_idle") ||
		startswith(name, "schedule_timeout") || startswith(name, "schedule_hrtimeout") ||
		startswith(name, "schedule_preempt_disabled"));
}

uint32_t call_profile_above_scheduler(const struct call_profile *profile, uint32_t node)
{
	for (uint32_t at = node; at; at = profile->nodes[at].parent)
		if (is_scheduler(profile->nodes[at].function))
			node = profile->nodes[at].parent;
	return node;
}
