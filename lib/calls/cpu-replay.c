#include "lib/calls/cpu-replay.h"

#include "lib/calls/rules.h"

enum { LOOKAHEAD = 12 };

static uint64_t trigger_time(const struct replay *replay)
{
	return replay->recording->manifest.trigger.time;
}

void cpu_start(struct cpu_replay *cpu)
{
	cpu->state = (struct cpu_state){.task = {TASK_UNKNOWN, TASK_UNKNOWN}};
	cpu->stack = NULL;
	cpu->next = cpu->end = NULL;
	cpu->chunks = cpu->next_sample = 0;
}

bool cpu_is_between_chunks(const struct cpu_replay *cpu)
{
	return flow_tell(cpu->flow, cpu->index).batches == 0;
}

bool cpu_refill(struct cpu_replay *cpu)
{
	struct flow_batch batch;

	cpu->chunks += cpu_is_between_chunks(cpu);

	int r = flow_next(cpu->flow, cpu->index, &batch);

	replay_note(cpu->replay, r);
	cpu->next = r > 0 ? batch.events : NULL;
	cpu->end = r > 0 ? batch.events + batch.count : NULL;
	return r > 0;
}

static bool is_hidden(const struct stack *stack, uint64_t time)
{
	const struct replay *replay = stack->replay;
	int32_t recorder = replay->recording->manifest.recorder.pid;

	return time > trigger_time(replay) && !replay->keeps_recorder && recorder > 0 &&
	       stack->thread.name.task.pid == recorder;
}

static void set_time(struct stack *stack, uint64_t time, bool halted)
{
	struct task_name *name = &stack->thread.name;
	const struct time_span span = {stack->now, MAX(stack->now, time)};

	stack->now = span.until;
	if (unlikely(stack->now >= name->span.until))
		task_name_at(stack->replay->recording, name->task, stack->now, name);
	if (!stack->top || span.from == span.until)
		return;
	stack->idle += halted ? span.until - span.from : 0;
	VISIT(stack->replay, spend, &stack->thread, span, halted);
}

static uint64_t end_of_switch(const struct recording_cpu *recorded, size_t index)
{
	return index + 1 < recorded->switch_count ? recorded->switches[index + 1].out_time : TIME_NEVER;
}

static uint64_t end_of_turn(const struct cpu_replay *cpu)
{
	return end_of_switch(cpu->recorded, cpu->state.switch_index);
}

static void leave_guest(struct stack *stack)
{
	if (stack->top != stack->floor && stack->top->call.function == stack->replay->functions.guest)
		stack_unwind_to(stack, stack->top->below);
}

static void switch_out(struct cpu_replay *cpu, uint64_t time)
{
	struct stack *stack = TAKE_PTR(cpu->stack);

	/* Its guest's exit was not seen, and need not be where the kernel is not traced. */
	if (cpu->state.in_guest && cpu->replay->recording->manifest.recorder.kernel) {
		stack_close(stack);
	} else if (cpu->state.in_guest) {
		set_time(stack, MIN(time, end_of_turn(cpu)), false);
		leave_guest(stack);
		cpu->state.in_gap = false;
	}
	if (cpu->state.in_doubt)
		stack_close(stack);
	cpu->state.in_guest = cpu->state.in_doubt = false;
	survivors_forget(cpu->replay);
	/* Outside the traced code, only the switch records say when it happened. */
	if (!cpu->state.flowing)
		time = MIN(time, end_of_turn(cpu));
	if (is_hidden(stack, time))
		time = trigger_time(cpu->replay);
	set_time(stack, time, false);
	stack->stopped_at = stack->now;
	if (!is_hidden(stack, stack->running_since))
		VISIT(cpu->replay, run, &stack->thread, (struct time_span){stack->running_since, stack->now});
}

static bool is_setting_affinity(const struct stack *stack)
{
	const struct stack_frame *frame = stack->top;

	while (frame && !strstr(frame->call.function->label, "setaffinity"))
		frame = frame->below;
	return frame;
}

static bool may_have_run_unseen(const struct stack *stack, uint64_t time)
{
	int32_t tid = stack->thread.name.task.tid;

	if (stack->replay->recording->manifest.recorder.isolated_left_out && is_setting_affinity(stack))
		return true;
	return tid < 0 || (tid > 0 && !continuity_holds(&stack->replay->continuity, tid,
							(struct time_span){stack->stopped_at, time}));
}

static void wait_until(struct stack *stack, const struct turn *turn, int next_cpu)
{
	const struct time_span span = {stack->now, turn->time};

	if (turn->stale)
		stack_close(stack);
	if (span.until <= span.from)
		return;
	if (stack->top)
		VISIT(stack->replay, wait, &stack->thread, span, next_cpu);
	stack->off_cpu += span.until - span.from;
	stack->now = span.until;
}

struct task_id cpu_next_task(const struct cpu_replay *cpu)
{
	return cpu->next->kind == FLOW_TASK ? cpu->next->task : cpu->state.task;
}

struct turn cpu_next_turn(const struct cpu_replay *cpu, const struct stack *stack)
{
	const struct task_switch *switches = cpu->recorded->switches;
	struct turn turn = {cpu->next->time, cpu_next_task(cpu),
			    (uint32_t)recording_switch_at(cpu->recorded, cpu->next->time), false};

	/* The trace may show it before the switch is complete. */
	if (switches[turn.switch_index].task.tid != turn.task.tid &&
	    end_of_switch(cpu->recorded, turn.switch_index) != TIME_NEVER &&
	    switches[turn.switch_index + 1].task.tid == turn.task.tid)
		turn.switch_index++;
	if (!cpu->state.flowing && cpu->state.time)
		turn.time = MAX(cpu->state.time, MIN(turn.time, switches[turn.switch_index].in_time));
	/* An idle task may have run in any gap of its CPU. */
	turn.stale =
		cpu->state.in_gap || is_hidden(stack, turn.time) || may_have_run_unseen(stack, turn.time) ||
		(turn.task.tid == 0 && stack->stopped_at < cpu->replay->continuity.seen_since[cpu->index]);
	return turn;
}

void cpu_begin_turn(struct cpu_replay *cpu, struct stack *stack, const struct turn *turn)
{
	wait_until(stack, turn, cpu->recorded->info->cpu);
	stack->running_since = stack->now;
	stack->position = cpu->state.position;
	stack->thread.cpu = cpu->recorded->info->cpu;
	task_name_at(cpu->replay->recording, turn->task, stack->now, &stack->thread.name);
	cpu->state.task = turn->task;
	cpu->state.switch_index = turn->switch_index;
	cpu->state.turn_is_new = true;
	cpu->stack = stack;
}

/* A task's last switch is one from which it never returns. */
static bool has_exited(const struct stack *stack)
{
	const struct lineage *lineage = &stack->replay->lineages[stack->lineage];

	if (milestone_time(&stack->replay->recording->milestones, stack->thread.name.task.tid, JOURNAL_EXIT,
			   (struct time_span){stack->running_since, trigger_time(stack->replay)}))
		return true;
	for (const struct stack_frame *frame = stack->top; frame != stack->floor; frame = frame->below)
		if (!frame->hidden && frame->call.function->role == ROLE_EXIT)
			return true;
	for (size_t i = stack->revealed; i < lineage->count; i++)
		if (lineage->callers[i].function->role == ROLE_EXIT)
			return true;
	return false;
}

struct turn thread_last_turn(const struct stack *stack)
{
	struct turn turn = {trigger_time(stack->replay), stack->thread.name.task, 0, true};

	turn.stale = !stack->top || !stack->now || turn.task.tid <= 0 || has_exited(stack) ||
		     may_have_run_unseen(stack, turn.time);
	return turn;
}

void thread_end(struct stack *stack, const struct turn *turn)
{
	wait_until(stack, turn, -1);
	stack_close(stack);
}

static void pass_trigger(struct cpu_replay *cpu, bool has_stopped)
{
	cpu->state.before_trigger = false;
	if (cpu->state.flowing)
		follow_presence(cpu->stack, cpu->state.address);
	if (cpu->state.flowing || has_stopped || end_of_turn(cpu) > trigger_time(cpu->replay))
		VISIT(cpu->replay, at_trigger, &cpu->stack->thread,
		      cpu->state.flowing ? cpu->state.address : 0);
}

static void take_samples(struct cpu_replay *cpu, uint64_t time)
{
	const struct recording_cpu *recorded = cpu->recorded;

	for (; cpu->next_sample < recorded->sample_count &&
	       recorded->samples[cpu->next_sample].origin.time <= time;
	     cpu->next_sample++) {
		const struct perf_sample *sample = &recorded->samples[cpu->next_sample];

		/* One from before the trace says nothing of the stack that the thread has now. */
		if (cpu->stack->top && cpu->state.time && sample->origin.time >= cpu->state.time &&
		    sample->origin.tid == cpu->stack->thread.name.task.tid)
			stack_take_sample(cpu->stack, sample);
	}
}

/* A guest also costs the host's returns to calls that it made before, and those gaps do not start at an
 * entry. */
static bool enters_guest(const struct cpu_replay *cpu, const struct flow_event *event)
{
	if (event->kind != FLOW_GAP || event->gap.cause != GAP_GUEST)
		return false;
	if (!cpu->stack->replay->recording->manifest.recorder.kernel)
		return !cpu->state.flowing && !cpu->state.in_gap;
	return cpu->state.departure.branch == BRANCH_FAR && cpu->stack->top;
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
static void enter_gap(const struct cpu_replay *cpu, const struct gap *gap)
{
	if (gap->packets_go_on && !cpu->state.in_guest)
		survivors_enter_gap(cpu->stack);
	else
		survivors_forget(cpu->stack->replay);
	stack_close(cpu->stack);
}

static void leave_gap(struct cpu_replay *cpu, const struct flow_event *event)
{
	cpu->state.in_doubt = event->time >= end_of_turn(cpu);
	if (cpu->state.in_doubt)
		survivors_forget(cpu->stack->replay);
	follow_presence(cpu->stack, event->to);
	survivors_leave_gap(cpu->stack, event->to);
}

static void report_range(struct stack *stack, const struct flow_event *range)
{
	const struct executed_range executed = {range, stack->now, stack->position,
						runs_in_thunk(stack, range->start)};

	VISIT(stack->replay, execute, &stack->thread, &executed);
}

static bool reports_ranges(const struct replay *replay)
{
	return replay->visitor && replay->visitor->execute;
}

static void follow_event(struct cpu_replay *cpu, const struct flow_event *event)
{
	struct stack *stack = cpu->stack;

	if (event->kind == FLOW_RANGE)
		follow_presence(stack, event->start);
	if (event->kind == FLOW_RANGE && stack->top && reports_ranges(cpu->replay))
		report_range(stack, event);
	stack->position += flow_event_length(event);
	if (event->kind == FLOW_GAP && !enters_guest(cpu, event))
		enter_gap(cpu, &event->gap);
	set_time(stack, event->time, event->flags & FLOW_HALTED);

	if (enters_guest(cpu, event) && stack->top)
		stack_push(stack, stack->replay->functions.guest, CALL_FUNCTION, 0, 0);
	else if (event->kind == FLOW_BEGIN && cpu->state.in_guest)
		return_from_guest(stack, event->to);
	else if (event->kind == FLOW_BEGIN && (cpu->state.in_gap || (!cpu->state.time && !stack->top)))
		leave_gap(cpu, event);
	else if (event->kind == FLOW_BEGIN)
		follow_arrival(stack, event->to);
	else if (!stack->top)
		return;
	else if (event->kind == FLOW_END)
		follow_departure(stack, &cpu->state.departure, event->to);
	else if (event->to && !(event->flags & FLOW_HALTED))
		follow_branch(stack, event);
}

static void report_gap(const struct cpu_replay *cpu, const struct flow_event *event, struct thread *cut)
{
	struct replay *replay = cpu->replay;
	int number = cpu->recorded->info->cpu;

	VISIT(replay, gap, cut, number, event->time, &event->gap);
	if (!replay->learning || !replay->lists_gaps)
		return;
	if (ARRAY_RESERVE(replay->gaps, replay->gap_capacity, replay->gap_count + 1) < 0)
		replay_note(replay, -ENOMEM);
	else
		replay->gaps[replay->gap_count++] = (struct listed_gap){event->time, event->gap, number};
}

/* `cut` is the thread that had calls before the event, if any. */
static void note_event(struct cpu_replay *cpu, const struct flow_event *event, struct thread *cut)
{
	if (likely(event->kind == FLOW_RANGE)) {
		cpu->state.address = event->to ? event->to : event->from;
		if (!event->to)
			cpu->state.departure = (struct departure){event->from + event->size, event->branch};
	} else {
		if (event->kind == FLOW_GAP)
			report_gap(cpu, event, cut);
		if (event->kind == FLOW_GAP ? !enters_guest(cpu, event)
					    : cpu->state.in_gap && !cpu->state.in_guest)
			cpu->replay->continuity.seen_since[cpu->index] =
				event->kind == FLOW_GAP ? TIME_NEVER : event->time;
		cpu->state.in_guest = enters_guest(cpu, event);
		cpu->state.in_gap = event->kind == FLOW_GAP;
		cpu->state.flowing = event->kind == FLOW_BEGIN;
		cpu->state.address = cpu->state.flowing ? event->to : 0;
		cpu->state.departure.branch = BRANCH_NONE;
	}
	cpu->state.time = event->time;
}

static bool ends_turn(const struct cpu_replay *cpu, const struct flow_event *event)
{
	/* Outside the traced code, the thread may have been away and come back. */
	if (event->kind == FLOW_BEGIN)
		return !cpu->state.in_gap && event->time >= end_of_turn(cpu);
	if (event->kind != FLOW_TASK ||
	    (event->task.tid == cpu->state.task.tid && event->task.pid == cpu->state.task.pid))
		return false;
	/* A trace of chosen tasks stops a little after the switch away from one is recorded. */
	return event->task.tid != TASK_UNKNOWN || !cpu->state.flowing ||
	       !cpu->replay->recording->manifest.recorder.scope;
}

/* Before this time, a range needs none of the checks in cpu_follow_batch(). */
static uint64_t plain_until(const struct cpu_replay *cpu)
{
	const struct recording_cpu *recorded = cpu->recorded;
	uint64_t until = MIN(trigger_time(cpu->replay), cpu->stack->thread.name.span.until);

	if (cpu->replay->learning && cpu->next_sample < recorded->sample_count)
		return MIN(until, recorded->samples[cpu->next_sample].origin.time);
	return until;
}

/* Nearly all events are such. Stops at the last of a batch, or before. */
static void follow_plain_ranges(struct cpu_replay *cpu)
{
	const struct flow_event *event = cpu->next, *last = cpu->end - 1;
	struct replay *replay = cpu->replay;
	bool spends = replay->visitor && replay->visitor->spend, reports = reports_ranges(replay);
	uint64_t until = plain_until(cpu);
	struct stack *stack = cpu->stack;

	for (;
	     event < last && event->kind == FLOW_RANGE && event->time < until && event->time >= stack->now &&
	     event->to && !(event->flags & FLOW_HALTED) && stack->top && replay->result == 0;
	     event++) {
		if (last - event > LOOKAHEAD)
			spot_expect(&replay->functions, stack->thread.name.task.pid, event[LOOKAHEAD].to);
		if (unlikely(reports))
			report_range(stack, event);
		if (spends && event->time != stack->now)
			set_time(stack, event->time, false);
		stack->now = event->time;
		stack->position += flow_event_length(event);
		follow_branch(stack, event);
	}
	if (event > cpu->next) {
		cpu->state.address = event[-1].to;
		cpu->state.time = event[-1].time;
		cpu->state.position = stack->position;
		cpu->next = event;
	}
}

static void follow_any_event(struct cpu_replay *cpu, const struct flow_event *event)
{
	struct stack *stack = cpu->stack;

	if (event->kind == FLOW_UNFOLLOWED)
		survivors_note(stack, &event->unfollowed);
	if (event->kind == FLOW_TASK || event->kind == FLOW_UNFOLLOWED)
		return;
	if (cpu->replay->learning)
		take_samples(cpu, event->time);
	if (unlikely(is_hidden(stack, event->time))) {
		stack_close(stack);
		note_event(cpu, event, NULL);
		return;
	}

	struct thread *cut = stack->top ? &stack->thread : NULL;

	follow_event(cpu, event);
	note_event(cpu, event, cut);
}

void cpu_follow_batch(struct cpu_replay *cpu)
{
	for (; cpu->next < cpu->end; cpu->next++, cpu->state.turn_is_new = false) {
		if (!cpu->state.turn_is_new)
			follow_plain_ranges(cpu);
		if (cpu->replay->result != 0)
			return;

		const struct flow_event *event = cpu->next;

		if (unlikely(cpu->state.before_trigger && event->time > trigger_time(cpu->replay)))
			pass_trigger(cpu, false);
		if (unlikely(event->kind != FLOW_RANGE) && !cpu->state.turn_is_new && ends_turn(cpu, event)) {
			switch_out(cpu, event->time);
			return;
		}
		follow_any_event(cpu, event);
		cpu->stack->position = cpu->state.position += flow_event_length(event);
	}
}

void cpu_end_trace(struct cpu_replay *cpu)
{
	/* After a TraceStop, the thread goes on in code that would have been traced. */
	bool has_stopped = flow_totals(cpu->flow, cpu->index)->stopped;

	if (cpu->state.before_trigger && !cpu->state.in_gap)
		pass_trigger(cpu, has_stopped);

	struct stack *last = cpu->stack;
	bool left = !cpu->state.flowing && !has_stopped && end_of_turn(cpu) < trigger_time(cpu->replay);

	/* One that ran on after the trace's end has done things unseen. */
	switch_out(cpu, left ? end_of_turn(cpu) : cpu->state.time);
	if (!left)
		stack_close(last);
}
