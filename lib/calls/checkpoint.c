#include "lib/calls/checkpoint.h"

#include <assert.h>

#include "lib/calls/stack.h"

/* As a frame's `saved`: a caller that the first pass learnt only after its stack was closed. */
#define LATE_CALLER UINT32_MAX

/* Below a floor come the floors that later returns revealed, and below the last its stack's closing. */
struct saved_frame {
	const char *event; /* as it was in the end, like `kind` */
	uint64_t site, start, position;
	uint64_t off_cpu, interrupted, idle; /* the thread's, at its start */
	struct thread_state end;
	uint32_t function;
	uint32_t below; /* a frame; or if `is_last`, a closing */
	int16_t cpu, level;
	uint8_t kind, flags, end_flags;
	bool hidden : 1, is_last : 1, returns_to_site : 1;
};

/* What can change in a frame after it was saved, and seldom is not 0. */
struct frame_marks {
	uint64_t landing;
	int level;
	uint8_t resolution;
};

struct checkpoint {
	struct thread_state state;
	uint64_t running_since, stopped_at;
	struct frame_marks *marks; /* from the top down */
	struct parked **parked;
	uint32_t top, lineage;
	uint16_t revealed, mark_count, parked_count;
};

struct closing {
	struct thread_state state;
	struct stack_opening opening;
	struct handlers handlers;
	uint32_t thread, lineage, revealed;
};

/* Returns the new item's number, or 0 if memory ran out. */
#define APPEND(replay, list, count, capacity, item)                                                          \
	({                                                                                                   \
		size_t at_ = MAX(count, (size_t)1);                                                          \
		int r_ = at_ < LATE_CALLER ? ARRAY_RESERVE(list, capacity, at_ + 1) : -ENOMEM;               \
		replay_note(replay, r_);                                                                     \
		if (r_ >= 0) {                                                                               \
			(list)[at_] = (item);                                                                \
			(count) = at_ + 1;                                                                   \
		}                                                                                            \
		r_ < 0 ? 0 : (uint32_t)at_;                                                                  \
	})

static struct thread_state state_of(const struct stack *stack)
{
	const struct task_name *name = &stack->thread.name;

	/* The name of a thread that waits stays as it was. */
	return (struct thread_state){
		.now = stack->now,
		.off_cpu = stack->off_cpu,
		.interrupted = stack->interrupted,
		.idle = stack->idle,
		.named_at = MIN(stack->now, saturating_sub(name->span.until, 1)),
		.pid = name->task.pid,
		.cpu = (int16_t)stack->thread.cpu,
		.adrift = stack->adrift,
		.leaving_handler = stack->leaving_handler,
	};
}

static void set_state(struct stack *stack, const struct thread_state *state)
{
	struct task_name *name = &stack->thread.name;

	stack->now = state->now;
	stack->off_cpu = state->off_cpu;
	stack->interrupted = state->interrupted;
	stack->idle = state->idle;
	stack->thread.cpu = state->cpu;
	stack->adrift = state->adrift;
	stack->leaving_handler = state->leaving_handler;
	if (name->task.pid != state->pid || state->named_at < name->span.from ||
	    state->named_at >= name->span.until)
		task_name_at(stack->replay->recording, (struct task_id){state->pid, name->task.tid},
			     state->named_at, name);
}

/* `above` is the saved frame that lies on it, or 0. */
static void save_frame(struct stack *stack, struct stack_frame *frame, uint32_t above)
{
	struct saved_stacks *saved = &stack->replay->saved;
	const struct call *call = &frame->call;
	const struct saved_frame copy = {
		.site = call->site,
		.returns_to_site = frame->return_address != 0,
		.start = call->start,
		.position = call->position,
		.off_cpu = call->off_cpu,
		.interrupted = call->interrupted,
		.idle = call->idle,
		.function = (uint32_t)call->function->index,
		.below = frame->below ? frame->below->saved : 0,
		.cpu = (int16_t)call->cpu,
		.level = (int16_t)call->level,
		.flags = (uint8_t)call->flags,
		.hidden = frame->hidden,
		.is_last = !frame->below,
	};

	frame->saved = APPEND(stack->replay, saved->frames, saved->frame_count, saved->frame_capacity, copy);
	saved->size += sizeof(copy);
	if (above) {
		saved->frames[above].below = frame->saved;
		saved->frames[above].is_last = false;
	}
	if (!frame->below)
		stack->saved_floor = frame->saved;
}

void save_revealed_floor(struct stack *stack)
{
	save_frame(stack, stack->top, stack->saved_floor);
}

void save_end_of_top(struct stack *stack, unsigned flags)
{
	struct saved_frame *frame = &stack->replay->saved.frames[stack->top->saved];

	frame->end = state_of(stack);
	frame->end_flags = (uint8_t)flags;
	frame->event = stack->top->call.event;
	frame->kind = stack->top->call.kind;
}

void save_closing(struct stack *stack)
{
	struct saved_stacks *saved = &stack->replay->saved;
	const struct closing closing = {state_of(stack),          stack->opening,
					stack->handlers,          (uint32_t)stack->thread.index,
					(uint32_t)stack->lineage, (uint32_t)stack->revealed};
	uint32_t number = APPEND(stack->replay, saved->closings, saved->closing_count,
				 saved->closing_capacity, closing);

	if (stack->saved_floor)
		saved->frames[stack->saved_floor].below = number;
}

static int save_marks(const struct stack *stack, struct checkpoint *checkpoint)
{
	size_t capacity = 0;

	for (const struct stack_frame *frame = stack->top; frame; frame = frame->below) {
		if (!frame->landing && !frame->resolution)
			continue;
		if (ARRAY_RESERVE(checkpoint->marks, capacity, (size_t)checkpoint->mark_count + 1) < 0)
			return -ENOMEM;
		checkpoint->marks[checkpoint->mark_count++] =
			(struct frame_marks){frame->landing, frame->call.level, frame->resolution};
	}
	stack->replay->saved.size += capacity * sizeof(*checkpoint->marks);
	return 0;
}

static int save_parked(const struct stack *stack, struct checkpoint *checkpoint)
{
	if (stack->parked_count &&
	    !(checkpoint->parked = calloc(stack->parked_count, sizeof(struct parked *))))
		return -ENOMEM;
	for (; checkpoint->parked_count < stack->parked_count; checkpoint->parked_count++) {
		struct parked *parked = stack->parked[checkpoint->parked_count];

		checkpoint->parked[checkpoint->parked_count] = parked;
		stack->replay->saved.size += sizeof(struct parked *);
		if (parked->references++ == 1)
			stack->replay->saved.size += parked->count * sizeof(*parked->frames);
	}
	return 0;
}

uint32_t checkpoint_take(struct stack *stack)
{
	struct replay *replay = stack->replay;
	struct saved_stacks *saved = &replay->saved;
	uint32_t above = 0;

	assert(replay->learning);
	for (struct stack_frame *frame = stack->top; frame && !frame->saved; frame = frame->below) {
		save_frame(stack, frame, above);
		above = frame->saved;
	}

	const struct checkpoint checkpoint = {
		.state = state_of(stack),
		.running_since = stack->running_since,
		.stopped_at = stack->stopped_at,
		.top = stack->top ? stack->top->saved : 0,
		.lineage = (uint32_t)stack->lineage,
		.revealed = (uint16_t)stack->revealed,
	};
	uint32_t number = APPEND(replay, saved->checkpoints, saved->checkpoint_count,
				 saved->checkpoint_capacity, checkpoint);

	saved->size += sizeof(checkpoint);
	if (number) {
		replay_note(replay, save_marks(stack, &saved->checkpoints[number]));
		replay_note(replay, save_parked(stack, &saved->checkpoints[number]));
	}
	return number;
}

static void enter_late_callers(struct stack *stack, const struct closing *closing)
{
	stack->lineage = closing->lineage;
	stack->opening = closing->opening;
	stack_enter_callers(stack, closing->revealed + 1, 0);
}

static void leave_late_callers(struct stack *stack, const struct closing *closing)
{
	set_state(stack, &closing->state);
	call_name_entry(stack->thread.top, closing->handlers);
	while (stack->top)
		stack_leave_top(stack, CALL_UNFINISHED);
}

void visit_late_callers(struct replay *replay, struct stack **stacks)
{
	for (size_t i = 1; i < replay->saved.closing_count && replay->result == 0; i++) {
		const struct closing *closing = &replay->saved.closings[i];

		set_state(stacks[closing->thread], &closing->state);
		enter_late_callers(stacks[closing->thread], closing);
		leave_late_callers(stacks[closing->thread], closing);
	}
}

static uint32_t frame_below(const struct saved_stacks *saved, uint32_t number)
{
	return saved->frames[number].is_last ? 0 : saved->frames[number].below;
}

void checkpoint_reach(struct stack *stack, uint32_t number)
{
	const struct saved_stacks *saved = &stack->replay->saved;
	uint32_t at = saved->checkpoints[number].top;

	for (struct stack_frame *frame = stack->top; frame && !frame->saved; frame = frame->below) {
		frame->saved = at ?: LATE_CALLER;
		at = at ? frame_below(saved, at) : 0;
	}
}

bool checkpoint_knows_ends(const struct stack *stack)
{
	for (const struct stack_frame *frame = stack->top; frame && !frame->saved; frame = frame->below)
		if (frame->shown)
			return false;
	return true;
}

static void leave_as_saved(struct stack *stack)
{
	const struct saved_stacks *saved = &stack->replay->saved;

	if (!stack->top->saved || stack->top->saved == LATE_CALLER) {
		assert(!stack->top->shown || stack->replay->result < 0);
		stack_leave_top(stack, CALL_UNFINISHED);
		return;
	}

	const struct saved_frame *frame = &saved->frames[stack->top->saved];

	set_state(stack, &frame->end);
	stack->top->call.event = frame->event;
	stack->top->call.kind = frame->kind;
	stack_leave_top(stack, frame->end_flags);
	if (frame->is_last && frame->below)
		leave_late_callers(stack, &saved->closings[frame->below]);
}

void checkpoint_leave_all(struct stack *stack)
{
	while (stack->top)
		leave_as_saved(stack);
	stack_close(stack);
}

/* Lists the frames from `top` down in saved->chain. Returns how many there are. */
static size_t list_chain(struct replay *replay, uint32_t top)
{
	struct saved_stacks *saved = &replay->saved;
	size_t count = 0;

	for (uint32_t at = top; at; at = frame_below(saved, at)) {
		replay_note(replay, ARRAY_RESERVE(saved->chain, saved->chain_capacity, count + 1));
		if (replay->result < 0)
			return 0;
		saved->chain[count++] = at;
	}
	return count;
}

/* Returns how many frames of the chain the stack then lacks. */
static size_t leave_all_but_chain(struct stack *stack, size_t count)
{
	const struct saved_stacks *saved = &stack->replay->saved;

	for (; stack->top; leave_as_saved(stack)) {
		size_t place =
			count ? (size_t)(saved->frames[saved->chain[0]].level - stack->top->call.level) : 0;

		if (place < count && saved->chain[place] == stack->top->saved)
			return place;
	}
	return count;
}

/* No visitor sees them entered: they began long before. */
static void put_late_callers(struct stack *stack, const struct saved_frame *last)
{
	const struct call_visitor *visitor = TAKE_PTR(stack->replay->visitor);

	if (last->below)
		enter_late_callers(stack, &stack->replay->saved.closings[last->below]);
	for (struct stack_frame *frame = stack->top; frame; frame = frame->below)
		frame->saved = LATE_CALLER;
	stack->thread.callers_unknown = !stack->replay->lineages[stack->lineage].rooted;
	stack->replay->visitor = visitor;
}

static void put_saved_frame(struct stack *stack, uint32_t number)
{
	const struct replay *replay = stack->replay;
	const struct saved_frame *frame = &replay->saved.frames[number];
	struct stack_frame model = {
		.call = {.function = function_by_index(&replay->functions, frame->function),
			 .start = frame->start,
			 .position = frame->position,
			 .site = frame->site,
			 .level = frame->level,
			 .cpu = frame->cpu,
			 .flags = frame->flags,
			 .off_cpu = frame->off_cpu,
			 .interrupted = frame->interrupted,
			 .idle = frame->idle},
		.return_address = frame->returns_to_site ? frame->site : 0,
		.hidden = frame->hidden,
		.saved = number,
	};

	/* A floor's site, and that it goes on from before a gap, are learnt after it has been saved. */
	if (frame->level <= -(int)stack->revealed) {
		model.call.flags |= replay->lineages[stack->lineage].callers[-frame->level].flags;
		model.call.site = lineage_site(&replay->lineages[stack->lineage], -frame->level);
	}
	stack_put_frame(stack, &model);
}

static void restore_floor_and_marks(struct stack *stack, const struct checkpoint *checkpoint)
{
	size_t next = 0;

	stack->floor = NULL;
	stack->height = 0;
	for (struct stack_frame *frame = stack->top; frame; frame = frame->below) {
		bool is_marked =
			next < checkpoint->mark_count && checkpoint->marks[next].level == frame->call.level;

		frame->landing = is_marked ? checkpoint->marks[next].landing : 0;
		frame->resolution = is_marked ? checkpoint->marks[next++].resolution : RESOLUTION_NONE;
		if (frame->call.level >= -(int)stack->revealed) {
			stack->floor = frame;
			stack->height++;
		}
	}
}

/* A handler that names an entry of the kernel may have run in a stretch that was not replayed. */
static void restore_names(const struct stack *stack)
{
	const struct saved_stacks *saved = &stack->replay->saved;

	for (struct stack_frame *frame = stack->top; frame && frame->saved != LATE_CALLER;
	     frame = frame->below) {
		const struct saved_frame *own = &saved->frames[frame->saved];

		frame->call.event = own->event;
		frame->call.kind = own->kind;
		if (own->is_last && own->below)
			call_name_entry(frame->call.parent, saved->closings[own->below].handlers);
	}
}

static void restore_parked(struct stack *stack, const struct checkpoint *checkpoint)
{
	stack_forget_parked(stack);
	if (checkpoint->parked_count)
		replay_note(stack->replay, ARRAY_RESERVE(stack->parked, stack->parked_capacity,
							 (size_t)checkpoint->parked_count));
	for (size_t i = 0; i < checkpoint->parked_count && stack->replay->result == 0; i++) {
		checkpoint->parked[i]->references++;
		stack->parked[stack->parked_count++] = checkpoint->parked[i];
	}
}

void checkpoint_restore(struct stack *stack, uint32_t number)
{
	const struct saved_stacks *saved = &stack->replay->saved;

	assert(number && number < saved->checkpoint_count);

	const struct checkpoint *checkpoint = &saved->checkpoints[number];
	size_t lacking = leave_all_but_chain(stack, list_chain(stack->replay, checkpoint->top));

	stack->lineage = checkpoint->lineage;
	stack->revealed = checkpoint->revealed;
	if (!stack->top && lacking)
		put_late_callers(stack, &saved->frames[saved->chain[lacking - 1]]);
	while (lacking--)
		put_saved_frame(stack, saved->chain[lacking]);
	restore_floor_and_marks(stack, checkpoint);
	restore_names(stack);
	restore_parked(stack, checkpoint);
	set_state(stack, &checkpoint->state);
	stack->running_since = checkpoint->running_since;
	stack->stopped_at = checkpoint->stopped_at;
}

void saved_stacks_done(struct saved_stacks *saved)
{
	for (size_t i = 1; i < saved->checkpoint_count; i++) {
		struct checkpoint *checkpoint = &saved->checkpoints[i];

		for (size_t k = 0; k < checkpoint->parked_count; k++)
			parked_release(checkpoint->parked[k]);
		free(checkpoint->parked);
		free(checkpoint->marks);
	}
	free(saved->frames);
	free(saved->checkpoints);
	free(saved->closings);
	free(saved->chain);
}
