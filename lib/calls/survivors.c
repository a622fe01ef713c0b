#include "lib/calls/stack.h"

/* Past these, nothing survives: for one gap, and in all, of which the newest stacks are served first. */
enum { CLUES_MAX = 1024, CUT_DEPTH_MAX = 512, INHERITED_MAX = 4 << 20 };

/* Stacks share the frames that they have in common. */
struct cut_frame {
	const struct function *function;
	size_t parent;
	uint64_t return_address; /* 0 if not known */
	uint64_t start;          /* no earlier than it truly began, by the trace's clock */
	uint8_t kind, flags;
	bool apart;     /* unknown calls may lie between it and its parent, or beneath it if it has none */
	bool may_recur; /* it may be a later call of its function, made from within it in a gap */
};

struct clue {
	struct unfollowed packets;
	struct spot spot;   /* of the target */
	uint64_t mapped_at; /* likewise */
	bool is_return;     /* else it is not known what kind of branch it was */
};

static size_t add_frame(struct replay *replay, struct cut_frame frame)
{
	struct survivors *s = &replay->survivors;

	s->frame_count = MAX(s->frame_count, (size_t)1);
	if (ARRAY_RESERVE(s->frames, s->frame_capacity, s->frame_count + 1) < 0) {
		replay_note(replay, -ENOMEM);
		return 0;
	}
	s->frames[s->frame_count] = frame;
	return s->frame_count++;
}

/* What ran after it may be on another stack. */
static bool switches_stacks(const struct function *function)
{
	return function->role == ROLE_SWAP_CONTEXT || function->role == ROLE_SET_CONTEXT;
}

void survivors_forget(struct replay *replay)
{
	struct survivors *s = &replay->survivors;

	s->clue_count -= s->pending.clue_count;
	s->pending = (struct crossing){0};
}

void survivors_enter_gap(struct stack *stack)
{
	struct replay *replay = stack->replay;
	struct survivors *s = &replay->survivors;

	if (!replay->learning || !stack->top)
		return;
	survivors_forget(replay);
	if (stack->adrift || stack->height > CUT_DEPTH_MAX || switches_stacks(stack->top->call.function))
		return;

	size_t top = MAX(s->frame_count, (size_t)1);

	/* Each is followed by its parent. */
	for (const struct stack_frame *f = stack->top; f != stack->floor; f = f->below)
		if (!f->hidden)
			add_frame(replay,
				  (struct cut_frame){f->call.function, MAX(s->frame_count, (size_t)1) + 1,
						     f->return_address, f->call.start, f->call.kind,
						     f->call.flags & CALL_TAIL, false, false});
	replay->lineages[stack->lineage].cut_floor =
		add_frame(replay, (struct cut_frame){.function = stack->floor->call.function,
						     .start = stack->floor->call.start,
						     .kind = stack->floor->call.kind,
						     .apart = true});
	if (replay->result == 0)
		s->pending = (struct crossing){.top = top, .first_clue = s->clue_count};
}

void survivors_note(struct stack *stack, const struct unfollowed *packets)
{
	struct replay *replay = stack->replay;
	struct survivors *s = &replay->survivors;
	int32_t pid = stack->thread.name.task.pid;
	struct clue clue = {.packets = *packets};

	if (!s->pending.top)
		return;
	/* The CPU also compresses a return to where the task before made a call, as in the scheduler. */
	if (stack->running_since >= packets->synced_at)
		clue.packets.synced_at = 0;
	if (packets->target) {
		clue.spot = spot_at(&replay->functions, pid, packets->target, stack->now);
		clue.mapped_at = stack_mapped_at(stack, packets->target);
	}
	replay_note(replay, ARRAY_RESERVE(s->clues, s->clue_capacity, s->clue_count + 1));
	if (replay->result < 0 || packets->anywhere || s->pending.clue_count == CLUES_MAX ||
	    (packets->target && switches_stacks(clue.spot.function))) {
		survivors_forget(replay);
		return;
	}
	s->clues[s->clue_count++] = clue;
	s->pending.clue_count++;
}

void survivors_leave_gap(struct stack *stack, uint64_t address)
{
	struct survivors *s = &stack->replay->survivors;

	s->pending.end = address;
	if (s->pending.top && stack->top)
		stack->replay->lineages[stack->lineage].crossing = s->pending;
	s->pending = (struct crossing){0};
}

/* From here on, `top` is the innermost frame that is sure to be there, and each function returns the new one.
 */

/* The frame that a return from this one ends, with the tail calls that it made. */
static const struct cut_frame *returning(const struct survivors *s, size_t top)
{
	const struct cut_frame *frame = &s->frames[top];

	while ((frame->flags & CALL_TAIL) && !frame->apart)
		frame = &s->frames[frame->parent];
	return frame;
}

/* A sample's call chain may skip a function. */
static bool has_known_return(const struct survivors *s, const struct cut_frame *frame)
{
	return !frame->apart && !(frame->parent && (s->frames[frame->parent].flags & CALL_SAMPLED));
}

/* A call that was resumed may be an inner one of a recursion, which takes its tail calls along when it
 * returns. */
static size_t pass_inner_return(const struct survivors *s, size_t top)
{
	for (size_t at = top; at && (s->frames[at].flags & CALL_TAIL);) {
		at = s->frames[at].parent;
		top = at && (s->frames[at].flags & CALL_RESUMED) ? at : top;
	}
	return top;
}

static size_t pass_outcomes(const struct survivors *s, size_t top, const struct unfollowed *packets)
{
	for (uint32_t left = packets->returns; left && (top = pass_inner_return(s, top));) {
		const struct cut_frame *frame = returning(s, top);

		if (frame->kind != CALL_FUNCTION || frame->start < packets->synced_at)
			break;
		top = frame->parent;
		/* One that stands apart may be a tail call, and take its parent along. */
		left -= !frame->apart;
	}
	return top;
}

/* Code without bounds has a name for each target of a call, which starts with that of its object. */
static bool may_be_in(const struct cut_frame *frame, const struct function *function)
{
	return frame->function == function || (function->role == ROLE_ANONYMOUS && !frame->function->symbol &&
					       startswith(frame->function->label, function->label));
}

/* The outermost frame that a branch to there can have gone back to, or 0. */
static size_t find_landing(const struct survivors *s, size_t top, const struct clue *clue)
{
	size_t landing = 0;

	for (; top; top = s->frames[top].parent) {
		if (s->frames[top].return_address == clue->packets.target)
			landing = s->frames[top].parent;
		else if (may_be_in(&s->frames[top], clue->spot.function))
			landing = top;
	}
	return landing;
}

/*
 * Where it is not known what a frame returns to, the branch may be that return, and may lead to another call
 * of a function that the stack has already.
 */
static size_t pass_unknown_return(const struct survivors *s, size_t top, const struct clue *clue,
				  size_t *landing)
{
	while (top) {
		const struct cut_frame *frame = returning(s, top);

		if (frame->kind != CALL_SIGNAL &&
		    (has_known_return(s, frame) || (clue->spot.at_start && frame->kind == CALL_FUNCTION)))
			break;
		if (*landing == (size_t)(frame - s->frames) &&
		    (!frame->parent || has_known_return(s, returning(s, frame->parent))))
			break;
		for (; top != frame->parent; top = s->frames[top].parent)
			*landing = *landing == top ? 0 : *landing;
	}
	return top;
}

static bool is_whole(const struct survivors *s, size_t top)
{
	while (top && !s->frames[top].apart)
		top = s->frames[top].parent;
	return !top;
}

static size_t pass_target(const struct survivors *s, size_t top, const struct clue *clue)
{
	size_t landing = find_landing(s, top, clue);

	if (!clue->is_return && !clue->spot.at_start && !clue->spot.function->in_kernel &&
	    (!landing || (clue->spot.function->role == ROLE_ANONYMOUS && !is_whole(s, landing))))
		return 0; /* it may be a longjmp to a caller that is not known, or another coroutine */
	if (!landing && !clue->spot.function->in_kernel) {
		while (top && s->frames[top].function->in_kernel)
			top = s->frames[top].parent;
		if (top && clue->mapped_at > s->frames[top].start)
			return 0; /* it may be the program after an exec */
	}
	top = pass_unknown_return(s, top, clue, &landing);
	return landing ?: pass_inner_return(s, top);
}

/* The stack after the gap has returned from one of its first callers to the next. */
static size_t pass_return(const struct survivors *s, size_t top, const struct caller *from)
{
	const struct clue clue = {.packets.target = from[1].address,
				  .spot.function = from[1].function,
				  .mapped_at = from[1].mapped_at,
				  .is_return = true};

	/* It looked like the top and was not, so this may be another stack altogether. */
	if (s->frames[top].function == from->function && has_known_return(s, returning(s, top)) &&
	    !find_landing(s, top, &clue))
		return 0;
	return pass_target(s, top, &clue);
}

static size_t depth_of(const struct survivors *s, size_t top)
{
	size_t depth = 0;

	for (; top && depth <= CUT_DEPTH_MAX; top = s->frames[top].parent)
		depth++;
	return depth;
}

static size_t find_survivor(const struct survivors *s, const struct lineage *lineage)
{
	const struct crossing *crossing = &lineage->crossing;
	size_t top = depth_of(s, crossing->top) <= CUT_DEPTH_MAX ? crossing->top : 0;

	for (size_t i = 0; top && i < crossing->clue_count; i++) {
		const struct clue *clue = &s->clues[crossing->first_clue + i];

		top = clue->packets.target ? pass_target(s, top, clue)
					   : pass_outcomes(s, top, &clue->packets);
	}
	for (size_t i = 0; top && i + 1 < lineage->count; i++)
		top = pass_return(s, top, &lineage->callers[i]);
	return top;
}

/* Whether anything shows that the outermost function of a lineage was running more than once. */
static bool is_reentered(const struct survivors *s, const struct lineage *lineage)
{
	const struct function *function = lineage->callers[lineage->count - 1].function;
	const struct crossing *crossing = &lineage->crossing;
	size_t count = 0;

	for (size_t at = crossing->top; at; at = s->frames[at].parent)
		count += s->frames[at].function == function;
	for (size_t i = 0; i < crossing->clue_count; i++) {
		const struct spot *spot = &s->clues[crossing->first_clue + i].spot;

		count += spot->function == function && spot->at_start;
	}
	for (size_t i = 0; i + 1 < lineage->count; i++)
		count += lineage->callers[i].function == function;
	return count > 1;
}

/* A call from one of a process's files to another is indirect, and so has a packet. */
static bool may_call_directly(const struct function *from, const struct function *to)
{
	if (from->in_kernel || to->in_kernel)
		return from->in_kernel && to->in_kernel;
	if (!from->mapping || !to->mapping)
		return true;

	const struct journal_map *a = from->mapping->map, *b = to->mapping->map;

	return a->kind == MAP_KIND_ANONYMOUS || b->kind == MAP_KIND_ANONYMOUS ||
	       (a->code_id && a->code_id == b->code_id) || streq(a->name, b->name);
}

/* Whether any code ran in the gap that could call the function without a packet. */
static bool may_be_called_unseen(const struct survivors *s, const struct crossing *crossing,
				 const struct function *function)
{
	size_t top = crossing->top;

	if (may_call_directly(s->frames[top].function, function))
		return true;
	for (size_t i = 0; top && i < crossing->clue_count; i++) {
		const struct clue *clue = &s->clues[crossing->first_clue + i];

		if (!clue->packets.target && pass_outcomes(s, top, &clue->packets) != top)
			return true;
		if (!clue->packets.target)
			continue;
		if (i + 1 == crossing->clue_count && clue->packets.target == crossing->end)
			break;
		if (may_call_directly(clue->spot.function, function))
			return true;
		top = pass_target(s, top, clue);
	}
	return false;
}

/* Links the outermost call that the lineage's own trace shows to the survivors. */
static void join(const struct survivors *s, struct lineage *lineage, struct cut_frame *floor)
{
	size_t top = find_survivor(s, lineage);

	floor->parent = top;
	if (!top || !may_be_in(&s->frames[top], floor->function))
		return;
	floor->parent = s->frames[top].parent;
	if (floor->function->role == ROLE_ANONYMOUS || is_reentered(s, lineage))
		return;
	*floor = s->frames[top];
	floor->flags |= CALL_RESUMED;
	floor->may_recur |= floor->parent && may_be_called_unseen(s, &lineage->crossing, floor->function);
	lineage->callers[lineage->count - 1].flags |= CALL_RESUMED;
}

/* A later gap hands the callers from a sample on, like any others. */
static void link_sampled(struct replay *replay, const struct lineage *lineage, struct cut_frame *floor)
{
	for (size_t i = lineage->count - 1; lineage->callers[i].flags & CALL_SAMPLED; i--)
		floor->parent = add_frame(replay, (struct cut_frame){.function = lineage->callers[i].function,
								     .parent = floor->parent,
								     .start = floor->start,
								     .kind = lineage->callers[i].kind,
								     .flags = CALL_SAMPLED});
}

static void link_lineage(struct replay *replay, struct lineage *lineage)
{
	struct survivors *s = &replay->survivors;
	struct cut_frame floor = {.function = lineage->callers[lineage->count - 1].function};

	if (lineage->cut_floor)
		floor = s->frames[lineage->cut_floor];
	floor.apart = !lineage->rooted;
	if (!lineage->rooted)
		join(s, lineage, &floor);
	else if (lineage->cut_floor)
		link_sampled(replay, lineage, &floor);
	if (lineage->cut_floor)
		s->frames[lineage->cut_floor] = floor;
	else
		lineage->cut_floor = add_frame(replay, floor);
}

static void inherit(struct replay *replay, struct lineage *lineage)
{
	const struct cut_frame *frames = replay->survivors.frames, *frame = &frames[lineage->cut_floor];
	bool apart = frame->apart || frame->may_recur;

	for (; frame->parent; apart = apart || frame->apart || frame->may_recur) {
		uint64_t stands_at = apart ? 0 : frame->return_address;

		frame = &frames[frame->parent];

		const struct function *function = frame->function;

		/* A stack that began in a thunk has it for a floor, in place of the function that it served.
		 */
		if (function->role == ROLE_LABEL || function->role == ROLE_STUB ||
		    function->role == ROLE_PLT) {
			apart = apart || function->role == ROLE_LABEL;
			continue;
		}
		if (apart)
			lineage_add_caller(
				replay, lineage,
				(struct caller){.function = replay->functions.gaps[function->in_kernel],
						.flags = CALL_CUT | CALL_RESUMED});
		lineage_add_caller(replay, lineage,
				   (struct caller){.function = function,
						   .stands_at = stands_at,
						   .flags = frame->flags | CALL_CUT | CALL_RESUMED,
						   .kind = frame->kind});
		apart = false;
	}
	lineage->rooted = !apart;
}

void survivors_inherit(struct replay *replay)
{
	size_t inherited = 0;

	for (size_t i = 0; i < replay->lineage_count && replay->result == 0; i++)
		if (replay->lineages[i].crossing.top || replay->lineages[i].cut_floor)
			link_lineage(replay, &replay->lineages[i]);
	for (size_t i = replay->lineage_count; i-- > 0 && replay->result == 0 && inherited < INHERITED_MAX;) {
		struct lineage *lineage = &replay->lineages[i];
		size_t before = lineage->count;

		if (lineage->crossing.top && !lineage->rooted)
			inherit(replay, lineage);
		inherited += lineage->count - before;
	}
	survivors_done(&replay->survivors);
}

void survivors_done(struct survivors *survivors)
{
	free(survivors->frames);
	free(survivors->clues);
	*survivors = (struct survivors){0};
}
