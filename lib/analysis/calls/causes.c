#include "lib/analysis/calls/causes.h"

enum { SHARE_MIN = 20, EVENTS_MAX = 64 };

/* What is known about a node of the slow call. */
struct finding {
	const struct path_node *twin; /* the same path in the usual call, or NULL */
	bool open;                    /* its extra time is for its callees to explain */
	uint64_t explained;           /* by them */
};

struct comparison {
	const struct call_profile *slow, *usual;
	struct finding *findings;
	uint64_t least;
	struct cause *causes;
	size_t count;
};

static void offer(struct comparison *c, struct cause cause)
{
	size_t at = c->count;

	if (cause.extra < c->least)
		return;
	while (at && c->causes[at - 1].extra < cause.extra)
		at--;
	if (at == CAUSES_MAX)
		return;
	c->count = MIN(c->count + 1, (size_t)CAUSES_MAX);
	memmove(&c->causes[at + 1], &c->causes[at], (c->count - 1 - at) * sizeof(cause));
	c->causes[at] = cause;
}

static void find_twins(struct comparison *c)
{
	c->findings[0].twin = c->usual->count ? c->usual->nodes : NULL;
	for (size_t i = 1; i < c->slow->count; i++) {
		const struct path_node *node = &c->slow->nodes[i], *above = c->findings[node->parent].twin;
		uint32_t twin = above ? call_profile_child(c->usual, above - c->usual->nodes, node->function,
							   node->kind)
				      : 0;

		c->findings[i].twin = twin ? &c->usual->nodes[twin] : NULL;
	}
}

static struct cause cause_at(const struct comparison *c, enum cause_kind kind, uint32_t node, uint64_t extra)
{
	const struct path_node *twin = c->findings[node].twin;

	return (struct cause){.kind = kind,
			      .extra = extra,
			      .node = node,
			      .inner = node,
			      .count = c->slow->nodes[node].count,
			      .usual_count = twin ? twin->count : 0,
			      .places = 1};
}

static uint64_t extra_own_time(const struct comparison *c, uint32_t node)
{
	const struct path_node *twin = c->findings[node].twin;

	return saturating_sub(path_own_time(&c->slow->nodes[node]), twin ? path_own_time(twin) : 0);
}

/* Whether it is slower mainly for being called at all, or more often. */
static bool is_called_more(const struct path_node *node, const struct path_node *twin, uint64_t extra)
{
	return !twin ||
	       (node->count > twin->count &&
		(node->count - twin->count) * (path_own_time(twin) / MAX(twin->count, 1)) >= extra / 2);
}

static void compare_code(struct comparison *c)
{
	c->findings[0].open = true;
	for (uint32_t i = 1; i < c->slow->count; i++) {
		const struct path_node *node = &c->slow->nodes[i];
		uint64_t extra = extra_own_time(c, i);

		if (!c->findings[node->parent].open || call_kind_interrupts(node->kind) || extra < c->least)
			continue;
		c->findings[node->parent].explained += extra;
		c->findings[i].open = !is_called_more(node, c->findings[i].twin, extra);
		if (!c->findings[i].open) {
			struct cause cause = cause_at(c, CAUSE_CODE, i, extra);

			cause.inner = call_profile_mostly_in(c->slow, i, MEASURE_OWN);
			offer(c, cause);
		}
	}
	for (uint32_t i = 0; i < c->slow->count; i++)
		if (c->findings[i].open)
			offer(c, cause_at(c, CAUSE_CODE, i,
					  saturating_sub(extra_own_time(c, i), c->findings[i].explained)));
}

/* The part of a node's waiting that was not in its callees. */
static uint64_t waited_in(const struct call_profile *profile, const struct path_node *node,
			  enum cause_kind kind)
{
	if (!node)
		return 0;

	uint64_t time = kind == CAUSE_IDLE ? node->idle : node->off_cpu;

	for (uint32_t i = node->child; i && time; i = profile->nodes[i].sibling)
		time = saturating_sub(time, kind == CAUSE_IDLE ? profile->nodes[i].idle
							       : profile->nodes[i].off_cpu);
	return time;
}

static struct cause waiting_at(const struct comparison *c, enum cause_kind kind, uint32_t node,
			       uint64_t extra)
{
	struct cause cause = cause_at(c, kind, node, extra);
	bool preempted;

	cause.stop = node;
	cause.node = cause.inner = call_profile_stopped_in(c->slow, node, &preempted);
	if (preempted && kind == CAUSE_OFF_CPU)
		cause.kind = CAUSE_PREEMPTED;
	return cause;
}

static void compare_waiting(struct comparison *c, enum cause_kind kind)
{
	uint64_t small = 0, largest = 0;
	uint32_t places = 0, where = 0;

	for (uint32_t i = 0; i < c->slow->count; i++) {
		uint64_t extra = saturating_sub(waited_in(c->slow, &c->slow->nodes[i], kind),
						waited_in(c->usual, c->findings[i].twin, kind));

		if (extra >= c->least) {
			offer(c, waiting_at(c, kind, i, extra));
		} else if (extra) {
			small += extra;
			places++;
			where = extra > largest ? i : where;
			largest = MAX(largest, extra);
		}
	}

	struct cause rest = waiting_at(c, kind, where, small);

	rest.kind = kind;
	rest.places = places;
	offer(c, rest);
}

struct event_total {
	const char *event;
	uint64_t time, count, longest;
	uint32_t node;
};

/* Interrupts land anywhere, so they are compared by kind and not by path. A nested one counts for itself. */
static size_t sum_interrupts(const struct call_profile *profile, struct event_total totals[static EVENTS_MAX])
{
	size_t count = 0;

	for (uint32_t i = 1; i < profile->count; i++) {
		const struct path_node *node = &profile->nodes[i];
		size_t n = 0;

		if (!call_kind_interrupts(node->kind))
			continue;
		while (n < count && !streq(totals[n].event, path_name(node)))
			n++;
		if (n == EVENTS_MAX)
			continue;
		if (n == count)
			totals[count++] = (struct event_total){.event = path_name(node), .node = i};
		totals[n].time += path_own_time(node);
		totals[n].count += node->count;
		if (path_own_time(node) > totals[n].longest) {
			totals[n].longest = path_own_time(node);
			totals[n].node = i;
		}
	}
	return count;
}

static void compare_interrupts(struct comparison *c)
{
	struct event_total slow[EVENTS_MAX], usual[EVENTS_MAX];
	size_t slow_count = sum_interrupts(c->slow, slow), usual_count = sum_interrupts(c->usual, usual);

	for (size_t i = 0; i < slow_count; i++) {
		struct event_total other = {0};

		for (size_t n = 0; n < usual_count; n++)
			if (streq(usual[n].event, slow[i].event))
				other = usual[n];

		struct cause cause =
			cause_at(c, CAUSE_INTERRUPT, slow[i].node, saturating_sub(slow[i].time, other.time));

		cause.inner = call_profile_mostly_in(c->slow, cause.node, MEASURE_OWN);
		cause.count = slow[i].count;
		cause.usual_count = other.count;
		offer(c, cause);
	}
}

int call_causes_find(const struct call_profile *slow, const struct call_profile *usual,
		     struct cause causes[static CAUSES_MAX])
{
	uint64_t extra =
		slow->count ? saturating_sub(slow->nodes->wall, usual->count ? usual->nodes->wall : 0) : 0;

	if (!extra)
		return 0;

	CLEANUP(freep) struct finding *findings = calloc(slow->count, sizeof(*findings));
	struct comparison c = {slow, usual, findings, MAX(extra / SHARE_MIN, 1), causes, 0};

	if (!findings)
		return -ENOMEM;
	find_twins(&c);
	compare_code(&c);
	compare_waiting(&c, CAUSE_OFF_CPU);
	compare_waiting(&c, CAUSE_IDLE);
	compare_interrupts(&c);
	return (int)c.count;
}
