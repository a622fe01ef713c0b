#include "lib/calls/scope.h"

static struct stack_frame *frame_of(struct call *call)
{
	return (struct stack_frame *)call;
}

static bool has_thread(struct scope *scope, const struct thread *thread)
{
	const struct task_name *name = &thread->name;

	if (name->task.tid != scope->task.tid || name->task.pid != scope->task.pid ||
	    name->span.from != scope->named.from || name->span.until != scope->named.until) {
		scope->task = name->task;
		scope->named = name->span;
		scope->has_task = query_has_task(scope->query, name);
	}
	return scope->has_task && query_has_cpu(scope->query, thread->cpu);
}

static bool covers(struct scope *scope, const struct thread *thread, struct time_span span)
{
	return span.until >= scope->query->from && span.from <= scope->query->until &&
	       has_thread(scope, thread);
}

/* Cuts the query's call off its callers, if the thread is in it. */
static bool find_root(struct scope *scope, struct thread *thread)
{
	const struct call_id *id = scope->query->call;
	struct call *call = thread->top;

	if (thread->index != id->thread || scope->root_left)
		return false;
	/* An inlined call is for the inliner to find. */
	if (scope->root || id->function->is_inlined)
		return true;
	while (call && call->level > id->level)
		call = call->parent;
	if (!call || !call_has_id(call, id))
		return false;
	scope->root = call;
	scope->root_parent = TAKE_PTR(call->parent);
	scope->root_thread = thread;
	scope->root_is_cut = call->flags & CALL_ENTERED_BEFORE;
	thread->callers_unknown = false;
	return true;
}

/* Enters the calls on the stack that the visitor has not seen, from the outermost. */
static int show_stack(struct scope *scope, struct thread *thread)
{
	struct call *top = thread->top;
	size_t count = 0;
	int r = 0;

	for (struct call *call = top; call && !frame_of(call)->shown; call = call->parent) {
		if (ARRAY_RESERVE(scope->unshown, scope->unshown_capacity, count + 1) < 0)
			return -ENOMEM;
		scope->unshown[count++] = call;
	}
	while (count-- && r >= 0) {
		struct call *call = thread->top = scope->unshown[count];

		call->depth = call->parent ? call->parent->depth + 1 : 0;
		frame_of(call)->shown = true;
		if (scope->visitor->enter)
			r = scope->visitor->enter(scope->visitor->context, thread, call);
	}
	thread->top = top;
	return r;
}

/* Returns 1 if the query covers the thread in some of this time, 0 if not, or a negative errno. */
static int show_if_covered(struct scope *scope, struct thread *thread, struct time_span span)
{
	if (!covers(scope, thread, span) || (scope->query->call && !find_root(scope, thread)))
		return 0;

	int r = show_stack(scope, thread);

	return r < 0 ? r : 1;
}

static int enter(void *context, struct thread *thread, struct call *call)
{
	int r = show_if_covered(context, thread, (struct time_span){call->start, call->start});

	return MIN(r, 0);
}

static int leave(void *context, struct thread *thread, struct call *call)
{
	struct scope *scope = context;
	int r = frame_of(call)->shown
			? 0
			: show_if_covered(scope, thread, (struct time_span){call->end, call->end});

	if (r < 0 || !frame_of(call)->shown)
		return r;
	r = scope->visitor->leave ? scope->visitor->leave(scope->visitor->context, thread, call) : 0;
	if (call == scope->root) {
		call->parent = scope->root_parent;
		scope->root = NULL;
		scope->root_left = true;
		scope->root_left_at = ((const struct stack *)thread)->position;
	}
	return r;
}

static int spend(void *context, struct thread *thread, struct time_span span, bool halted)
{
	const struct scope *scope = context;
	int r = show_if_covered(context, thread, span);

	span = (struct time_span){MAX(span.from, scope->query->from), MIN(span.until, scope->query->until)};
	if (r > 0 && scope->visitor->spend && span.from < span.until)
		return scope->visitor->spend(scope->visitor->context, thread, span, halted);
	return MIN(r, 0);
}

static int wait(void *context, struct thread *thread, struct time_span span, int next_cpu)
{
	const struct scope *scope = context;
	int r = show_if_covered(context, thread, span);

	if (r > 0 && scope->visitor->wait)
		return scope->visitor->wait(scope->visitor->context, thread, span, next_cpu);
	return MIN(r, 0);
}

static int execute(void *context, struct thread *thread, const struct executed_range *executed)
{
	const struct scope *scope = context;
	int r = show_if_covered(
		context, thread,
		(struct time_span){executed->since, MAX(executed->since, executed->range->time)});

	return r > 0 ? scope->visitor->execute(scope->visitor->context, thread, executed) : r;
}

/* One in the call is a guest, and any other has just ended it. */
static bool is_in_root(const struct scope *scope, const struct stack *stack)
{
	if (scope->query->call->function->is_inlined)
		return stack && stack->thread.index == scope->query->call->thread;
	return stack && &stack->thread == scope->root_thread &&
	       (scope->root || (stack->position == scope->root_left_at && !stack->top));
}

static int gap(void *context, struct thread *thread, int cpu, uint64_t time, const struct gap *gap)
{
	struct scope *scope = context;
	const struct stack *stack = (const struct stack *)thread;

	scope->gaps++;
	if (!scope->visitor->gap || !query_has_time(scope->query, time) ||
	    !query_has_cpu(scope->query, cpu) || (scope->query->call && !is_in_root(scope, stack)))
		return 0;
	if (thread && !covers(scope, thread, (struct time_span){stack->now, stack->now}))
		thread = NULL;
	return scope->visitor->gap(scope->visitor->context, thread, cpu, time, gap);
}

void scope_init(struct scope *scope, const struct query *query, const struct call_visitor *visitor)
{
	*scope = (struct scope){
		.filter = {.context = scope,
			   .enter = enter,
			   .leave = leave,
			   .spend = spend,
			   .wait = wait,
			   .gap = gap,
			   .execute = visitor->execute ? execute : NULL},
		.visitor = visitor,
		.query = query,
	};
}

bool scope_is_past(const struct scope *scope, const struct stack *stack)
{
	return scope->root_left || stack->now > scope->query->until;
}

void scope_done(struct scope *scope)
{
	free(scope->unshown);
}
