/* Chooses the stretches that a query covers, and replays them in the order of the first pass. */
#include <assert.h>

#include "common/base/search.h"
#include "lib/calls/index.h"

struct step {
	const struct stretch *stretch;
	uint32_t thread;
	uint32_t read_until; /* the last chunk that its CPU reads from here on without a seek */
	bool has_events;     /* else only the wait at its start is covered */
	bool is_last;        /* of its thread */
};

struct plan {
	const struct call_index *index;
	struct replay *replay;
	struct cpu_replay *cpus;
	struct scope *scope;
	struct call_flow *slices;
	struct step *steps;
	size_t count, capacity;
	struct task_name name; /* the last that was looked at */
	bool has_name;         /* in the query */
};

static uint64_t start_of(const struct thread_index *thread, size_t i)
{
	return i ? thread->stretches[i - 1].until : thread->stretches[i].time;
}

/* Whether the query has the stretch's CPU, and its task under any of the names that it had then. */
static bool has_thread(struct plan *plan, const struct thread_index *thread, size_t i)
{
	const struct query *query = plan->scope->query;
	const struct stretch *stretch = &thread->stretches[i];
	struct task_name *name = &plan->name;

	if (!query_has_cpu_index(query, stretch->cpu_index))
		return false;
	if (!query_chooses_tasks(query))
		return true;
	for (uint64_t time = start_of(thread, i);; time = name->span.until) {
		if (memcmp(&name->task, &stretch->state.task, sizeof(name->task)) != 0 ||
		    time < name->span.from || time >= name->span.until) {
			task_name_at(query->recording, stretch->state.task, time, name);
			plan->has_name = query_has_task(query, name);
		}
		if (plan->has_name || name->span.until > stretch->until || name->span.until <= time)
			return plan->has_name;
	}
}

static void add_step(struct plan *plan, size_t thread, size_t i, bool has_events)
{
	const struct stretch *stretch = &plan->index->threads[thread].stretches[i];

	/* Its wait was covered, and now a later stretch needs its checkpoint. */
	if (plan->count && plan->steps[plan->count - 1].stretch == stretch)
		plan->count--;
	if (ARRAY_RESERVE(plan->steps, plan->capacity, plan->count + 1) < 0)
		replay_note(plan->replay, -ENOMEM);
	else
		plan->steps[plan->count++] = (struct step){
			.stretch = stretch, .thread = (uint32_t)thread, .has_events = has_events};
}

/* Whether the stretch, or the wait before it, meets one of the calls that are asked for. `next` only moves
 * on. */
static bool is_among(const struct plan *plan, size_t number, size_t i, size_t *next)
{
	const struct thread_index *thread = &plan->index->threads[number];
	const struct query *query = plan->scope->query;

	while (*next < query->among_count &&
	       (query->among[*next].thread != number || query->among[*next].end < start_of(thread, i)))
		++*next;
	return !query->among ||
	       (*next < query->among_count && query->among[*next].start <= thread->stretches[i].until);
}

static void plan_thread(struct plan *plan, size_t number)
{
	const struct thread_index *thread = &plan->index->threads[number];
	const struct query *query = plan->scope->query;
	const struct stretch *stretches = thread->stretches;
	size_t count_before = plan->count, next_call = 0;

	for (size_t i = PARTITION_POINT(k, thread->count, stretches[k].until < query->from);
	     i < thread->count && start_of(thread, i) <= query->until;) {
		bool events = stretches[i].kind != STRETCH_ASLEEP && stretches[i].time <= query->until &&
			      has_thread(plan, thread, i);
		bool wait = stretches[i].kind != STRETCH_CHUNK && i && has_thread(plan, thread, i - 1);

		if (!is_among(plan, number, i, &next_call))
			events = wait = false;
		if (events || (wait && !stretches[i].checkpoint)) {
			while (!stretches[i].checkpoint)
				i--;
			do
				add_step(plan, number, i++, true);
			while (!stretches[i].checkpoint);
		} else if (wait) {
			add_step(plan, number, i++, false);
		} else {
			i++;
		}
	}
	if (plan->count > count_before)
		plan->steps[plan->count - 1].is_last = true;
}

static int compare_steps(const void *a, const void *b)
{
	const struct step *x = a, *y = b;

	return COMPARE(x->stretch->order, y->stretch->order);
}

static void seek(struct plan *plan, const struct step *step)
{
	struct cpu_replay *cpu = &plan->cpus[step->stretch->cpu_index];
	const struct cpu_index *index = &plan->index->cpus[cpu->index];
	const struct chunk_start *start = &index->chunks[step->stretch->first_chunk];

	flow_seek(cpu->flow, cpu->index, &start->place,
		  &index->chunks[MIN((size_t)step->read_until + 1, index->count - 1)].place);
	cpu->next = cpu->end = NULL;
	cpu->chunks = step->stretch->first_chunk;
	cpu->state.position = start->position;
}

/* Other threads can then decode ahead of every CPU, and no further than is needed. */
static void plan_reading(struct plan *plan)
{
	size_t cpu_count = plan->replay->recording->manifest.cpu_count;
	CLEANUP(freep) const struct step **following = calloc(cpu_count + 1, sizeof(const struct step *));

	if (!following) {
		replay_note(plan->replay, -ENOMEM);
		return;
	}
	for (size_t i = plan->count; i-- > 0;) {
		struct step *step = &plan->steps[i];
		const struct step **next = &following[step->stretch->cpu_index];

		if (!step->has_events)
			continue;
		step->read_until = *next && (*next)->stretch->first_chunk <= step->stretch->last_chunk + 1
					   ? (*next)->read_until
					   : step->stretch->last_chunk;
		*next = step;
	}
	for (size_t i = 0; i < cpu_count; i++)
		if (following[i])
			seek(plan, following[i]);
}

/* Brings the CPU's events to the start of the stretch. */
static void read_up_to(struct plan *plan, const struct step *step)
{
	const struct stretch *stretch = step->stretch;
	struct cpu_replay *cpu = &plan->cpus[stretch->cpu_index];

	if (cpu->chunks < stretch->first_chunk)
		seek(plan, step);
	while (cpu->next < cpu->end || cpu_refill(cpu)) {
		uint64_t length = flow_event_length(cpu->next);

		/* A turn starts with an event that has a length. */
		if (cpu->chunks > stretch->first_chunk && cpu->state.position >= stretch->state.position &&
		    (length || stretch->kind == STRETCH_CHUNK))
			break;
		cpu->state.position += length;
		cpu->next++;
	}
	/* The file has changed under us. */
	if (!cpu->next || cpu->state.position != stretch->state.position)
		replay_note(plan->replay, -EBADMSG);
}

static bool is_finished(const struct plan *plan, const struct stack *stack)
{
	return plan->replay->result < 0 ||
	       (scope_is_past(plan->scope, stack) && checkpoint_knows_ends(stack));
}

/* Returns false if it stops short of the stretch's end. */
static bool follow_events(struct plan *plan, struct cpu_replay *cpu, const struct stretch *stretch)
{
	const struct stack *stack = cpu->stack;

	for (cpu_follow_batch(cpu); cpu->stack; cpu_follow_batch(cpu)) {
		if (is_finished(plan, stack))
			return false;
		if (stretch[1].kind == STRETCH_CHUNK && cpu->chunks == stretch[1].first_chunk &&
		    cpu_is_between_chunks(cpu))
			break;
		if (!cpu_refill(cpu)) {
			cpu_end_trace(cpu);
			break;
		}
	}
	return plan->replay->result == 0;
}

static void add_slice(struct plan *plan, const struct stretch *stretch, bool was_inside)
{
	const struct scope *scope = plan->scope;
	const struct cpu_index *index = &plan->index->cpus[stretch->cpu_index];
	const struct flow_slice slice = {
		.cpu_index = stretch->cpu_index,
		.task = stretch->state.task,
		.start = &index->chunks[stretch->first_chunk],
		.end = &index->chunks[MIN((size_t)stretch->last_chunk + 1, index->count - 1)],
		.from = was_inside ? stretch->state.position : scope->query->call->position,
		.until = scope->root ? plan->cpus[stretch->cpu_index].state.position : scope->root_left_at,
		.with_branch = !was_inside && !scope->root_is_cut,
	};

	replay_note(plan->replay, call_flow_add(plan->slices, &slice));
}

/* Those of the stretches that are not replayed. The scope counts the others as they come. */
static void report_gaps_up_to(struct plan *plan, size_t end)
{
	struct replay *replay = plan->replay;

	while (plan->scope->gaps < end && replay->result == 0 && !plan->scope->query->call) {
		const struct listed_gap *gap = &replay->gaps[plan->scope->gaps];

		VISIT(replay, gap, NULL, gap->cpu, gap->time, &gap->gap);
	}
}

static void take_step(struct plan *plan, const struct step *step, struct stack *stack)
{
	const struct stretch *stretch = step->stretch;
	const struct turn turn = {stretch->time, stretch->state.task, stretch->state.switch_index,
				  stretch->stale};
	struct cpu_replay *cpu = &plan->cpus[stretch->cpu_index];
	struct cpu_replay at_start = *cpu;

	report_gaps_up_to(plan, stretch->first_gap);
	if (stretch->checkpoint)
		checkpoint_restore(stack, stretch->checkpoint);
	plan->replay->next_lineage = stretch->first_lineage;
	at_start.state = stretch->state;
	stack->position = stretch->state.position;
	if (stretch->kind == STRETCH_ASLEEP)
		thread_end(stack, &turn);
	else if (stretch->kind == STRETCH_TURN)
		cpu_begin_turn(&at_start, stack, &turn);
	if (!step->has_events || is_finished(plan, stack))
		return;

	bool was_inside = plan->scope->root;

	read_up_to(plan, step);
	if (plan->replay->result < 0)
		return;
	cpu->state = at_start.state;
	cpu->stack = stack;
	if (follow_events(plan, cpu, stretch) && stretch[1].checkpoint)
		checkpoint_reach(stack, stretch[1].checkpoint);
	if (plan->slices && plan->scope->root_thread)
		add_slice(plan, stretch, was_inside);
}

void index_replay(const struct call_index *index, struct cpu_replay *cpus, struct stack **stacks,
		  struct scope *scope, struct call_flow *slices)
{
	struct replay *replay = index->replay;
	struct plan plan = {.index = index, .replay = replay, .cpus = cpus, .scope = scope, .slices = slices};
	const struct call_id *call = scope->query->call;
	CLEANUP(freep) bool *finished = calloc(index->thread_count + 1, sizeof(*finished));

	assert(!call || call->thread < index->thread_count);
	if (!finished) {
		replay_note(replay, -ENOMEM);
		return;
	}
	for (size_t i = 0; i < index->thread_count; i++)
		if (!call || call->thread == i)
			plan_thread(&plan, i);
	sort_if_needed(plan.steps, plan.count, sizeof(*plan.steps), compare_steps);
	plan_reading(&plan);

	for (size_t i = 0; i < plan.count && replay->result == 0; i++) {
		const struct step *step = &plan.steps[i];
		struct stack *stack = stacks[step->thread];

		if (finished[step->thread])
			continue;
		take_step(&plan, step, stack);
		finished[step->thread] = step->is_last || is_finished(&plan, stack);
		if (finished[step->thread])
			checkpoint_leave_all(stack);
	}
	report_gaps_up_to(&plan, replay->gap_count);
	free(plan.steps);
}
