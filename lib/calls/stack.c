#include "lib/calls/stack.h"

static bool is_learning(const struct stack *stack)
{
	return stack->replay->learning;
}

/* The kernel's entry, or the signal handler, that a call lies in. NULL if its stack shows none. */
static struct call *entry_of(struct call *call)
{
	while (call && call->kind == CALL_FUNCTION)
		call = call->parent;
	return call;
}

static bool is_handler(const struct function *function)
{
	return function->role >= ROLE_INTERRUPT_HANDLER && function->role <= ROLE_SYSCALL_HANDLER;
}

/*
 * The first handler tells which system call it is. Where all events come in at one place, the first fault
 * handler tells which it is, or else the last interrupt handler.
 */
static void name_entry(struct call *entry, const struct function *handler)
{
	if (!entry || !handler)
		return;
	if (handler->role == ROLE_SYSCALL_HANDLER) {
		if (entry->kind == CALL_SYSCALL && entry->event == function_event(entry->function))
			entry->event = function_event(handler);
	} else if (entry->function->role == ROLE_SHARED_ENTRY && entry->kind == CALL_INTERRUPT) {
		entry->event = function_event(handler);
		if (handler->role == ROLE_FAULT_HANDLER)
			entry->kind = CALL_FAULT;
	}
}

void call_name_entry(struct call *call, struct handlers handlers)
{
	name_entry(entry_of(call), handlers.syscall);
	name_entry(entry_of(call), handlers.event);
}

/* By the same rules, for an entry that is not known yet. A caller ran before all that has been seen. */
static void remember_handler(struct handlers *handlers, const struct function *handler, bool is_caller)
{
	const struct function *event = handlers->event;

	if (handler->role == ROLE_SYSCALL_HANDLER) {
		if (is_caller || !handlers->syscall)
			handlers->syscall = handler;
	} else if (!event ||
		   (is_caller ? handler->role == ROLE_FAULT_HANDLER : event->role != ROLE_FAULT_HANDLER)) {
		handlers->event = handler;
	}
}

static void note_handler(struct stack *stack, const struct call *handler)
{
	struct call *entry = entry_of(handler->parent);

	name_entry(entry, handler->function);
	if (!entry && is_learning(stack))
		remember_handler(&stack->handlers, handler->function, !handler->parent);
}

static const char *event_of(const struct call *parent, const struct function *function, enum call_kind kind)
{
	if (kind == CALL_FUNCTION)
		return NULL;
	if (kind == CALL_SIGNAL)
		return "signal";
	if (function_kind(function) == kind || (function->role == ROLE_SHARED_ENTRY && kind == CALL_SYSCALL))
		return function_event(function);
	if (kind != CALL_SYSCALL)
		return "interrupt or fault";
	/* Where the kernel is not traced, the wrapper in the C library is the best name there is. */
	return parent && parent->function->symbol ? parent->function->label : "syscall";
}

static inline struct stack_frame *new_frame(struct replay *replay)
{
	struct stack_frame *frame = replay->spare ? replay->spare : malloc(sizeof(*frame));

	if (!frame)
		replay_note(replay, -ENOMEM);
	else
		replay->spare = replay->spare ? frame->below : NULL;
	return frame;
}

void stack_put_frame(struct stack *stack, const struct stack_frame *model)
{
	struct stack_frame *frame = new_frame(stack->replay);
	struct call *parent = stack->thread.top;

	if (!frame)
		return;
	*frame = *model;
	frame->call.parent = parent;
	frame->call.depth = parent ? parent->depth + 1 : 0;
	frame->below = stack->top;
	stack->top = frame;
	if (!frame->hidden)
		stack->thread.top = &frame->call;
}

static ALWAYS_INLINE void announce_top(struct stack *stack)
{
	struct call *call = stack->thread.top = &stack->top->call;

	if (unlikely(is_handler(call->function)))
		note_handler(stack, call);
	VISIT(stack->replay, enter, &stack->thread, call);
}

static void enter(struct stack *stack, const struct function *function, enum call_kind kind, unsigned flags,
		  uint64_t return_address, bool hidden)
{
	struct stack_frame *frame = new_frame(stack->replay);
	struct call *parent = stack->thread.top;

	if (!frame)
		return;
	/* Field by field, or compilers clear it first with a slow string instruction. */
	frame->call.function = function;
	frame->call.parent = parent;
	frame->call.start = stack->now;
	frame->call.position = stack->position;
	frame->call.site = return_address ?: stack->site;
	frame->call.level = stack->top->call.level + 1;
	frame->call.depth = parent->depth + 1;
	frame->call.cpu = stack->thread.cpu;
	frame->call.kind = kind;
	frame->call.flags = flags;
	frame->call.event = event_of(parent, function, kind);
	frame->call.end = 0;
	frame->call.off_cpu = stack->off_cpu;
	frame->call.interrupted = stack->interrupted;
	frame->call.idle = stack->idle;
	frame->call.data = NULL;
	frame->below = stack->top;
	frame->return_address = return_address;
	frame->landing = 0;
	frame->hidden = hidden;
	frame->shown = false;
	frame->resolution = RESOLUTION_NONE;
	frame->saved = 0;
	stack->top = frame;
	if (!hidden)
		announce_top(stack);
}

/* Whenever it is learnt, a caller dates from the opening of its stack. */
static void enter_caller(struct stack *stack, size_t index, unsigned flags)
{
	const struct caller *caller = &stack->replay->lineages[stack->lineage].callers[index];
	const struct call call = {
		.function = caller->function,
		.start = stack->opening.time,
		.position = stack->opening.position,
		.site = lineage_site(&stack->replay->lineages[stack->lineage], index),
		.level = -(int)index,
		.cpu = stack->opening.cpu,
		.kind = caller->kind,
		.flags = caller->flags | flags,
		.event = event_of(stack->thread.top, caller->function, caller->kind),
	};

	stack_put_frame(stack, &(struct stack_frame){.call = call});
	if (stack->replay->result == 0)
		announce_top(stack);
}

void stack_enter_callers(struct stack *stack, size_t innermost, unsigned flags)
{
	const struct lineage *lineage = &stack->replay->lineages[stack->lineage];

	stack->thread.callers_unknown = !lineage->rooted;
	for (size_t i = lineage->count; i-- > innermost;)
		enter_caller(stack, i, flags);
}

static ALWAYS_INLINE void leave(struct stack *stack, unsigned flags)
{
	struct replay *replay = stack->replay;
	struct stack_frame *frame = stack->top;
	struct call *call = &frame->call;

	if (unlikely(frame->saved) && replay->learning)
		save_end_of_top(stack, flags);
	if (!frame->hidden) {
		call->flags |= flags;
		call->end = stack->now;
		call->off_cpu = stack->off_cpu - call->off_cpu;
		call->interrupted = stack->interrupted - call->interrupted;
		call->idle = stack->idle - call->idle;
		if (call_kind_interrupts(call->kind))
			stack->interrupted += call_own_time(call);
		VISIT(replay, leave, &stack->thread, call);
		stack->thread.top = call->parent;
	}
	stack->top = frame->below;
	frame->below = replay->spare;
	replay->spare = frame;
}

void stack_leave_top(struct stack *stack, unsigned flags)
{
	leave(stack, flags);
}

/* `goes_on` says that its lineage may be taken up again. */
static void close_stack(struct stack *stack, bool goes_on)
{
	while (stack->top)
		stack_leave_top(stack, CALL_UNFINISHED);
	if (stack->floor && is_learning(stack)) {
		const struct lineage *lineage = &stack->replay->lineages[stack->lineage];

		/* Else it has no more callers, and nothing can add any. */
		if (goes_on || lineage->count > stack->revealed + 1 ||
		    (!lineage->rooted && (lineage->sample || lineage->crossing.top)))
			save_closing(stack);
	}
	stack->floor = NULL;
	stack->height = 0;
	stack->adrift = stack->leaving_handler = false;
}

void stack_close(struct stack *stack)
{
	close_stack(stack, false);
}

static void set_floor(struct stack *stack)
{
	stack->floor = stack->top;
	stack->height = 1;
}

/* In the first pass, the lineage ends with the floor. */
static void enter_lineage(struct stack *stack, size_t index, size_t revealed, unsigned flags)
{
	stack->lineage = index;
	stack->revealed = revealed;
	stack->opening = (struct stack_opening){stack->now, stack->position, stack->thread.cpu};
	stack->off_cpu = stack->interrupted = stack->idle = 0;
	stack->handlers = (struct handlers){0};
	stack->saved_floor = 0;
	stack_enter_callers(stack, revealed, flags);
	set_floor(stack);
}

bool lineage_add_caller(struct replay *replay, struct lineage *lineage, struct caller caller)
{
	if (ARRAY_RESERVE(lineage->callers, lineage->capacity, lineage->count + 1) < 0) {
		replay_note(replay, -ENOMEM);
		return false;
	}
	lineage->callers[lineage->count++] = caller;
	return true;
}

static bool add_caller(struct replay *replay, struct lineage *lineage, const struct function *function,
		       unsigned flags, uint64_t stands_at)
{
	lineage->rooted =
		function->role == ROLE_ROOT || !(flags & CALL_ENTERED_BEFORE) || (flags & CALL_SAMPLED);
	return lineage_add_caller(replay, lineage,
				  (struct caller){.function = function,
						  .stands_at = stands_at,
						  .flags = flags,
						  .kind = function_kind(function)});
}

/* Replays can differ only if the first was of an outline, or if the file changes under us. */
static bool was_learnt(struct replay *replay, size_t lineage, size_t place, const struct function *function,
		       unsigned flags)
{
	bool same = lineage < replay->lineage_count && place < replay->lineages[lineage].count;

	if (same && replay->outlined)
		same = replay->lineages[lineage].callers[place].function == function &&
		       (replay->lineages[lineage].callers[place].flags & ~CALL_RESUMED) == flags;
	replay->findings++;
	replay_note(replay, same ? 0 : replay->outlined ? -ESTALE : -EBADMSG);
	return same;
}

void stack_open(struct stack *stack, const struct function *function, bool entered)
{
	struct replay *replay = stack->replay;

	stack_close(stack);
	if (is_learning(stack)) {
		replay_note(replay, ARRAY_RESERVE(replay->lineages, replay->lineage_capacity,
						  replay->lineage_count + 1));
		if (replay->result < 0)
			return;
		replay->lineages[replay->lineage_count] = (struct lineage){0};
		if (!add_caller(replay, &replay->lineages[replay->lineage_count++], function,
				entered ? 0 : CALL_ENTERED_BEFORE, 0))
			return;
	}
	if (was_learnt(replay, replay->next_lineage, 0, function, entered ? 0 : CALL_ENTERED_BEFORE))
		enter_lineage(stack, replay->next_lineage++, 0, 0);
}

static bool is_marker(uint64_t entry)
{
	return entry >= (uint64_t)PERF_CONTEXT_MAX;
}

/* The next address in a lineage's sample, or 0. */
static uint64_t next_sampled_caller(struct lineage *lineage)
{
	while (lineage->sample && lineage->next_in_chain < lineage->sample->chain_count) {
		uint64_t entry = lineage->sample->chain[lineage->next_in_chain++];

		if (!is_marker(entry))
			return entry;
	}
	return 0;
}

uint64_t stack_mapped_at(const struct stack *stack, uint64_t address)
{
	const struct mapping *mapping = symbolizer_code(stack->replay->functions.symbolizer,
							stack->thread.name.task.pid, address, stack->now)
						->region.mapping;

	return mapping ? mapping->map->header.time : 0;
}

/* The new floor is made what it is in later replays, where it has been there all along. */
static void learn_caller(struct stack *stack, const struct function *function, uint64_t address)
{
	struct lineage *lineage = &stack->replay->lineages[stack->lineage];

	if (next_sampled_caller(lineage) != address)
		lineage->sample = NULL;
	if (!add_caller(stack->replay, lineage, function, CALL_ENTERED_BEFORE, address))
		return;
	lineage->callers[lineage->count - 1].address = address;
	lineage->callers[lineage->count - 1].mapped_at = stack_mapped_at(stack, address);
	enter_caller(stack, stack->revealed, 0);
	if (stack->top && stack->top->call.kind != CALL_FUNCTION) {
		call_name_entry(stack->thread.top, stack->handlers);
		stack->handlers = (struct handlers){0};
	}
	if (stack->top && stack->saved_floor)
		save_revealed_floor(stack);
}

void stack_reveal(struct stack *stack, const struct function *function, uint64_t address)
{
	stack_unwind_to(stack, stack->floor);
	stack_leave_top(stack, 0);
	if (stack->revealed + 1 == DEPTH_MAX) {
		stack_open(stack, function, false);
		return;
	}
	stack->revealed++;
	if (is_learning(stack))
		learn_caller(stack, function, address);
	if (was_learnt(stack->replay, stack->lineage, stack->revealed, function, CALL_ENTERED_BEFORE))
		set_floor(stack);
	else
		stack_close(stack);
}

void stack_push(struct stack *stack, const struct function *function, enum call_kind kind, unsigned flags,
		uint64_t return_address)
{
	if (unlikely(stack->height == DEPTH_MAX)) {
		stack_open(stack, function, false);
		return;
	}
	stack->height++;
	enter(stack, function, kind, flags, return_address,
	      kind == CALL_FUNCTION &&
		      (stack->top->hidden || function->role == ROLE_STUB || function->role == ROLE_PLT));
}

void stack_unwind_to(struct stack *stack, const struct stack_frame *frame)
{
	for (; stack->top != frame; stack->height--)
		leave(stack, 0);
}

void stack_finish(struct stack *stack)
{
	stack_unwind_to(stack, stack->floor);
	stack_leave_top(stack, 0);
	stack_close(stack);
}

void parked_release(struct parked *parked)
{
	if (--parked->references == 0)
		free(parked);
}

static void forget_parked(struct stack *stack, size_t index)
{
	parked_release(stack->parked[index]);
	memmove(&stack->parked[index], &stack->parked[index + 1],
		(--stack->parked_count - index) * sizeof(struct parked *));
}

void stack_forget_parked(struct stack *stack)
{
	while (stack->parked_count)
		forget_parked(stack, stack->parked_count - 1);
}

void stack_park(struct stack *stack)
{
	const struct parked head = {1, stack->top->return_address, stack->lineage, stack->revealed,
				    stack->height - 1};

	if (stack->top == stack->floor) {
		stack_close(stack);
		return;
	}
	stack_unwind_to(stack, stack->top->below);
	if (stack->parked_count == PARKED_MAX)
		forget_parked(stack, 0);

	struct parked *parked = malloc(sizeof(*parked) + head.count * sizeof(*parked->frames));
	const struct stack_frame *frame = stack->top;

	if (!parked || ARRAY_RESERVE(stack->parked, stack->parked_capacity, stack->parked_count + 1) < 0) {
		free(parked);
		replay_note(stack->replay, -ENOMEM);
		return;
	}
	*parked = head;
	for (size_t i = head.count; i-- > 0; frame = frame->below)
		parked->frames[i] = *frame;
	stack->parked[stack->parked_count++] = parked;
	close_stack(stack, true);
}

/* Whether it makes no difference which of the two is taken up. */
static bool look_alike(const struct replay *replay, const struct parked *a, const struct parked *b)
{
	if (a->count != b->count || a->revealed || b->revealed ||
	    (replay->lineages[a->lineage].callers[0].flags | replay->lineages[b->lineage].callers[0].flags))
		return false;
	for (size_t i = 0; i < a->count; i++)
		if (a->frames[i].call.function != b->frames[i].call.function ||
		    a->frames[i].return_address != b->frames[i].return_address)
			return false;
	return true;
}

bool stack_resume(struct stack *stack, uint64_t address, size_t count)
{
	size_t chosen = SIZE_MAX;
	bool clear = true;

	for (size_t i = 0; i < count; i++) {
		if (stack->parked[i]->resume_at != address)
			continue;
		if (chosen == SIZE_MAX)
			chosen = i;
		else
			clear = clear && look_alike(stack->replay, stack->parked[chosen], stack->parked[i]);
	}
	/* One of them runs from now on, so none can be trusted later. */
	for (size_t i = count; !clear && i-- > 0;)
		if (stack->parked[i]->resume_at == address)
			forget_parked(stack, i);
	if (chosen == SIZE_MAX || !clear)
		return false;

	const struct parked *parked = stack->parked[chosen];

	enter_lineage(stack, parked->lineage, parked->revealed, CALL_ENTERED_BEFORE);
	for (size_t i = 0; i < parked->count && stack->replay->result == 0; i++) {
		const struct stack_frame *frame = &parked->frames[i];

		stack->site = frame->call.site;
		if (i > 0)
			stack_push(stack, frame->call.function, frame->call.kind,
				   frame->call.flags | CALL_ENTERED_BEFORE, frame->return_address);
		stack->top->landing = frame->landing;
	}
	stack->site = 0;
	forget_parked(stack, chosen);
	return true;
}

void stack_take_sample(struct stack *stack, const struct perf_sample *sample)
{
	struct lineage *lineage = &stack->replay->lineages[stack->lineage];
	uint64_t anchor = 0;
	size_t repeats = 0;

	if (lineage->sample)
		return;
	/* The outermost return address leads into the floor, so what follows it in the chain called that. */
	for (const struct stack_frame *frame = stack->top; frame != stack->floor; frame = frame->below)
		anchor = frame->return_address ? frame->return_address : anchor;
	for (const struct stack_frame *frame = stack->top; frame != stack->floor; frame = frame->below)
		repeats += anchor && frame->return_address == anchor;
	for (size_t i = 0; repeats && i < sample->chain_count; i++) {
		if (sample->chain[i] == anchor && --repeats == 0) {
			lineage->sample = sample;
			lineage->next_in_chain = i + 1;
		}
	}
}

void lineages_complete(struct replay *replay)
{
	for (struct lineage *lineage = replay->lineages; lineage < replay->lineages + replay->lineage_count;
	     lineage++) {
		bool complete = lineage->rooted;

		for (uint64_t address; !complete && (address = next_sampled_caller(lineage));) {
			const struct perf_origin *origin = &lineage->sample->origin;
			const struct function *function =
				spot_at(&replay->functions, origin->pid, address - 1, origin->time).function;
			bool skips = lineage->sample->chain[lineage->next_in_chain - 2] == CHAIN_SKIPPED;

			/* A chain of frame pointers that leaves the code has gone astray. */
			complete = !function->mapping ||
				   (skips && !add_caller(replay, lineage, replay->functions.skipped,
							 CALL_SAMPLED | CALL_CUT, 0)) ||
				   !add_caller(replay, lineage, function, CALL_SAMPLED | CALL_CUT, address);
		}
	}
}

int lineage_add_callers(const struct replay *replay, struct call_copies *copies)
{
	const struct lineage *lineage = &replay->lineages[copies->lineage];
	size_t count = lineage->count - copies->revealed - 1;

	if (ARRAY_RESERVE(copies->calls, copies->capacity, copies->depth + count) < 0)
		return -ENOMEM;
	memmove(copies->calls + count, copies->calls, copies->depth * sizeof(*copies->calls));
	copies->depth += count;
	copies->callers_unknown = !lineage->rooted;
	for (size_t i = 0; i < copies->depth; i++) {
		struct call *call = &copies->calls[i];

		if (i < count) {
			const struct caller *caller = &lineage->callers[lineage->count - 1 - i];

			*call = (struct call){
				.function = caller->function, .kind = caller->kind, .flags = caller->flags};
			call->event = event_of(i ? call - 1 : NULL, caller->function, call->kind);
		}
		if (i <= count)
			call->site = lineage_site(lineage, lineage->count - 1 - i);
		call->parent = i ? call - 1 : NULL;
		call->depth = (unsigned)i;
		if (is_handler(call->function))
			name_entry(entry_of(call->parent), call->function);
	}
	return 0;
}

void stack_reset(struct stack *stack)
{
	stack_close(stack);
	stack_forget_parked(stack);
	free(stack->parked);
	*stack =
		(struct stack){.thread = {.index = stack->thread.index, .name.task = stack->thread.name.task},
			       .replay = stack->replay};
}

void replay_done(struct replay *replay)
{
	for (size_t i = 0; i < replay->lineage_count; i++)
		free(replay->lineages[i].callers);
	free(replay->lineages);
	free(replay->gaps);
	survivors_done(&replay->survivors);
	saved_stacks_done(&replay->saved);
	continuity_done(&replay->continuity);
	while (replay->spare) {
		struct stack_frame *frame = replay->spare;

		replay->spare = frame->below;
		free(frame);
	}
	functions_done(&replay->functions);
}
