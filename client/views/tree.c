#include "client/views/tree.h"

#include "client/output.h"
#include "client/views/sampled.h"

/* Threads whose lines do not fit in 256 MiB wait for another replay. */
enum { LINES_MAX = 4 << 20 };

struct tree_thread {
	struct tree_lines lines;
	struct task_name name;
	bool callers_unknown;
	/* While it is not known when the thread went on: the number of that line, and the call it stopped in.
	 */
	size_t stop_line;
	uint64_t stop_serial;
};

struct tree {
	const struct view *view;
	struct tree_thread *threads;
	size_t first, end; /* the threads of this replay */
	size_t line_count;
	struct hashmap running; /* by CPU: the thread last seen there */
	struct tree_lines other_gaps;
};

static void tree_done(struct tree *tree)
{
	for (size_t i = tree->first; i < tree->end; i++)
		free(tree->threads[i].lines.lines);
	free(tree->threads);
	free(tree->other_gaps.lines);
	hashmap_done(&tree->running);
}

static void forget_thread(struct tree *tree, struct tree_thread *thread)
{
	tree->line_count -= thread->lines.count;
	free(thread->lines.lines);
	*thread = (struct tree_thread){0};
}

/* NULL if the thread is not for this replay. */
static struct tree_thread *gathered(const struct tree *tree, const struct thread *thread)
{
	return thread->index >= tree->first && thread->index < tree->end ? &tree->threads[thread->index]
									 : NULL;
}

static int append(struct tree *tree, struct tree_lines *lines, const struct tree_line *line)
{
	if (ARRAY_RESERVE(lines->lines, lines->capacity, lines->count + 1) < 0)
		return -ENOMEM;
	lines->lines[lines->count++] = *line;
	tree->line_count++;
	return 0;
}

static bool is_shallow(const struct tree *tree, unsigned depth)
{
	return !tree->view->cli->depth || depth < tree->view->cli->depth;
}

static unsigned depth_below(const struct thread *thread)
{
	return thread->top ? thread->top->depth + 1 : 0;
}

static int note_running(struct tree *tree, struct thread *thread)
{
	return hashmap_get(&tree->running, thread->cpu) == thread
		       ? 0
		       : hashmap_put(&tree->running, thread->cpu, thread);
}

static int enter(void *context, struct thread *thread, struct call *call)
{
	struct tree *tree = context;

	while (tree->line_count > LINES_MAX && tree->end > tree->first + 1)
		forget_thread(tree, &tree->threads[--tree->end]);
	if (note_running(tree, thread) < 0)
		return -ENOMEM;

	struct tree_thread *own = gathered(tree, thread);

	if (!own || !is_shallow(tree, call->depth))
		return 0;
	call->data = (void *)(own->lines.count + 1);
	return append(tree, &own->lines, &(struct tree_line){0});
}

/* The thread is not seen again with the stack that it stopped with. */
static void end_last_stop(struct tree_thread *own, uint64_t time)
{
	struct tree_line *line = &own->lines.lines[own->stop_line - 1];

	line->duration = saturating_sub(time, line->start);
	line->flags = CALL_UNFINISHED;
	own->stop_line = 0;
}

static int leave(void *context, struct thread *thread, struct call *call)
{
	struct tree *tree = context;
	struct tree_thread *own = gathered(tree, thread);
	size_t number = (size_t)call->data;

	if (!own)
		return 0;
	if (own->stop_line && own->stop_serial == call->serial && call->flags & CALL_UNFINISHED)
		end_last_stop(own, call->end);
	if (!number)
		return 0;
	/* A call that the filters refuse stays for the sake of what they let through below it. */
	if (call_view_wants(tree->view, thread, call)) {
		if (own->name.span.from != thread->name.span.from || !own->name.length)
			own->name = thread->name;
	} else if (own->lines.count == number || call->end < tree->view->since) {
		tree->line_count -= own->lines.count - (number - 1);
		own->lines.count = number - 1;
		if (own->stop_line >= number)
			own->stop_line = 0;
		return 0;
	}
	own->callers_unknown |= !call->depth && thread->callers_unknown;
	own->lines.lines[number - 1] = (struct tree_line){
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
	return 0;
}

static bool wants_thread(const struct tree *tree, const struct thread *thread)
{
	return call_view_wants_cpu(tree->view, thread->cpu) && view_wants_task(tree->view, &thread->name);
}

static int run(void *context, struct thread *thread, struct time_span span)
{
	struct tree *tree = context;
	struct tree_thread *own = gathered(tree, thread);

	if (own && own->stop_line) {
		struct tree_line *line = &own->lines.lines[own->stop_line - 1];

		line->duration = span.from < tree->view->since ? 0 : saturating_sub(span.from, line->start);
		line->cpu = (int16_t)thread->cpu;
		own->stop_line = 0;
	}
	if (note_running(tree, thread) < 0)
		return -ENOMEM;
	if (!own || !thread->top || !is_shallow(tree, depth_below(thread)) || !wants_thread(tree, thread))
		return 0;
	own->stop_line = own->lines.count + 1;
	own->stop_serial = thread->top->serial;
	return append(
		tree, &own->lines,
		&(struct tree_line){
			.type = LINE_OFF_CPU, .start = span.until, .depth = depth_below(thread), .cpu = -1});
}

/* Whatever the task filters say, since a gap may hide the very task that they ask for. */
static int gap(void *context, int cpu, uint64_t time, const struct gap *gap)
{
	struct tree *tree = context;
	const struct tree_line line = {.type = LINE_GAP, .start = time, .gap = *gap, .cpu = (int16_t)cpu};
	const struct thread *thread = hashmap_remove(&tree->running, cpu);

	if (time < tree->view->since || !call_view_wants_cpu(tree->view, cpu))
		return 0;
	if (!thread || thread->cpu != cpu || !wants_thread(tree, thread))
		return tree->first ? 0 : append(tree, &tree->other_gaps, &line);

	struct tree_thread *own = gathered(tree, thread);

	if (!own)
		return 0;
	own->name = thread->name;
	return append(tree, &own->lines, &line);
}

static int print_threads(struct tree *tree, struct tree_printer *printer)
{
	for (; tree->first < tree->end; tree->first++) {
		struct tree_thread *thread = &tree->threads[tree->first];

		if (thread->name.length && thread->lines.count) {
			int r = tree_print(printer, &thread->name, thread->callers_unknown, &thread->lines);

			if (r < 0)
				return r;
		}
		forget_thread(tree, thread);
	}
	return 0;
}

static int print_traced(struct view *view)
{
	CLEANUP(calls_freep) struct calls *calls = NULL;
	CLEANUP(tree_done) struct tree tree = {.view = view};
	CLEANUP(tree_printer_done) struct tree_printer printer = {.view = view};
	const struct call_visitor visitor = {
		.context = &tree, .enter = enter, .leave = leave, .run = run, .gap = gap};
	int r = call_view_open(view, &calls);

	if (r < 0)
		return r;
	tree.threads = calloc(calls_thread_count(calls) + 1, sizeof(*tree.threads));
	if (!tree.threads)
		return -ENOMEM;
	do {
		tree.end = calls_thread_count(calls);
		hashmap_done(&tree.running);
		tree.running = (struct hashmap){0};
		r = calls_replay(calls, &visitor, &view->error);
		if (r >= 0)
			r = print_threads(&tree, &printer);
	} while (r >= 0 && tree.first < calls_thread_count(calls));

	if (r >= 0 && !printer.started)
		cli_warn("%s: the trace shows no calls%s", view->path, call_view_filter_note(view));
	return r >= 0 && tree.other_gaps.count ? tree_print(&printer, NULL, false, &tree.other_gaps) : r;
}

static int print_tree(struct view *view)
{
	return call_view_is_sampled(view) ? sampled_tree(view) : print_traced(view);
}

int command_tree(const struct cli *cli)
{
	return view_run(cli, print_tree);
}
