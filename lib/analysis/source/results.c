#include "lib/analysis/source/results.h"

enum { LEG_INSTRUCTIONS_MAX = 512, LEGS_FOLLOWED_MAX = 4096 };

static bool is_call(const struct leg *leg)
{
	return leg->range.branch == BRANCH_CALL || leg->range.branch == BRANCH_INDIRECT_CALL;
}

struct tracked_value value_returned(const struct paths *paths, const struct path *path, size_t step)
{
	size_t end = path_end_of_call(path, step);
	const struct leg *last = path_leg(paths, path, end);
	bool is_last = end + 1 == path->count;
	/* A jump that ends a call goes to a return thunk. An exception leaves by an indirect one. */
	bool returns = last->range.branch == BRANCH_RETURN ||
		       (last->range.branch == BRANCH_JUMP && last->function->in_kernel);

	if (!returns || (is_last && path->record->flags & CALL_UNFINISHED))
		return (struct tracked_value){0};
	return (struct tracked_value){TRACKED_AT_HOME, end, .home.index = RESULT_REGISTER};
}

/* rbp is a base of the stack only in a function that has made it one. */
static bool is_private(const struct paths *paths, const struct path *path, size_t step,
		       struct value_home slot)
{
	const struct value_home frame_pointer = {.index = FRAME_POINTER};
	unsigned depth = path->steps[step].depth;
	bool is_on_stack = slot.index != FRAME_POINTER;
	size_t legs = 0;

	for (size_t i = step + 1; i-- > 0 && path->steps[i].depth >= depth;) {
		if (path->steps[i].depth > depth)
			continue;
		if (legs++ == LEGS_FOLLOWED_MAX)
			return false;
		for (struct range_walk walk = leg_walk(paths, path_leg(paths, path, i));
		     range_walk_next(&walk) > 0;) {
			struct value_source base = instruction_source_of(walk.bytes, walk.size,
									 walk.range->flags, frame_pointer);

			if (instruction_exposes(walk.bytes, walk.size, walk.range->flags, slot))
				return false;
			is_on_stack |= base.kind == VALUE_COPY && !base.copied.is_slot &&
				       base.copied.index == STACK_POINTER;
		}
	}
	return is_on_stack && !(path->record->flags & CALL_ENTERED_BEFORE);
}

static void follow_through_leg(const struct paths *paths, const struct path *path,
			       struct tracked_value *value)
{
	const struct leg *leg = path_leg(paths, path, value->step);
	struct range_walk walk = leg_walk(paths, leg);
	CLEANUP(freep)
	struct range_walk *all = leg->range.instructions <= LEG_INSTRUCTIONS_MAX
					 ? calloc(leg->range.instructions, sizeof(*all))
					 : NULL;
	size_t count = 0;

	while (all && range_walk_next(&walk) > 0)
		all[count++] = walk;
	if (!all || count < leg->range.instructions)
		value->state = TRACKED_LOST;
	while (count-- && value->state == TRACKED_AT_HOME) {
		struct value_source source = instruction_source_of(all[count].bytes, all[count].size,
								   leg->range.flags, value->home);

		if (source.kind == VALUE_COPY && source.copied.is_slot && !value->home.is_slot &&
		    !is_private(paths, path, value->step, source.copied))
			source.kind = VALUE_UNKNOWN;
		value->home = source.copied;
		value->constant = source.constant;
		value->loaded_at = all[count].address;
		if (source.kind != VALUE_COPY)
			value->state = source.kind == VALUE_CONSTANT ? TRACKED_CONSTANT : TRACKED_LOST;
	}
}

/* From the start of its step to the end of an earlier one. */
static void follow_to_earlier_step(const struct paths *paths, const struct path *path,
				   struct tracked_value *value)
{
	unsigned depth = path->steps[value->step].depth;
	bool survives = home_survives_calls(path_leg(paths, path, value->step)->range.flags, value->home);

	if (!value->step) {
		value->state = TRACKED_LOST;
		return;
	}

	const struct step *before = &path->steps[--value->step];
	const struct leg *leg = &paths->legs[before->leg];
	/* The path leaves out the scheduler, and what was not traced. */
	bool is_unseen = before->depth == depth && is_call(leg);

	while (survives && value->step && path->steps[value->step].depth > depth)
		value->step--;
	if (leg->range.branch == BRANCH_NONE || (value->home.is_slot && before->depth < depth) ||
	    (survives && path->steps[value->step].depth > depth) ||
	    (!survives && (is_unseen || (before->depth > depth && value->home.index != RESULT_REGISTER))))
		value->state = TRACKED_LOST;
}

void value_follow_back(const struct paths *paths, const struct path *path, struct tracked_value *value,
		       size_t step)
{
	for (size_t legs = 0; value->state == TRACKED_AT_HOME && (step == SIZE_MAX || value->step > step);
	     legs++) {
		follow_through_leg(paths, path, value);
		if (value->state == TRACKED_AT_HOME)
			follow_to_earlier_step(paths, path, value);
		if (legs == LEGS_FOLLOWED_MAX)
			value->state = TRACKED_LOST;
	}
}

struct tracked_value path_result(const struct paths *paths, const struct path *path)
{
	size_t step = 0;

	while (step < path->count && (path->handler ? path_leg(paths, path, step)->function != path->handler
						    : path->steps[step].depth > 0))
		step++;
	if (step == path->count || path->record->id.function->is_inlined)
		return (struct tracked_value){0};

	struct tracked_value value = value_returned(paths, path, step);

	value_follow_back(paths, path, &value, SIZE_MAX);
	return value;
}
