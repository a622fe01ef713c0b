/*
 * A query gives exactly what filtering the whole replay gives. The traces are of a random machine, or those
 * of the recordings that the command line names.
 */
#include "tests/unit/scripted-calls.h"

#include <inttypes.h>

#include "lib/calls/calls.h"
#include "lib/input/open.h"

enum entry_type { ENTER, LEAVE, SPEND, WAIT, GAP };

/* All that one visit tells. It has no padding. */
struct entry {
	uint64_t type, thread;
	struct time_span span; /* of a call that is entered or left: that instant */
	const struct function *function;
	const char *event;
	uint64_t start, position, off_cpu, interrupted, idle;
	int32_t level, depth, call_cpu, kind, flags, detail;
	/* These may be of a later instant, in the entry of a call that began before the query covers it. */
	struct task_id task;
	const char *comm;
	int64_t cpu;
};

#define NO_THREAD UINT64_MAX

struct log {
	struct entry *entries;
	size_t count, capacity;
};

static void log_done(struct log *log)
{
	free(log->entries);
}

static int add(struct log *log, struct entry entry)
{
	assert_int_equal(ARRAY_RESERVE(log->entries, log->capacity, log->count + 1), 0);
	log->entries[log->count++] = entry;
	return 0;
}

static struct entry thread_entry(enum entry_type type, const struct thread *thread, struct time_span span)
{
	return (struct entry){.type = type,
			      .thread = thread->index,
			      .span = span,
			      .task = thread->name.task,
			      .comm = thread->name.comm,
			      .cpu = thread->cpu};
}

static struct entry call_entry(enum entry_type type, const struct thread *thread, const struct call *call,
			       uint64_t time)
{
	struct entry entry = thread_entry(type, thread, (struct time_span){time, time});

	assert_ptr_equal(thread->top, call);
	assert_int_equal(call->depth, call->parent ? call->parent->depth + 1 : 0);
	entry.function = call->function;
	entry.start = call->start;
	entry.position = call->position;
	entry.level = call->level;
	entry.depth = (int32_t)call->depth;
	entry.call_cpu = call->cpu;
	entry.flags = (int32_t)(type == ENTER ? call->flags & ~CALL_UNFINISHED : call->flags);
	entry.detail = thread->callers_unknown;
	return entry;
}

static int log_enter(void *context, struct thread *thread, struct call *call)
{
	assert_null(call->data);
	call->data = context;
	return add(context, call_entry(ENTER, thread, call, call->start));
}

static int log_leave(void *context, struct thread *thread, struct call *call)
{
	struct entry entry = call_entry(LEAVE, thread, call, call->end);

	assert_ptr_equal(call->data, context);
	entry.event = call->event;
	entry.kind = call->kind;
	entry.off_cpu = call->off_cpu;
	entry.interrupted = call->interrupted;
	entry.idle = call->idle;
	return add(context, entry);
}

static int log_spend(void *context, struct thread *thread, struct time_span span, bool halted)
{
	struct entry entry = thread_entry(SPEND, thread, span);

	entry.detail = halted;
	return add(context, entry);
}

static int log_wait(void *context, struct thread *thread, struct time_span span, int next_cpu)
{
	struct entry entry = thread_entry(WAIT, thread, span);

	entry.detail = next_cpu;
	return add(context, entry);
}

static int log_gap(void *context, struct thread *thread, int cpu, uint64_t time, const struct gap *gap)
{
	struct time_span span = {time, time};
	struct entry entry =
		thread ? thread_entry(GAP, thread, span)
		       : (struct entry){.type = GAP, .thread = NO_THREAD, .span = span, .cpu = cpu};

	entry.detail = gap->cause;
	return add(context, entry);
}

static struct call_visitor logger(struct log *log)
{
	return (struct call_visitor){.context = log,
				     .enter = log_enter,
				     .leave = log_leave,
				     .spend = log_spend,
				     .wait = log_wait,
				     .gap = log_gap};
}

/* The rule of calls_replay(), applied to the log of a whole replay. */

struct model_thread {
	struct log stack; /* the entries of its calls */
	size_t shown;     /* how many of them are, from the outermost that can be */
	size_t root;      /* the depth of the query's call, from 1; 0 outside it */
	uint64_t now;
};

struct model {
	const struct query *query;
	struct model_thread *threads;
	struct log *result;
	const struct entry *root_end; /* if the query's call has been cut */
};

static bool covers(const struct query *query, const struct entry *entry, struct time_span span)
{
	const struct task_name name = {.task = entry->task, .comm = entry->comm};

	return span.until >= query->from && span.from <= query->until &&
	       query_has_cpu(query, (int)entry->cpu) && query_has_task(query, &name);
}

static bool is_call(const struct call_id *id, const struct entry *entry)
{
	return entry->thread == id->thread && entry->call_cpu == id->cpu && entry->position == id->position &&
	       entry->level == id->level && entry->function == id->function;
}

static void pass_on(struct model *model, const struct model_thread *thread, struct entry entry)
{
	if (thread->root && entry.type <= LEAVE) {
		entry.depth -= (int32_t)thread->root - 1;
		entry.detail = false;
	}
	add(model->result, entry);
}

static void filter_gap(struct model *model, const struct entry *gap)
{
	const struct query *query = model->query;
	struct model_thread *thread = gap->thread == NO_THREAD ? NULL : &model->threads[gap->thread];
	const struct entry *before = gap;

	if (!query_has_time(query, gap->span.from) || !query_has_cpu(query, (int)gap->cpu))
		return;
	/* The calls that a gap cuts are left just before it. */
	while (model->root_end && before > model->root_end && before[-1].type == LEAVE &&
	       before[-1].thread == gap->thread)
		before--;
	if (query->call &&
	    !(thread && (thread->root ? thread->shown : model->root_end && before <= model->root_end)))
		return;
	if (thread &&
	    covers(query, gap,
		   (struct time_span){MAX(thread->now, gap->span.from), MAX(thread->now, gap->span.from)}))
		add(model->result, *gap);
	else
		add(model->result, (struct entry){.type = GAP,
						  .thread = NO_THREAD,
						  .span = gap->span,
						  .cpu = gap->cpu,
						  .detail = gap->detail});
}

static void filter_entry(struct model *model, const struct entry *entry)
{
	const struct query *query = model->query;
	struct model_thread *thread = &model->threads[entry->thread];

	thread->now = entry->span.until;
	if (entry->type == ENTER)
		add(&thread->stack, *entry);
	if (entry->type == ENTER && query->call && is_call(query->call, entry))
		thread->root = thread->stack.count;

	size_t hidden = thread->root ? thread->root - 1 : 0;
	bool covered = covers(query, entry, entry->span) && (thread->root || !query->call);
	struct entry cut = *entry;

	for (; covered && hidden + thread->shown < thread->stack.count; thread->shown++)
		pass_on(model, thread, thread->stack.entries[hidden + thread->shown]);
	cut.span = (struct time_span){MAX(cut.span.from, query->from), MIN(cut.span.until, query->until)};
	if (covered && (entry->type == WAIT || (entry->type == SPEND && cut.span.from < cut.span.until)))
		pass_on(model, thread, entry->type == WAIT ? *entry : cut);
	if (entry->type != LEAVE)
		return;
	if (thread->shown && hidden + thread->shown == thread->stack.count) {
		pass_on(model, thread, *entry);
		thread->shown--;
		if (thread->root == thread->stack.count)
			model->root_end = entry->flags & CALL_UNFINISHED ? entry : NULL;
	}
	if (thread->root == thread->stack.count--)
		thread->root = 0;
}

static void filter(const struct log *whole, size_t thread_count, const struct query *query,
		   struct log *result)
{
	struct query narrowed = *query;
	CLEANUP(freep) struct model_thread *threads = calloc(thread_count + 1, sizeof(*threads));
	struct model model = {&narrowed, threads, result, NULL};

	if (query->call) {
		narrowed.from = MAX(query->from, query->call->start);
		narrowed.until = MIN(query->until, query->call->end);
	}
	for (const struct entry *entry = whole->entries; entry < whole->entries + whole->count; entry++)
		(entry->type == GAP ? filter_gap : filter_entry)(&model, entry);
	for (size_t i = 0; i < thread_count; i++)
		log_done(&threads[i].stack);
}

/* Only each thread's own order is promised, and that of the gaps. */
static void sort_by_thread(struct log *log, size_t thread_count)
{
	CLEANUP(freep) size_t *starts = calloc(thread_count + 2, sizeof(*starts));
	struct entry *sorted = calloc(log->count + 1, sizeof(*sorted));

	assert_true(starts && sorted);
	for (size_t i = 0; i < log->count; i++)
		starts[MIN(log->entries[i].thread, thread_count) + 1]++;
	for (size_t i = 0; i < thread_count; i++)
		starts[i + 1] += starts[i];
	for (size_t i = 0; i < log->count; i++)
		sorted[starts[MIN(log->entries[i].thread, thread_count)]++] = log->entries[i];
	free(log->entries);
	*log = (struct log){sorted, log->count, log->count};
}

static void print_entry(const char *title, const struct entry *e)
{
	print_error("%s: type %" PRIu64 " thread %" PRId64 " %s/%d cpu%" PRId64 " %" PRIu64 "..%" PRIu64
		    " %s [%s] from %" PRIu64 " at %" PRIu64
		    " level %d depth %d flags %d detail %d off-cpu %" PRIu64 " interrupted %" PRIu64 "\n",
		    title, e->type, (int64_t)e->thread, e->comm ?: "?", e->task.tid, e->cpu, e->span.from,
		    e->span.until, e->function ? e->function->label : "", e->event ?: "", e->start,
		    e->position, e->level, e->depth, e->flags, e->detail, e->off_cpu, e->interrupted);
}

static void assert_same(const struct log *got, const struct log *expected)
{
	for (size_t i = 0; i < MIN(got->count, expected->count); i++) {
		const struct entry *a = &got->entries[i], *b = &expected->entries[i];

		if (memcmp(a, b, a->type == ENTER ? offsetof(struct entry, task) : sizeof(*a)) == 0)
			continue;
		print_entry("got     ", a);
		print_entry("expected", b);
		fail();
	}
	if (got->count > expected->count)
		print_entry("unexpected", &got->entries[expected->count]);
	if (got->count < expected->count)
		print_entry("missing", &expected->entries[got->count]);
	assert_int_equal(got->count, expected->count);
}

struct subject {
	struct recording *recording;
	struct symbolizer *symbolizer;
	struct calls *calls;
	struct log first, whole;
};

static void subject_done(struct subject *subject)
{
	calls_free(subject->calls);
	symbolizer_free(subject->symbolizer);
	recording_free(subject->recording);
	log_done(&subject->first);
	log_done(&subject->whole);
}

static void subject_open(struct subject *subject, const char *path, struct call_options options)
{
	const struct call_visitor first = logger(&subject->first), whole = logger(&subject->whole);

	assert_int_equal(recording_open(path, &subject->recording, NULL), 0);
	assert_int_equal(symbolizer_new(subject->recording, &subject->symbolizer), 0);

	const struct query all = query_all(subject->recording);

	options.first_visitor = &first;
	assert_int_equal(calls_open(subject->recording, subject->symbolizer, &options, &subject->calls, NULL),
			 0);
	assert_int_equal(calls_replay(subject->calls, &all, &whole, NULL), 0);
}

static int compare_bytes(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct entry));
}

static void list_calls(const struct log *log, struct log *calls)
{
	for (size_t i = 0; i < log->count; i++) {
		struct entry entry = log->entries[i];

		entry.depth = entry.detail = 0;
		entry.flags &= ~(int32_t)CALL_RESUMED;
		if (entry.type == LEAVE)
			add(calls, entry);
	}
	sort_if_needed(calls->entries, calls->count, sizeof(struct entry), compare_bytes);
}

static void assert_first_pass_has_every_call(const struct subject *subject)
{
	CLEANUP(log_done) struct log got = {0}, expected = {0};

	list_calls(&subject->first, &got);
	list_calls(&subject->whole, &expected);
	assert_same(&got, &expected);
}

/* Follows the branches of one call, and finds in them the entry of each of its calls. */
struct branch_check {
	const struct subject *subject;
	const struct entry *next, *end;
	struct task_id task;
	uint64_t first_time, last_time;
};

static void check_branches(struct branch_check *check, size_t cpu_index, const struct flow_batch *batch)
{
	for (const struct flow_event *event = batch->events; event < batch->events + batch->count; event++) {
		while (check->next < check->end &&
		       (check->next->type != ENTER || check->next->flags & CALL_CUT ||
			!check->next->function->symbol))
			check->next++;
		check->first_time = check->first_time ?: event->time;
		check->last_time = event->time;
		if (event->kind == FLOW_TASK)
			check->task = event->task;
		if (check->next == check->end || !(flow_is_branch(event) || event->kind == FLOW_BEGIN))
			continue;

		const char *symbol =
			symbolize(check->subject->symbolizer, check->task.pid, event->to, event->time)
				->symbol;

		check->next +=
			symbol && strstr(symbol, check->next->function->symbol) &&
			check->next->call_cpu == check->subject->recording->manifest.cpus[cpu_index].cpu;
	}
}

static void assert_branches_are_the_calls(const struct subject *subject, const struct call_id *id,
					  const struct log *calls)
{
	struct branch_check check = {
		.subject = subject, .next = calls->entries, .end = calls->entries + calls->count};
	const struct entry *last = check.end - 1;
	CLEANUP(call_flow_freep) struct call_flow *flow = NULL;
	struct flow_batch batch;
	size_t cpu_index;
	int r;

	while (last->type != LEAVE)
		last--;
	assert_int_equal(call_flow_open(subject->calls, id, &flow, NULL), 0);
	while ((r = call_flow_next(flow, &cpu_index, &batch)) > 0)
		check_branches(&check, cpu_index, &batch);
	assert_int_equal(r, 0);
	for (; check.next < check.end; check.next++)
		assert_true(check.next->type != ENTER || check.next->flags & CALL_CUT ||
			    !check.next->function->symbol);
	if (last->flags & CALL_CUT)
		return;
	assert_in_range(check.first_time, 0, id->start);
	assert_in_range(check.last_time, check.first_time, id->end);
}

static const struct entry *random_entry(const struct log *log, uint64_t *seed)
{
	return &log->entries[random_below(seed, MAX(log->count, 1))];
}

/* The longest of a few, since nearly all are short. */
static struct call_id random_call(const struct log *log, uint64_t *seed)
{
	struct call_id id = {0};

	for (uint64_t tries = 1ULL << random_below(seed, 12); tries--;) {
		const struct entry *entry = random_entry(log, seed);

		if (entry->type == LEAVE && entry->span.until - entry->start >= id.end - id.start)
			id = (struct call_id){entry->function,         entry->start,
					      entry->span.until,       entry->position,
					      (uint32_t)entry->thread, (int16_t)entry->call_cpu,
					      (int16_t)entry->level};
	}
	return id;
}

/* Returns how many visits it had. */
static size_t try_random_query(const struct subject *subject, uint64_t *seed)
{
	const struct entry *around = random_entry(&subject->whole, seed),
			   *other = random_entry(&subject->whole, seed);
	const struct call_id call = random_call(&subject->whole, seed);
	struct query query = query_all(subject->recording);
	struct cpu_mask cpus = {0};

	if (call.function && !random_below(seed, 3))
		query.call = &call;

	uint64_t rarity = query.call ? 8 : 3;
	bool by_time = query.call ? !random_below(seed, rarity) : random_below(seed, 4);

	if (by_time && random_below(seed, 4))
		query.from =
			saturating_sub(around->span.from, random_below(seed, 1ULL << random_below(seed, 20)));
	if (by_time && random_below(seed, 4))
		query.until = around->span.from + random_below(seed, 1ULL << random_below(seed, 20));
	cpu_mask_add(&cpus, (int)around->cpu);
	if (!random_below(seed, rarity))
		query.cpus = &cpus;
	if (!random_below(seed, rarity))
		query.tasks = (struct task_filter){
			.pids = (random_below(seed, 2) ? &around->task.tid : &other->task.pid),
			.pid_count = 1};
	else if (around->comm && !random_below(seed, rarity))
		query.tasks = (struct task_filter){.comms = &around->comm, .comm_count = 1};

	CLEANUP(log_done) struct log got = {0}, expected = {0};
	const struct call_visitor visitor = logger(&got);
	size_t thread_count = calls_thread_count(subject->calls);

	assert_int_equal(calls_replay(subject->calls, &query, &visitor, NULL), 0);
	filter(&subject->whole, thread_count, &query, &expected);
	sort_by_thread(&got, thread_count);
	sort_by_thread(&expected, thread_count);
	assert_same(&got, &expected);
	if (query.call && !query_chooses_time(&query) && !query.cpus && !query_chooses_tasks(&query)) {
		assert_true(got.count >= 2);
		assert_branches_are_the_calls(subject, &call, &got);
	}
	return got.count;
}

static void try_queries(const char *path, struct call_options options, uint64_t seed, int count)
{
	CLEANUP(subject_done) struct subject subject = {0};
	size_t visits = 0;

	subject_open(&subject, path, options);
	assert_true(subject.whole.count > 0);
	assert_first_pass_has_every_call(&subject);
	while (count--)
		visits += try_random_query(&subject, &seed);
	assert_true(visits > 0);
}

/* The random machine. */

enum { TASKS = 30, DEEP = 14 };

static int32_t tid_of(size_t task)
{
	return 100 + (int32_t)task / 3 * 10 + (int32_t)task % 3;
}

#define ONE_OF(seed, ...)                                                                                    \
	((const char *const[]){__VA_ARGS__})[random_below(seed, sizeof((const char *const[]){__VA_ARGS__}) / \
									sizeof(const char *))]

/* `running` is by CPU. */
static void switch_at_random(int32_t *running, int cpu, int cpu_count, uint64_t *seed)
{
	int32_t tid = random_below(seed, 5) ? tid_of(random_below(seed, TASKS)) : 0;

	for (int i = 0; i < cpu_count; i++)
		if (running[i] == tid && (tid || i == cpu))
			return;
	switch_to(running[cpu] = tid);
	work(1);
}

static const char *random_function(uint64_t *seed)
{
	if (!is_in_kernel())
		return ONE_OF(seed, "parse", "walk", "hash", "copy");
	return ONE_OF(seed, "k:lock", "k:vfs_read", "k:schedule", "k:__x64_sys_read", "k:__x64_sys_write",
		      "k:common_interrupt", "k:exc_page_fault");
}

/* The two outermost calls of a stack stay. */
static void call_or_return(uint64_t *seed)
{
	uint64_t choice = random_below(seed, 100);

	if (stack_depth() > 2 && random_below(seed, 2ULL * DEEP) < stack_depth() + DEEP / 2) {
		leave();
	} else if (choice < 5) {
		enter_interrupt(ONE_OF(seed, "k:asm_sysvec_apic_timer_interrupt", "k:asm_exc_page_fault",
				       "k:asm_fred_entrypoint_kernel"));
	} else if (choice < 15 && !is_in_kernel()) {
		enter_syscall();
	} else if (choice < 20 && stack_depth() > 2) {
		enter(is_in_kernel() ? "k:__x86_indirect_thunk_rax" : "copy@plt");
		tail_call(random_function(seed));
	} else if (choice < 25) {
		enter(random_function(seed));
		tail_call(random_function(seed));
	} else if (choice == 25 && !random_below(seed, 4)) {
		enter(is_in_kernel() ? "k:missing" : "missing");
	} else {
		enter(random_function(seed));
	}
}

static void do_something_rare(uint64_t *seed)
{
	uint64_t choice = random_below(seed, 20);

	if (choice == 0)
		lose_trace();
	else if (choice < 4)
		take_sample();
	else if (choice < 6 && running_thread())
		rename_thread(ONE_OF(seed, "alice", "bob"));
	else if (choice < 10 && !is_in_kernel())
		swap_context();
	else if (choice < 16 && !is_in_kernel())
		set_jump();
	else if (!is_in_kernel())
		long_jump();
}

/* The trigger comes shortly before the end. */
static const char *run_random_machine(uint64_t seed, int cpu_count, int steps, bool traces_kernel)
{
	uint64_t calm = 20 << random_below(&seed, 6);
	int32_t running[SCRIPT_CPUS_MAX];

	script_begin(traces_kernel);
	for (size_t i = 0; i < TASKS; i++) {
		THREAD_IS_IN(tid_of(i), "_start", "main", "serve", "walk");
		if (i >= (size_t)cpu_count)
			THREAD_IS_IN(tid_of(i), "k:entry_SYSCALL_64", "k:__x64_sys_write", "k:schedule",
				     "k:__switch_to_asm");
	}
	for (int cpu = 0; cpu < cpu_count; cpu++) {
		start_cpu(cpu, running[cpu] = tid_of(cpu));
		work(random_below(&seed, 3));
	}
	for (int step = 0, cpu = 0; step < steps; step++) {
		if (!random_below(&seed, 10))
			on_cpu(cpu = (int)random_below(&seed, cpu_count));
		if (random_below(&seed, steps) < 10000)
			work(1);
		if (!random_below(&seed, 20))
			regain_trace();
		if (!random_below(&seed, 100))
			do_something_rare(&seed);
		else if (is_in_kernel() && !random_below(&seed, calm))
			switch_at_random(running, cpu, cpu_count, &seed);
		else
			call_or_return(&seed);
	}
	return script_end();
}

static uint64_t rounds(uint64_t usual)
{
	const char *text = getenv("ROUNDS");

	return text ? strtoull(text, NULL, 10) : usual;
}

/* An index that is short of room keeps a checkpoint only every few chunks. */
TEST(a_query_is_the_filtered_whole_replay)
{
	static const size_t index_sizes[] = {32 * MIB, 32 * MIB, 16 * KIB};

	for (uint64_t seed = 1; seed <= rounds(6); seed++)
		try_queries(run_random_machine(seed, 1 + (int)(seed % 4), 50000, seed % 5 != 4),
			    (struct call_options){.flow.threads = 1 + seed % 4,
						  .index_size = index_sizes[seed % 3]},
			    seed, 25);
}

TEST(so_it_is_where_many_cpus_pack_their_events)
{
	for (uint64_t seed = 101; seed <= 100 + rounds(1); seed++)
		try_queries(run_random_machine(seed, CPUS_FEW + 1, 100000, true),
			    (struct call_options){.flow.threads = 1 + seed % 3,
						  .index_size = seed % 2 ? 32 * MIB : MIB},
			    seed, 25);
}

TEST(so_it_is_with_a_decoder_that_cannot_seek)
{
	for (uint64_t seed = 201; seed <= 200 + rounds(1); seed++)
		try_queries(run_random_machine(seed, 2, 30000, true),
			    (struct call_options){.flow.decoder = DECODER_LIBIPT, .index_size = 32 * MIB},
			    seed, 15);
}

static char **recordings;

TEST(so_it_is_in_real_recordings)
{
	for (uint64_t i = 0; recordings[i]; i++) {
		print_message("%s\n", recordings[i]);
		try_queries(recordings[i],
			    (struct call_options){.flow.threads = 1 + i % 3,
						  .index_size = i % 2 ? MIB : 32 * MIB},
			    i, (int)rounds(20));
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest random_tests[] = {
		cmocka_unit_test(a_query_is_the_filtered_whole_replay),
		cmocka_unit_test(so_it_is_where_many_cpus_pack_their_events),
		cmocka_unit_test(so_it_is_with_a_decoder_that_cannot_seek),
	};
	const struct CMUnitTest real_tests[] = {cmocka_unit_test(so_it_is_in_real_recordings)};

	recordings = argv + 1;
	return argc > 1 ? cmocka_run_group_tests(real_tests, NULL, NULL)
			: cmocka_run_group_tests(random_tests, NULL, NULL);
}
