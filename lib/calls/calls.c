/* The replay of all CPUs, each from one task switch to the next, and the choice between that and the index.
 */
#include "lib/calls/calls.h"

#include <assert.h>

#include "lib/calls/index.h"
#include "lib/calls/inliner.h"

struct calls {
	struct replay replay;
	struct call_options options;
	struct flow *flow;
	struct flow *branches; /* the same at DETAIL_BRANCHES; NULL until a visitor needs that */
	struct cpu_replay *cpus;
	struct flow_totals *totals;
	struct stack **stacks;
	size_t stack_count, stack_capacity;
	struct hashmap by_task;
	struct call_index *index; /* may be NULL */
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

int call_id_compare(const struct call_id *a, const struct call_id *b)
{
	return COMPARE(a->start, b->start)               ?: COMPARE(a->cpu, b->cpu)
		       ?: COMPARE(a->position, b->position) ?: COMPARE(a->level, b->level);
}

static size_t cpu_count(const struct calls *calls)
{
	return calls->replay.recording->manifest.cpu_count;
}

/* NULL but in the first pass. */
static struct call_index *growing_index(const struct calls *calls)
{
	return calls->replay.learning ? calls->index : NULL;
}

static bool refill(struct calls *calls, struct cpu_replay *cpu)
{
	const struct flow_visitor *watcher = calls->options.first_flow;

	index_note_chunk(growing_index(calls), cpu);
	if (!cpu_refill(cpu))
		return false;
	if (watcher && calls->replay.learning)
		replay_note(&calls->replay,
			    watcher->visit(watcher->context, cpu->index,
					   &(struct flow_batch){cpu->next, (size_t)(cpu->end - cpu->next)}));
	return true;
}

/* The idle task, and whatever is not known, are each CPU's own. */
static struct stack *stack_of(struct calls *calls, const struct cpu_replay *cpu, struct task_id task)
{
	uint64_t key = (uint32_t)task.tid | (task.tid > 0 ? 0 : (uint64_t)(cpu->index + 1) << 32);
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
	*stack = (struct stack){.thread = {.index = calls->stack_count, .name.task = task},
				.replay = &calls->replay};
	calls->stacks[calls->stack_count++] = stack;
	return stack;
}

/* Runs a CPU from a switch to the next, which is left for its turn. */
static void run_turn(struct calls *calls, struct cpu_replay *cpu)
{
	struct stack *stack = stack_of(calls, cpu, cpu_next_task(cpu));
	struct call_index *index = growing_index(calls);

	if (!stack)
		return;

	const struct turn turn = cpu_next_turn(cpu, stack);

	index_begin_turn(index, cpu, stack, &turn);
	cpu_begin_turn(cpu, stack, &turn);
	for (cpu_follow_batch(cpu); cpu->stack && calls->replay.result == 0; cpu_follow_batch(cpu)) {
		size_t chunks = cpu->chunks;

		if (!refill(calls, cpu)) {
			cpu_end_trace(cpu);
			break;
		}
		if (cpu->chunks > chunks)
			index_continue_turn(index, cpu);
	}
	index_end_turn(index, cpu, stack);
}

static struct cpu_replay *earliest_cpu(const struct calls *calls)
{
	struct cpu_replay *earliest = NULL;

	for (struct cpu_replay *cpu = calls->cpus; cpu < calls->cpus + cpu_count(calls); cpu++)
		if (cpu->next && (!earliest || cpu->next->time < earliest->next->time))
			earliest = cpu;
	return earliest;
}

static void start_cpus(struct calls *calls)
{
	struct replay *replay = &calls->replay;
	uint64_t earliest = TIME_NEVER;

	for (struct cpu_replay *cpu = calls->cpus; cpu < calls->cpus + cpu_count(calls); cpu++) {
		uint64_t start = refill(calls, cpu) ? cpu->next->time : TIME_NEVER;

		cpu->state.before_trigger = cpu->next && start <= replay->recording->manifest.trigger.time;
		continuity_start(&replay->continuity, replay->recording, cpu->index, start);
		earliest = MIN(earliest, start);
	}
	if (replay->learning)
		replay_note(replay, continuity_gather(&replay->continuity, replay->recording, earliest));
}

static void replay_all(struct calls *calls)
{
	struct replay *replay = &calls->replay;

	start_cpus(calls);
	for (struct cpu_replay *cpu; replay->result == 0 && (cpu = earliest_cpu(calls));)
		run_turn(calls, cpu);
	if (replay->learning) {
		lineages_complete(replay);
		survivors_inherit(replay);
		replay->first_findings = replay->findings;
	}
	for (size_t i = 0; i < calls->stack_count && replay->result == 0; i++) {
		const struct turn turn = thread_last_turn(calls->stacks[i]);

		index_end_thread(growing_index(calls), calls->stacks[i], &turn);
		thread_end(calls->stacks[i], &turn);
	}
	if (replay->outlined && replay->findings != replay->first_findings)
		replay_note(replay, -ESTALE);
}

static void begin_replay(struct calls *calls, const struct call_visitor *visitor)
{
	struct replay *replay = &calls->replay;

	replay->visitor = visitor;
	replay->next_lineage = replay->findings = 0;
	replay->result = 0;
	for (size_t i = 0; i < cpu_count(calls); i++) {
		calls->cpus[i].flow = visitor && visitor->execute ? calls->branches : calls->flow;
		cpu_start(&calls->cpus[i]);
	}
}

/* Leaves no thread decoding, and nothing on any stack. */
static int end_replay(struct calls *calls, struct error *error)
{
	struct replay *replay = &calls->replay;
	int r = replay->functions.out_of_memory ? -ENOMEM : replay->result;

	replay->visitor = NULL;
	replay->learning = false;
	for (size_t i = 0; i < calls->stack_count; i++)
		stack_reset(calls->stacks[i]);
	flow_rewind(calls->flow);
	if (calls->branches)
		flow_rewind(calls->branches);
	return r < 0 ? error_set(error, r, "cannot follow the calls: %m") : 0;
}

static int open_branches(struct calls *calls, struct error *error)
{
	struct flow_options options = calls->options.flow;

	options.detail = DETAIL_BRANCHES;
	options.in_turns = true;
	return calls->branches ? 0 : flow_open(calls->replay.recording, &options, &calls->branches, error);
}

static struct query narrow_to_call(const struct query *query)
{
	const struct call_id *call = query->call;
	/* The inliner must see the call begin, whatever else is asked. */
	struct query narrowed = call && call->function->is_inlined ? query_all(query->recording) : *query;

	narrowed.call = call;
	if (call) {
		narrowed.from = MAX(narrowed.from, call->start);
		narrowed.until = MIN(narrowed.until, call->end);
	}
	return narrowed;
}

static int replay_query(struct calls *calls, const struct query *query, const struct call_visitor *visitor,
			struct call_flow *slices, struct error *error)
{
	const struct query narrowed = narrow_to_call(query);
	CLEANUP(inliner_done) struct inliner inliner = {0};
	CLEANUP(scope_done) struct scope scope = {0};
	int r = 0;

	assert(query->recording == calls->replay.recording && !visitor->run && !visitor->at_trigger);
	assert((!query->call && !query->among && !query->inlined) || !calls->replay.outlined);
	if (query->inlined || (query->call && query->call->function->is_inlined)) {
		r = inliner_init(&inliner, &calls->replay.functions, calls->stack_count, query, visitor);
		visitor = &inliner.filter;
	}
	if (r < 0 || (visitor->execute && (r = open_branches(calls, error)) < 0))
		return r;
	scope_init(&scope, &narrowed, visitor);
	begin_replay(calls, query_is_all(query) ? visitor : &scope.filter);
	if (calls->index && !query_is_all(query))
		index_replay(calls->index, calls->cpus, calls->stacks, &scope, slices);
	else
		replay_all(calls);
	return end_replay(calls, error);
}

int calls_replay(struct calls *calls, const struct query *query, const struct call_visitor *visitor,
		 struct error *error)
{
	return replay_query(calls, query, visitor, NULL, error);
}

int call_flow_open(struct calls *calls, const struct call_id *call, struct call_flow **result,
		   struct error *error)
{
	CLEANUP(call_flow_freep) struct call_flow *flow = calloc(1, sizeof(*flow));
	struct query query = query_all(calls->replay.recording);
	const struct flow_options options = {.decoder = calls->options.flow.decoder,
					     .threads = calls->options.flow.threads};

	assert(calls->index);
	query.call = call;

	if (!flow)
		return -ENOMEM;
	flow->recording = calls->replay.recording;

	const struct call_visitor keeper = {.context = flow, .execute = call_flow_keep};
	int r = call->function->is_inlined
			? replay_query(calls, &query, &keeper, NULL, error)
			: replay_query(calls, &query, &(struct call_visitor){0}, flow, error);

	if (r >= 0)
		r = flow_open(calls->replay.recording, &options, &flow->flow, error);
	if (r < 0)
		return r;
	*result = TAKE_PTR(flow);
	return 0;
}

static int prepare(struct calls *calls, struct symbolizer *symbolizer, struct error *error)
{
	struct replay *replay = &calls->replay;
	struct recording *recording = replay->recording;

	calls->cpus = calloc(cpu_count(calls) + 1, sizeof(*calls->cpus));
	calls->totals = calloc(cpu_count(calls) + 1, sizeof(*calls->totals));
	if (!calls->cpus || !calls->totals || continuity_init(&replay->continuity, recording) < 0 ||
	    functions_init(&replay->functions, recording, symbolizer) < 0 ||
	    (calls->options.index_size && index_new(replay, calls->options.index_size, &calls->index) < 0))
		return error_set(error, -ENOMEM, "cannot follow the calls: %m");

	int r = flow_open(recording, &calls->options.flow, &calls->flow, error);

	for (size_t i = 0; i < cpu_count(calls); i++)
		calls->cpus[i] =
			(struct cpu_replay){.replay = replay, .recorded = &recording->cpus[i], .index = i};
	return r;
}

int calls_open(struct recording *recording, struct symbolizer *symbolizer, const struct call_options *options,
	       struct calls **result, struct error *error)
{
	CLEANUP(calls_freep) struct calls *calls = calloc(1, sizeof(*calls));
	const struct call_visitor *visitor = options->first_visitor;

	assert(!options->index_size || options->flow.detail != DETAIL_OUTLINE);
	if (!calls)
		return error_set(error, -ENOMEM, "cannot follow the calls: %m");
	calls->options = *options;
	calls->options.flow.cpus = NULL;
	calls->options.flow.skip_ranges = false;
	calls->options.flow.detail = MAX(options->flow.detail, DETAIL_CALLS);
	calls->replay = (struct replay){.recording = recording,
					.keeps_recorder = options->recorder,
					.outlined = options->flow.detail == DETAIL_OUTLINE};

	int r = prepare(calls, symbolizer, error);

	if (r < 0)
		return r;
	calls->replay.learning = true;
	begin_replay(calls, visitor);
	replay_all(calls);
	if (visitor && visitor->leave)
		visit_late_callers(&calls->replay, calls->stacks);
	for (size_t i = 0; i < cpu_count(calls); i++)
		calls->totals[i] = *flow_totals(calls->flow, i);
	r = end_replay(calls, error);
	if (r < 0)
		return r;
	*result = TAKE_PTR(calls);
	return 0;
}

int calls_copy_stack(const struct thread *thread, struct call_copies *copies)
{
	const struct stack *stack = (const struct stack *)thread;
	size_t depth = thread->top ? thread->top->depth + 1 : 0;

	assert(stack->replay->learning);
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
	return calls->stack_count;
}

const struct flow_totals *calls_totals(const struct calls *calls, size_t cpu_index)
{
	assert(cpu_index < cpu_count(calls));
	return &calls->totals[cpu_index];
}

void calls_free(struct calls *calls)
{
	if (!calls)
		return;
	flow_free(calls->flow);
	flow_free(calls->branches);
	index_free(calls->index);
	for (size_t i = 0; i < calls->stack_count; i++)
		free(calls->stacks[i]);
	replay_done(&calls->replay);
	hashmap_done(&calls->by_task);
	free(calls->stacks);
	free(calls->cpus);
	free(calls->totals);
	free(calls);
}
