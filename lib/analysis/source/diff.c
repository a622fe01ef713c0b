#include "lib/analysis/source/diff.h"

#include "lib/analysis/source/flow-graph.h"

/* A call of the scheduler from a point of preemption takes a few instructions. */
enum { PARTINGS_MAX = 10000, PREEMPTION_INSTRUCTIONS_MAX = 32 };

void call_diff_done(struct call_diff *diff)
{
	free(diff->partings);
}

static uint32_t site_of(const struct call_diff *diff, int side, size_t step)
{
	return path_leg(diff->paths, diff->both[side], step)->site;
}

static unsigned depth_of(const struct call_diff *diff, int side, size_t step)
{
	return diff->both[side]->steps[step].depth;
}

static bool are_together(const struct call_diff *diff, const size_t at[static 2])
{
	return at[0] < diff->both[0]->count && at[1] < diff->both[1]->count &&
	       site_of(diff, 0, at[0]) == site_of(diff, 1, at[1]) &&
	       depth_of(diff, 0, at[0]) == depth_of(diff, 1, at[1]);
}

/* The next step at this site in the same real call, or else the first after that call. */
static size_t next_at(const struct call_diff *diff, int side, size_t step, unsigned depth, uint32_t site)
{
	while (++step < diff->both[side]->count && depth_of(diff, side, step) >= depth &&
	       (depth_of(diff, side, step) > depth || site_of(diff, side, step) != site))
		;
	return step;
}

/* After an exception or a longjmp, that is in some outer call. */
static void find_meeting(const struct call_diff *diff, struct flow_graph *graph, const size_t at[static 2],
			 size_t meeting[static 2])
{
	unsigned depth = depth_of(diff, 0, at[0]);
	uint32_t join = flow_graph_join(graph, diff->both[0], at[0]);

	for (int side = 0; side < 2; side++)
		meeting[side] = next_at(diff, side, at[side], depth, join);
	while (!are_together(diff, meeting) && depth--)
		for (int side = 0; side < 2; side++)
			meeting[side] = next_at(diff, side, meeting[side] - 1, depth, SITE_NONE);
	for (int side = 0, never = !are_together(diff, meeting); never && side < 2; side++)
		meeting[side] = diff->both[side]->count;
}

/* Brings the meeting forward if the branch is in a loop. Returns whether that loop only ran longer. */
static bool meet_in_loop(const struct call_diff *diff, const size_t at[static 2], size_t meeting[static 2])
{
	unsigned depth = depth_of(diff, 0, at[0]);
	uint32_t site = site_of(diff, 0, at[0]);
	size_t again[2], last[2] = {at[0], at[1]};

	for (int side = 0; side < 2; side++) {
		again[side] = 0;
		for (size_t i = at[side] + 1; i < meeting[side] && depth_of(diff, side, i) >= depth; i++)
			if (depth_of(diff, side, i) == depth && site_of(diff, side, i) == site) {
				again[side] = again[side] ?: i;
				last[side] = i;
			}
	}
	if (again[0] && again[1]) {
		memcpy(meeting, again, sizeof(again));
		return false;
	}
	if ((!again[0] && !again[1]) ||
	    diff->both[0]->steps[last[0]].decision != diff->both[1]->steps[last[1]].decision)
		return false;
	memcpy(meeting, last, sizeof(last));
	return true;
}

static uint64_t length_of(const struct call_diff *diff, int side, size_t step)
{
	return step < diff->both[side]->count
		       ? path_leg(diff->paths, diff->both[side], step)->range.instructions
		       : 0;
}

/* Two legs that end together have the shorter one in common. */
static uint64_t common_length(const struct call_diff *diff, const size_t at[static 2])
{
	return MIN(length_of(diff, 0, at[0]), length_of(diff, 1, at[1]));
}

/* Returns whether it is all a matter of preemption. */
static bool measure(const struct call_diff *diff, const size_t at[static 2], const size_t meeting[static 2],
		    struct parting *parting)
{
	bool is_preempted = false;

	for (int side = 0; side < 2; side++) {
		struct detour *detour = &parting->sides[side];

		*detour = (struct detour){.branch = at[side], .meeting = meeting[side]};
		for (size_t i = at[side] + 1; i <= meeting[side]; i++) {
			detour->instructions += length_of(diff, side, i);
			is_preempted |= i < meeting[side] && diff->both[side]->steps[i].then_preempted;
		}
		detour->instructions = saturating_sub(detour->instructions, common_length(diff, meeting));
	}
	return is_preempted && MAX(parting->sides[0].instructions, parting->sides[1].instructions) <=
				       PREEMPTION_INSTRUCTIONS_MAX;
}

/* The error is this parting's if, where they meet, one has it in a register and the other has not. */
static struct tracked_value find_error(const struct call_diff *diff, const struct parting *parting, int side)
{
	const struct detour *own = &parting->sides[side], *other = &parting->sides[!side];
	struct tracked_value value = value_returned(diff->paths, diff->both[side], own->branch);
	struct tracked_value rival = value_returned(diff->paths, diff->both[!side], other->branch);

	if (value.state && value.step >= own->meeting) {
		value_follow_back(diff->paths, diff->both[side], &value, own->meeting);
		if (value.state != TRACKED_AT_HOME || value.step != own->meeting)
			return (struct tracked_value){0};
		rival = value;
		rival.step = other->meeting;
	}
	value_follow_back(diff->paths, diff->both[side], &value, SIZE_MAX);
	if (value_is_error(&value))
		value_follow_back(diff->paths, diff->both[!side], &rival, SIZE_MAX);
	return value_is_error(&value) && !(value_is_error(&rival) && rival.constant == value.constant)
		       ? value
		       : (struct tracked_value){0};
}

/* Its callers part too, but only to pass it on. */
static void find_errors(struct call_diff *diff)
{
	for (int side = 0; side < 2; side++) {
		size_t last = SIZE_MAX;

		for (struct parting *parting = diff->partings; parting < diff->partings + diff->count;
		     parting++) {
			struct tracked_value error = parting->is_loop ? (struct tracked_value){0}
								      : find_error(diff, parting, side);

			if (error.state && error.step != last) {
				parting->sides[side].error = error;
				last = error.step;
			}
		}
	}
}

/* A call that began before the trace is compared from the first place in its own function. */
static bool find_start(const struct call_diff *diff, size_t at[static 2])
{
	int cut = !(diff->both[0]->record->flags & CALL_ENTERED_BEFORE);

	at[0] = at[1] = 0;
	if (!(diff->both[cut]->record->flags & CALL_ENTERED_BEFORE))
		return are_together(diff, at);
	while (at[cut] < diff->both[cut]->count && depth_of(diff, cut, at[cut]))
		at[cut]++;
	while (at[!cut] < diff->both[!cut]->count && !are_together(diff, at))
		at[!cut]++;
	return are_together(diff, at);
}

static bool go_on_together(const struct call_diff *diff, const size_t at[static 2])
{
	const size_t next[2] = {at[0] + 1, at[1] + 1};

	return diff->both[0]->steps[at[0]].decision == diff->both[1]->steps[at[1]].decision &&
	       are_together(diff, next);
}

/* Where the trace of one ends, nothing is known to differ. */
static bool has_ended(const struct call_diff *diff, const size_t at[static 2])
{
	bool all = true;

	for (int side = 0; side < 2; side++) {
		const struct path *path = diff->both[side];
		size_t left = path->count - 1 - at[side];
		bool is_cut = left == 1 &&
			      path_leg(diff->paths, path, path->count - 1)->range.branch == BRANCH_NONE;

		if (path->record->flags & CALL_UNFINISHED && (!left || is_cut) &&
		    (!path->steps[at[side]].decision ||
		     path->steps[at[side]].decision == diff->both[!side]->steps[at[!side]].decision))
			return true;
		all = all && !left;
	}
	return all && diff->both[0]->steps[at[0]].decision == diff->both[1]->steps[at[1]].decision;
}

static int follow_both(struct call_diff *diff, struct flow_graph *graph, size_t at[static 2])
{
	while (are_together(diff, at)) {
		struct parting parting = {.same_before = diff->same_after += common_length(diff, at)};
		size_t meeting[2] = {at[0] + 1, at[1] + 1};

		if (go_on_together(diff, at)) {
			memcpy(at, meeting, sizeof(meeting));
			continue;
		}
		diff->is_cut_short = diff->count == PARTINGS_MAX;
		if (has_ended(diff, at) || diff->is_cut_short)
			break;
		find_meeting(diff, graph, at, meeting);
		parting.is_loop = meet_in_loop(diff, at, meeting);
		if (measure(diff, at, meeting, &parting)) {
			diff->preemptions++;
		} else {
			if (ARRAY_RESERVE(diff->partings, diff->capacity, diff->count + 1) < 0)
				return -ENOMEM;
			diff->partings[diff->count++] = parting;
			diff->loops += parting.is_loop;
			diff->same_after = 0;
		}
		memcpy(at, meeting, sizeof(meeting));
	}
	return 0;
}

int call_diff_find(const struct paths *paths, const struct path *first, const struct path *second,
		   struct call_diff *diff, struct error *error)
{
	CLEANUP(flow_graph_done) struct flow_graph graph = {0};
	size_t at[2];

	*diff = (struct call_diff){paths, .both = {first, second}};
	if (!first->count || !second->count)
		return error_set(error, -ENOENT, "the trace has no instruction of one of the two calls");
	if (!find_start(diff, at))
		return error_set(error, -ENOENT,
				 "the two calls do not start in the same code: they are of two functions of "
				 "one name, or of two inlined copies");

	int r = flow_graph_make(paths, diff->both, &graph) ?: follow_both(diff, &graph, at);

	if (r >= 0)
		find_errors(diff);
	return r;
}

static uint64_t weight_of(const struct parting *parting)
{
	return (uint64_t)parting_has_error(parting) << 63 |
	       (1 + parting->sides[0].instructions + parting->sides[1].instructions);
}

void call_diff_choose(const struct call_diff *diff, size_t count, bool *chosen)
{
	bool takes_loops = diff->loops == diff->count;

	for (size_t i = 0; i < diff->count; i++)
		chosen[i] = count >= diff->count && (takes_loops || !diff->partings[i].is_loop);
	for (size_t round = 0; count < diff->count && round < count; round++) {
		size_t best = diff->count;

		for (size_t i = 0; i < diff->count; i++)
			if (!chosen[i] && (takes_loops || !diff->partings[i].is_loop) &&
			    (best == diff->count ||
			     weight_of(&diff->partings[i]) > weight_of(&diff->partings[best])))
				best = i;
		if (best == diff->count)
			return;
		chosen[best] = true;
	}
}
