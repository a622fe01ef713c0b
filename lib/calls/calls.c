/* Feeds the CPUs' flow events to the stacks of their threads. */
#include "lib/calls/calls.h"

#include "lib/calls/continuity.h"
#include "lib/calls/rules.h"

/* One CPU's place in its events. */
struct lane {
	size_t index;
	const struct recording_cpu *cpu;
	const struct flow_event *next, *end; /* next is NULL after the last */
	struct stack *stack;                 /* of the thread that runs; NULL between two */
	struct flow_event last_range;
	uint64_t time, address;
	struct task_id task; /* the last that the trace named */
	size_t turn;         /* the switch with which that began to run */
	size_t next_sample;
	bool flowing, in_gap, before_trigger;
	bool in_doubt; /* a gap ended during a task switch, so the stack may be that of the next task */
	bool in_guest; /* a gap in which the stack stands still, with "[guest]" on top */
};

struct calls {
	struct replay replay;
	struct call_options options;
	struct continuity continuity;
	struct flow *flow;
	struct lane *lanes;
	struct flow_totals *totals;
	struct stack **stacks;
	size_t stack_count, stack_capacity;
	size_t thread_count; /* of a whole replay */
	struct hashmap by_task;
};

const char *call_kind_name(enum call_kind kind)
{
	static const char *const names[] = {[CALL_FUNCTION] = "function",
					    [CALL_SYSCALL] = "syscall",
					    [CALL_INTERRUPT] = "interrupt",
					    [CALL_FAULT] = "fault",
					    [CALL_SIGNAL] = "signal"};

	return names[kind];
}

#define VISIT(calls, callback, ...)                                                                          \
	do {                                                                                                 \
		const struct call_visitor *visitor_ = (calls)->replay.visitor;                               \
		if (visitor_ && visitor_->callback && (calls)->replay.result == 0)                           \
			replay_note(&(calls)->replay, visitor_->callback(visitor_->context, __VA_ARGS__));   \
	} while (0)

static uint64_t trigger_time(const struct calls *calls)
{
	return calls->replay.recording->manifest.trigger.time;
}

static void refill(struct calls *calls, struct lane *lane)
{
	const struct flow_visitor *watcher = calls->options.first_flow;
	struct flow_batch batch;
	int r = flow_next(calls->flow, lane->index, &batch);

	replay_note(&calls->replay, r);
	if (r > 0 && watcher && calls->replay.learning)
		replay_note(&calls->replay, watcher->visit(watcher->context, lane->index, &batch));
	lane->next = r > 0 ? batch.events : NULL;
	lane->end = r > 0 ? batch.events + batch.count : NULL;
}

static void advance(struct calls *calls, struct lane *lane)
{
	if (++lane->next == lane->end)
		refill(calls, lane);
}

/* The idle task, and whatever is not known, are each CPU's own. */
static struct stack *stack_of(struct calls *calls, const struct lane *lane, struct task_id task)
{
	uint64_t key = (uint32_t)task.tid | (task.tid > 0 ? 0 : (uint64_t)(lane->index + 1) << 32);
	struct stack *stack = hashmap_get(&calls->by_task, key);

	if (stack)
		return stack;
	stack = calloc(1, sizeof(*stack));
	if (!stack || ARRAY_RESERVE(calls->stacks, calls->stack_capacity, calls->stack_count + 1) < 0 ||
	    hashmap_put(&calls->by_task, key, stack) < 0) {
		free(stack);
		replay_note(&calls->replay, -ENOMEM);
		return NULL;
	}
	*stack = (struct stack){.thread.index = calls->stack_count, .replay = &calls->replay};
	calls->stacks[calls->stack_count++] = stack;
	return stack;
}

static bool is_hidden(const struct calls *calls, const struct stack *stack, uint64_t time)
{
	int32_t recorder = calls->replay.recording->manifest.recorder.pid;

	return time > trigger_time(calls) && !calls->options.recorder && recorder > 0 &&
	       stack->thread.name.task.pid == recorder;
}

static void set_time(struct stack *stack, uint64_t time)
{
	struct task_name *name = &stack->thread.name;

	stack->now = MAX(stack->now, time);
	if (unlikely(stack->now >= name->span.until))
		task_name_at(stack->replay->recording, name->task, stack->now, name);
}

static uint64_t end_of_turn(const struct lane *lane)
{
	return lane->turn + 1 < lane->cpu->switch_count ? lane->cpu->switches[lane->turn + 1].out_time
							: TIME_NEVER;
}

static void leave_guest(struct stack *stack)
{
	if (stack->top != stack->floor && stack->top->call.function == stack->replay->functions.guest)
		stack_unwind_to(stack, stack->top->below);
}

static void switch_out(struct calls *calls, struct lane *lane, uint64_t time)
{
	struct stack *stack = TAKE_PTR(lane->stack);

	/* Its guest's exit was not seen, and need not be where the kernel is not traced. */
	if (lane->in_guest && calls->replay.recording->manifest.recorder.kernel) {
		stack_close(stack);
	} else if (lane->in_guest) {
		set_time(stack, MIN(time, end_of_turn(lane)));
		leave_guest(stack);
		lane->in_gap = false;
	}
	if (lane->in_doubt)
		stack_close(stack);
	lane->in_guest = lane->in_doubt = false;
	survivors_forget(&calls->replay);
	/* Outside the traced code, only the switch records say when it happened. */
	if (!lane->flowing)
		time = MIN(time, end_of_turn(lane));
	if (is_hidden(calls, stack, time))
		time = trigger_time(calls);
	set_time(stack, time);
	stack->stopped_at = stack->now;
	if (!is_hidden(calls, stack, stack->running_since))
		VISIT(calls, run, &stack->thread, (struct time_span){stack->running_since, stack->now});
}

/* Time passes for a thread that is away, unless it may have run unseen. */
static void wait_until(struct calls *calls, struct stack *stack, uint64_t time)
{
	int32_t tid = stack->thread.name.task.tid;

	if (tid < 0 || (tid > 0 && !continuity_holds(&calls->continuity, tid,
						     (struct time_span){stack->stopped_at, time})))
		stack_close(stack);
	if (time <= stack->now)
		return;
	VISIT(calls, wait, &stack->thread, (struct time_span){stack->now, time});
	stack->off_cpu += time - stack->now;
	stack->now = time;
}

static void switch_in(struct calls *calls, struct lane *lane, struct task_id task, uint64_t time)
{
	const struct task_switch *switches = lane->cpu->switches;
	struct stack *stack = stack_of(calls, lane, task);

	if (!stack)
		return;
	lane->task = task;
	lane->turn = recording_switch_at(lane->cpu, time);
	/* The trace may show it before the switch is complete. */
	if (switches[lane->turn].task.tid != task.tid && end_of_turn(lane) != TIME_NEVER &&
	    switches[lane->turn + 1].task.tid == task.tid)
		lane->turn++;
	if (!lane->flowing && lane->time)
		time = MAX(lane->time, MIN(time, switches[lane->turn].in_time));
	/* An idle task may have run in any gap of its CPU. */
	if (lane->in_gap || is_hidden(calls, stack, time) ||
	    (task.tid == 0 && stack->stopped_at < calls->continuity.seen_since[lane->index]))
		stack_close(stack);
	wait_until(calls, stack, time);
	stack->running_since = stack->now;
	stack->thread.cpu = lane->cpu->info->cpu;
	task_name_at(calls->replay.recording, task, stack->now, &stack->thread.name);
	lane->stack = stack;
}

static void pass_trigger(struct calls *calls, struct lane *lane)
{
	lane->before_trigger = false;
	if (lane->flowing)
		follow_presence(lane->stack, lane->address);
	if (lane->flowing || end_of_turn(lane) > trigger_time(calls))
		VISIT(calls, moment, &lane->stack->thread, lane->flowing ? lane->address : 0);
}

static void take_samples(struct lane *lane, uint64_t time)
{
	const struct recording_cpu *cpu = lane->cpu;

	for (; lane->next_sample < cpu->sample_count && cpu->samples[lane->next_sample].origin.time <= time;
	     lane->next_sample++) {
		const struct perf_sample *sample = &cpu->samples[lane->next_sample];

		/* One from before the trace says nothing of the stack that the thread has now. */
		if (lane->stack->top && lane->time && sample->origin.time >= lane->time &&
		    sample->origin.tid == lane->stack->thread.name.task.tid)
			stack_take_sample(lane->stack, sample);
	}
}

/* A guest also costs the host's returns to calls that it made before, and those gaps do not start at an
 * entry. */
static bool enters_guest(const struct lane *lane, const struct flow_event *event)
{
	if (event->kind != FLOW_GAP || event->gap.cause != GAP_GUEST)
		return false;
	if (!lane->stack->replay->recording->manifest.recorder.kernel)
		return !lane->flowing && !lane->in_gap;
	return lane->last_range.branch == BRANCH_FAR && lane->stack->top;
}

/* Where only user code is traced, the host's goes on behind the system call that ran the guest. */
static void return_from_guest(struct stack *stack, uint64_t address)
{
	leave_guest(stack);
	if (!stack->replay->recording->manifest.recorder.kernel) {
		if (stack->top && stack->top->return_address != address)
			stack_close(stack);
		follow_arrival(stack, address);
	}
	follow_presence(stack, address);
}

/* A gap is dated when it is noticed, which may be long after the last that is known. */
static void enter_gap(const struct lane *lane, const struct gap *gap)
{
	if (gap->packets_go_on && !lane->in_guest)
		survivors_enter_gap(lane->stack);
	else
		survivors_forget(lane->stack->replay);
	stack_close(lane->stack);
}

static void leave_gap(struct lane *lane, const struct flow_event *event)
{
	lane->in_doubt = event->time >= end_of_turn(lane);
	if (lane->in_doubt)
		survivors_forget(lane->stack->replay);
	follow_presence(lane->stack, event->to);
	survivors_leave_gap(lane->stack);
}

static void follow_event(struct lane *lane, const struct flow_event *event)
{
	struct stack *stack = lane->stack;
	uint64_t before = stack->now;

	if (event->kind == FLOW_RANGE)
		follow_presence(stack, event->start);
	if (event->kind == FLOW_GAP && !enters_guest(lane, event))
		enter_gap(lane, &event->gap);
	set_time(stack, event->time);

	if (enters_guest(lane, event) && stack->top)
		stack_push(stack, stack->replay->functions.guest, CALL_FUNCTION, 0, 0);
	else if (event->kind == FLOW_BEGIN && lane->in_guest)
		return_from_guest(stack, event->to);
	else if (event->kind == FLOW_BEGIN && (lane->in_gap || (!lane->time && !stack->top)))
		leave_gap(lane, event);
	else if (event->kind == FLOW_BEGIN)
		follow_arrival(stack, event->to);
	else if (!stack->top)
		return;
	else if (event->kind == FLOW_END)
		follow_departure(stack, &lane->last_range, event->to);
	else if (event->flags & FLOW_HALTED)
		stack->idle += stack->now - before;
	else if (event->to)
		follow_branch(stack, event);
}

static void note_event(struct calls *calls, struct lane *lane, const struct flow_event *event)
{
	if (likely(event->kind == FLOW_RANGE)) {
		lane->address = event->to ? event->to : event->from;
		if (!event->to)
			lane->last_range = *event;
	} else {
		if (event->kind == FLOW_GAP)
			VISIT(calls, gap, lane->cpu->info->cpu, event->time, &event->gap);
		if (event->kind == FLOW_GAP ? !enters_guest(lane, event) : lane->in_gap && !lane->in_guest)
			calls->continuity.seen_since[lane->index] =
				event->kind == FLOW_GAP ? TIME_NEVER : event->time;
		lane->in_guest = enters_guest(lane, event);
		lane->in_gap = event->kind == FLOW_GAP;
		lane->flowing = event->kind == FLOW_BEGIN;
		lane->address = lane->flowing ? event->to : 0;
		lane->last_range.branch = BRANCH_NONE;
	}
	lane->time = event->time;
}

static bool ends_turn(const struct calls *calls, const struct lane *lane, const struct flow_event *event)
{
	/* Outside the traced code, the thread may have been away and come back. */
	if (event->kind == FLOW_BEGIN)
		return !lane->in_gap && event->time >= end_of_turn(lane);
	if (event->kind != FLOW_TASK ||
	    (event->task.tid == lane->task.tid && event->task.pid == lane->task.pid))
		return false;
	/* A trace of chosen tasks stops a little after the switch away from one is recorded. */
	return event->task.tid != TASK_UNKNOWN || !lane->flowing ||
	       !calls->replay.recording->manifest.recorder.scope;
}

/* Before this time, a range needs none of the checks in run_lane(). */
static uint64_t plain_until(const struct calls *calls, const struct lane *lane)
{
	const struct recording_cpu *cpu = lane->cpu;
	uint64_t until = MIN(trigger_time(calls), lane->stack->thread.name.span.until);

	if (calls->replay.learning && lane->next_sample < cpu->sample_count)
		return MIN(until, cpu->samples[lane->next_sample].origin.time);
	return until;
}

/* Nearly all events are such. Stops at the last of a batch, or before. */
static void follow_plain_ranges(const struct calls *calls, struct lane *lane)
{
	const struct flow_event *event = lane->next, *last = lane->end - 1;
	uint64_t until = plain_until(calls, lane);
	struct stack *stack = lane->stack;

	for (;
	     event < last && event->kind == FLOW_RANGE && event->time < until && event->time >= stack->now &&
	     event->to && !(event->flags & FLOW_HALTED) && stack->top && calls->replay.result == 0;
	     event++) {
		stack->now = event->time;
		follow_branch(stack, event);
	}
	if (event > lane->next) {
		lane->address = event[-1].to;
		lane->time = event[-1].time;
		lane->next = event;
	}
}

/* Runs a CPU from a switch to the next, which is left for its turn. */
static void run_lane(struct calls *calls, struct lane *lane)
{
	struct replay *replay = &calls->replay;

	switch_in(calls, lane, lane->next->kind == FLOW_TASK ? lane->next->task : lane->task,
		  lane->next->time);
	for (bool first = true; lane->next && replay->result == 0; advance(calls, lane), first = false) {
		if (!first)
			follow_plain_ranges(calls, lane);
		if (replay->result != 0)
			break;

		const struct flow_event *event = lane->next;

		if (unlikely(lane->before_trigger && event->time > trigger_time(calls)))
			pass_trigger(calls, lane);
		if (unlikely(event->kind != FLOW_RANGE) && !first && ends_turn(calls, lane, event)) {
			switch_out(calls, lane, event->time);
			return;
		}
		if (event->kind == FLOW_UNFOLLOWED)
			survivors_note(lane->stack, &event->unfollowed);
		if (event->kind == FLOW_TASK || event->kind == FLOW_UNFOLLOWED)
			continue;
		if (replay->learning)
			take_samples(lane, event->time);
		if (unlikely(is_hidden(calls, lane->stack, event->time)))
			stack_close(lane->stack);
		else
			follow_event(lane, event);
		note_event(calls, lane, event);
	}
	if (replay->result < 0)
		return;
	if (lane->before_trigger && !lane->in_gap)
		pass_trigger(calls, lane);

	struct stack *last = lane->stack;
	bool left = !lane->flowing && end_of_turn(lane) < trigger_time(calls);

	/* One that ran on after the trace's end has done things unseen. */
	switch_out(calls, lane, left ? end_of_turn(lane) : lane->time);
	if (!left)
		stack_close(last);
}

static struct lane *earliest_lane(const struct calls *calls)
{
	struct lane *earliest = NULL;

	for (struct lane *lane = calls->lanes;
	     lane < calls->lanes + calls->replay.recording->manifest.cpu_count; lane++)
		if (lane->next && (!earliest || lane->next->time < earliest->next->time))
			earliest = lane;
	return earliest;
}

static void forget_threads(struct calls *calls)
{
	calls->replay.visitor = NULL;
	for (size_t i = 0; i < calls->stack_count; i++) {
		stack_done(calls->stacks[i]);
		free(calls->stacks[i]);
	}
	calls->stack_count = 0;
	hashmap_done(&calls->by_task);
}

static void start_lanes(struct calls *calls)
{
	struct recording *recording = calls->replay.recording;
	uint64_t start = TIME_NEVER;

	for (size_t i = 0; i < recording->manifest.cpu_count; i++) {
		struct lane *lane = &calls->lanes[i];

		*lane = (struct lane){
			.index = i, .cpu = &recording->cpus[i], .task = {TASK_UNKNOWN, TASK_UNKNOWN}};
		refill(calls, lane);
		lane->before_trigger = lane->next && lane->next->time <= trigger_time(calls);
		continuity_start(&calls->continuity, recording, i,
				 lane->next ? lane->next->time : TIME_NEVER);
		start = MIN(start, lane->next ? lane->next->time : TIME_NEVER);
	}
	if (calls->replay.learning)
		replay_note(&calls->replay, continuity_gather(&calls->continuity, recording, start));
}

/* A task's last switch is one from which it never returns. */
static bool has_exited(const struct stack *stack)
{
	for (const struct call *call = stack->thread.top; call; call = call->parent)
		if (call->function->role == ROLE_EXIT)
			return true;
	return false;
}

/* Those that were asleep at the trigger were so in their last call. */
static void end_threads(struct calls *calls)
{
	for (size_t i = 0; i < calls->stack_count; i++) {
		struct stack *stack = calls->stacks[i];

		if (stack->top && stack->now && stack->thread.name.task.tid > 0 && !has_exited(stack))
			wait_until(calls, stack, trigger_time(calls));
		stack_close(stack);
	}
}

static int replay_all(struct calls *calls, const struct call_visitor *visitor, struct error *error)
{
	struct replay *replay = &calls->replay;
	int r = 0;

	if (calls->flow)
		flow_rewind(calls->flow);
	else
		r = flow_open(replay->recording, &calls->options.flow, &calls->flow, error);
	if (r < 0)
		return r;
	forget_threads(calls);
	replay->visitor = visitor;
	replay->next_lineage = replay->serial = replay->findings = 0;
	replay->result = 0;
	start_lanes(calls);
	for (struct lane *lane; replay->result == 0 && (lane = earliest_lane(calls));)
		run_lane(calls, lane);
	end_threads(calls);
	if (replay->learning) {
		lineages_complete(replay);
		survivors_inherit(replay);
		calls->thread_count = calls->stack_count;
		replay->first_findings = replay->findings;
	}
	if (replay->outlined && replay->findings != replay->first_findings)
		replay_note(replay, -ESTALE);
	for (size_t i = 0; i < replay->recording->manifest.cpu_count; i++)
		calls->totals[i] = *flow_totals(calls->flow, i);
	if (replay->result < 0)
		flow_free(TAKE_PTR(calls->flow));
	replay->learning = false;

	r = replay->functions.out_of_memory ? -ENOMEM : replay->result;
	return r < 0 ? error_set(error, r, "cannot follow the calls: %m") : 0;
}

int calls_replay(struct calls *calls, const struct call_visitor *visitor, struct error *error)
{
	return replay_all(calls, visitor, error);
}

int calls_open(struct recording *recording, struct symbolizer *symbolizer, const struct call_options *options,
	       struct calls **result, struct error *error)
{
	CLEANUP(calls_freep) struct calls *calls = calloc(1, sizeof(*calls));

	if (calls) {
		calls->replay.recording = recording;
		calls->options = *options;
		calls->options.flow.cpus = NULL;
		calls->options.flow.skip_ranges = false;
		calls->options.flow.detail = MAX(options->flow.detail, DETAIL_CALLS);
		calls->replay.learning = true;
		calls->replay.outlined = options->flow.detail == DETAIL_OUTLINE;
		calls->lanes = calloc(recording->manifest.cpu_count + 1, sizeof(*calls->lanes));
		calls->totals = calloc(recording->manifest.cpu_count + 1, sizeof(*calls->totals));
	}
	if (!calls || !calls->lanes || !calls->totals || continuity_init(&calls->continuity, recording) < 0 ||
	    functions_init(&calls->replay.functions, recording, symbolizer) < 0)
		return error_set(error, -ENOMEM, "cannot follow the calls: %m");

	int r = replay_all(calls, options->first_visitor, error);

	if (r < 0)
		return r;
	*result = TAKE_PTR(calls);
	return 0;
}

int calls_copy_stack(const struct thread *thread, struct call_copies *copies)
{
	const struct stack *stack = (const struct stack *)thread;
	size_t depth = thread->top ? thread->top->depth + 1 : 0;

	if (ARRAY_RESERVE(copies->calls, copies->capacity, depth + 1) < 0)
		return -ENOMEM;
	copies->depth = depth;
	copies->lineage = stack->lineage;
	copies->revealed = stack->revealed;
	for (const struct call *call = thread->top; call; call = call->parent)
		copies->calls[--depth] = *call;
	return 0;
}

int calls_add_callers(const struct calls *calls, struct call_copies *copies)
{
	return copies->depth ? lineage_add_callers(&calls->replay, copies) : 0;
}

size_t calls_function_count(const struct calls *calls)
{
	return calls->replay.functions.count;
}

size_t calls_thread_count(const struct calls *calls)
{
	return calls->thread_count;
}

const struct function *calls_function(const struct calls *calls, size_t index)
{
	return function_by_index(&calls->replay.functions, index);
}

const struct flow_totals *calls_totals(const struct calls *calls, size_t cpu_index)
{
	return &calls->totals[cpu_index];
}

void calls_free(struct calls *calls)
{
	if (!calls)
		return;
	flow_free(calls->flow);
	forget_threads(calls);
	replay_done(&calls->replay);
	continuity_done(&calls->continuity);
	free(calls->stacks);
	free(calls->lanes);
	free(calls->totals);
	free(calls);
}
