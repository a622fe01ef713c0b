/* What one call did: all that it called, merged by path. */
#pragma once

#include "lib/calls/calls.h"

struct path_node {
	const struct function *function;
	const char *event; /* NULL for a plain function */
	enum call_kind kind;
	uint32_t parent, child, sibling; /* 0 for none, or as a parent the root */
	uint64_t count;
	uint64_t wall, off_cpu, interrupted, idle; /* summed, as in struct call */
	struct time_span longest;                  /* of its calls */
	int cpu;                                   /* where that one began */
};

/* All zeros is an empty profile. The call is node 0, and parents come before their children. */
struct call_profile {
	struct path_node *nodes;
	size_t count, capacity;
	uint32_t at;
};

/* For the call itself, and each one below it. */
int call_profile_enter(struct call_profile *profile, const struct call *call);
void call_profile_leave(struct call_profile *profile, const struct call *call);
void call_profile_done(struct call_profile *profile);

static inline uint64_t path_own_time(const struct path_node *node)
{
	return saturating_sub(node->wall, node->off_cpu + node->interrupted + node->idle);
}

/* The child with this function and kind, or 0. */
uint32_t call_profile_child(const struct call_profile *profile, uint32_t parent,
			    const struct function *function, enum call_kind kind);

enum path_measure { MEASURE_OWN, MEASURE_WALL };

/* The deepest node, from this one down, that has more than half of its time and is no plumbing. */
uint32_t call_profile_mostly_in(const struct call_profile *profile, uint32_t node, enum path_measure measure);

/*
 * For a node within the scheduler, whose insides say nothing: the one that blocked, or that was preempted.
 * Any other node is returned as it is.
 */
uint32_t call_profile_stopped_in(const struct call_profile *profile, uint32_t node, bool *preempted);

/* Whether it only leads from the kernel's entry to a handler, and says no more than the entry does. */
bool path_is_plumbing(const struct path_node *node);

/* A function's label; an interrupt, a fault or a system call goes by its event. */
static inline const char *path_name(const struct path_node *node)
{
	return node->event && node->kind != CALL_SIGNAL ? node->event : node->function->label;
}
