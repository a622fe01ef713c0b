#include "lib/analysis/calls/tree.h"

#include "client/commands/sampled.h"
#include "client/heap.h"
#include "client/tty/output.h"
#include "lib/input/samples.h"

/* Past it, lines go to a temporary file. Many CPUs leave less room for them. */
#define LINES_MEMORY_MAX(cpu_count) ((cpu_count) <= CPUS_FEW ? 96 * MIB : 32 * MIB)

struct tree_thread {
	struct tree_lines lines;
	struct task_name name;
	bool callers_unknown;
	/* While it is not known when the thread went on: that line, its number, and the call it stopped in.
	 */
	struct tree_line stop;
	size_t stop_line;
	uint64_t stop_serial;
};

struct tree {
	const struct reading *reading;
	struct error error;
	struct tree_store store;
	size_t memory_max;
	struct tree_thread *threads;
	size_t thread_count;
	struct hashmap running; /* by CPU: the thread last seen there */
	struct tree_lines other_gaps;
};

static void tree_done(struct tree *tree)
{
	for (size_t i = 0; i < tree->thread_count; i++)
		tree_lines_done(&tree->threads[i].lines);
	free(tree->threads);
	tree_lines_done(&tree->other_gaps);
	tree_store_done(&tree->store);
	hashmap_done(&tree->running);
}

static int spill(struct tree *tree)
{
	int r = tree_lines_spill(&tree->other_gaps, &tree->error);

	for (size_t i = 0; r >= 0 && i < tree->thread_count; i++)
		r = tree_lines_spill(&tree->threads[i].lines, &tree->error);
	heap_give_back();
	return r;
}

static inline int make_room(struct tree *tree)
{
	return unlikely(tree->store.memory > tree->memory_max) ? spill(tree) : 0;
}

static inline int reserve(struct tree *tree, struct tree_lines *lines)
{
	int r = make_room(tree);

	return r < 0 ? r : tree_lines_reserve(lines, &tree->error);
}

/* This takes memory too, if the line had gone to the file. */
static inline int set(struct tree *tree, struct tree_lines *lines, size_t index, const struct tree_line *line)
{
	int r = make_room(tree);

	return r < 0 ? r : tree_lines_set(lines, index, line, &tree->error);
}

static int append(struct tree *tree, struct tree_lines *lines, const struct tree_line *line)
{
	int r = reserve(tree, lines);

	return r < 0 ? r : set(tree, lines, lines->count - 1, line);
}

static bool is_shallow(const struct tree *tree, unsigned depth)
{
	return !tree->reading->cli->depth || depth < tree->reading->cli->depth;
}

static unsigned depth_below(const struct thread *thread)
{
	return thread->top ? thread->top->depth + 1 : 0;
}

static inline int note_running(struct tree *tree, struct thread *thread)
{
	return hashmap_get(&tree->running, thread->cpu) == thread
		       ? 0
		       : hashmap_put(&tree->running, thread->cpu, thread);
}

static int enter(void *context, struct thread *thread, struct call *call)
{
	struct tree *tree = context;
	struct tree_thread *own = &tree->threads[thread->index];

	if (note_running(tree, thread) < 0)
		return -ENOMEM;
	if (!is_shallow(tree, call->depth))
		return 0;
	call->data = (void *)(own->lines.count + 1);
	return reserve(tree, &own->lines);
}

static int end_stop(struct tree *tree, struct tree_thread *own)
{
	size_t index = own->stop_line - 1;

	own->stop_line = 0;
	return set(tree, &own->lines, index, &own->stop);
}

static int leave(void *context, struct thread *thread, struct call *call)
{
	struct tree *tree = context;
	struct tree_thread *own = &tree->threads[thread->index];
	size_t number = (size_t)call->data;

	/* The thread is not seen again with the stack that it stopped with. */
	if (own->stop_line && own->stop_serial == call->serial && call->flags & CALL_UNFINISHED) {
		own->stop.duration = saturating_sub(call->end, own->stop.start);
		own->stop.flags = CALL_UNFINISHED;

		int r = end_stop(tree, own);

		if (r < 0)
			return r;
	}
	if (!number)
		return 0;
	/* A call that the filters refuse stays for the sake of what they let through below it. */
	if (call_view_wants(tree->reading, thread, call)) {
		if (own->name.span.from != thread->name.span.from || !own->name.length)
			own->name = thread->name;
	} else if (own->lines.count == number || call->end < tree->reading->query.from) {
		tree_lines_cut(&own->lines, number - 1);
		if (own->stop_line >= number)
			own->stop_line = 0;
		return 0;
	}
	own->callers_unknown |= !call->depth && thread->callers_unknown;

	const struct tree_line line = {
		.start = call->start,
		.duration = call->end - call->start,
		.function = call->function,
		.event = call->kind == CALL_FUNCTION ? NULL : call->event,
		.off_cpu = call->off_cpu,
		.interrupted = call->interrupted,
		.idle = call->idle,
		.depth = call->depth,
		.cpu = (int16_t)call->cpu,
		.kind = call->kind,
		.flags = call->flags,
	};

	return set(tree, &own->lines, number - 1, &line);
}

static bool wants_thread(const struct tree *tree, const struct thread *thread)
{
	return call_view_wants_cpu(tree->reading, thread->cpu) &&
	       query_has_task(&tree->reading->query, &thread->name);
}

static int run(void *context, struct thread *thread, struct time_span span)
{
	struct tree *tree = context;
	struct tree_thread *own = &tree->threads[thread->index];
	int r = note_running(tree, thread);

	if (r >= 0 && own->stop_line) {
		own->stop.duration = span.from < tree->reading->query.from
					     ? 0
					     : saturating_sub(span.from, own->stop.start);
		own->stop.cpu = (int16_t)thread->cpu;
		r = end_stop(tree, own);
	}
	if (r < 0 || !thread->top || !is_shallow(tree, depth_below(thread)) || !wants_thread(tree, thread))
		return r;
	own->stop = (struct tree_line){
		.type = LINE_OFF_CPU, .start = span.until, .depth = depth_below(thread), .cpu = -1};
	own->stop_line = own->lines.count + 1;
	own->stop_serial = thread->top->serial;
	return append(tree, &own->lines, &own->stop);
}

/* Whatever the task filters say, since a gap may hide the very task that they ask for. */
static int gap(void *context, int cpu, uint64_t time, const struct gap *gap)
{
	struct tree *tree = context;
	const struct tree_line line = {.type = LINE_GAP, .start = time, .gap = *gap, .cpu = (int16_t)cpu};
	const struct thread *thread = hashmap_remove(&tree->running, cpu);

	if (time < tree->reading->query.from || !call_view_wants_cpu(tree->reading, cpu))
		return 0;
	if (!thread || thread->cpu != cpu || !wants_thread(tree, thread))
		return append(tree, &tree->other_gaps, &line);

	struct tree_thread *own = &tree->threads[thread->index];

	own->name = thread->name;
	return append(tree, &own->lines, &line);
}

static int print_threads(struct tree *tree, struct reading *reading)
{
	CLEANUP(freep) struct tree_section *sections = calloc(tree->thread_count + 1, sizeof(*sections));
	size_t count = 0;

	if (!sections)
		return -ENOMEM;
	for (struct tree_thread *thread = tree->threads; thread < tree->threads + tree->thread_count;
	     thread++)
		if (thread->name.length && thread->lines.count)
			sections[count++] =
				(struct tree_section){&thread->name, thread->callers_unknown, &thread->lines};
	if (!count)
		cli_warn("%s: the trace shows no calls%s", reading->reader->path,
			 call_view_filter_note(reading));
	if (tree->other_gaps.count)
		sections[count++] = (struct tree_section){.lines = &tree->other_gaps};
	return tree_print(reading, sections, count);
}

static int print_traced(struct reading *reading, enum flow_detail first_detail)
{
	CLEANUP(calls_freep) struct calls *calls = NULL;
	CLEANUP(tree_done)
	struct tree tree = {.reading = reading, .store.fd = -1, .other_gaps.store = &tree.store};
	const struct call_visitor visitor = {
		.context = &tree, .enter = enter, .leave = leave, .run = run, .gap = gap};
	int r = call_view_open_with(reading, first_detail, NULL, NULL, &calls);

	if (r < 0)
		return r;
	tree.memory_max = LINES_MEMORY_MAX(reading->recording->manifest.cpu_count);
	tree.threads = calloc(calls_thread_count(calls) + 1, sizeof(*tree.threads));
	if (!tree.threads)
		return -ENOMEM;
	for (; tree.thread_count < calls_thread_count(calls); tree.thread_count++)
		tree.threads[tree.thread_count].lines.store = &tree.store;
	r = calls_replay(calls, &visitor, &reading->error);
	if (*tree.error.text)
		reading->error = tree.error;
	return r < 0 ? r : print_threads(&tree, reading);
}

static int keep_all(void *context UNUSED, size_t cpu_index UNUSED, uint64_t *since)
{
	*since = 0;
	return 0;
}

static int print_tree(struct reading *reading)
{
	int r = samples_sift(reading->recording, call_view_is_sampled(reading) ? keep_all : NULL, NULL);

	if (r < 0)
		return r;
	if (call_view_is_sampled(reading))
		return sampled_tree(reading);

	/* An outline nearly always shows the same callers, and nothing is printed before that is certain. */
	r = print_traced(reading, DETAIL_OUTLINE);
	if (r != -ESTALE)
		return r;
	reading->error = (struct error){0};
	return print_traced(reading, DETAIL_CALLS);
}

int command_tree(const struct cli *cli)
{
	return reading_run_without_stacks(cli, print_tree);
}
