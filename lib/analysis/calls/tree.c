#include "lib/analysis/calls/tree.h"

#include "lib/analysis/calls/list.h"

/* Past it, lines go to a temporary file. Many CPUs leave less room for them. */
#define LINES_MEMORY_MAX(cpu_count) ((cpu_count) <= CPUS_FEW ? 96 * MIB : 32 * MIB)

struct tree_thread {
	struct tree_lines lines;
	struct task_name name;
	bool callers_unknown;
	unsigned depth; /* how many calls on its stack are of the code that is asked for */
};

struct builder {
	struct call_tree *tree;
	const struct query *query;
	const struct tree_options *options;
	size_t memory_max;
	struct error error;
};

void call_tree_free(struct call_tree *tree)
{
	if (!tree)
		return;
	for (size_t i = 0; i < tree->thread_count; i++)
		tree_lines_done(&tree->threads[i].lines);
	free(tree->threads);
	free(tree->sections);
	tree_lines_done(&tree->other_gaps);
	tree_store_done(&tree->store);
	calls_free(tree->own_calls);
	free(tree);
}

static int spill(struct builder *builder)
{
	struct call_tree *tree = builder->tree;
	int r = tree_lines_spill(&tree->other_gaps, &builder->error);

	for (size_t i = 0; r >= 0 && i < tree->thread_count; i++)
		r = tree_lines_spill(&tree->threads[i].lines, &builder->error);
	if (builder->options->after_spill)
		builder->options->after_spill();
	return r;
}

static inline int make_room(struct builder *builder)
{
	return unlikely(builder->tree->store.memory > builder->memory_max) ? spill(builder) : 0;
}

static inline int reserve(struct builder *builder, struct tree_lines *lines)
{
	int r = make_room(builder);

	return r < 0 ? r : tree_lines_reserve(lines, &builder->error);
}

/* This takes memory too, if the line had gone to the file. */
static inline int set(struct builder *builder, struct tree_lines *lines, size_t index,
		      const struct tree_line *line)
{
	int r = make_room(builder);

	return r < 0 ? r : tree_lines_set(lines, index, line, &builder->error);
}

static int append(struct builder *builder, struct tree_lines *lines, const struct tree_line *line)
{
	int r = reserve(builder, lines);

	return r < 0 ? r : set(builder, lines, lines->count - 1, line);
}

static bool is_shallow(const struct builder *builder, unsigned depth)
{
	return !builder->options->depth || depth < builder->options->depth;
}

static bool has_code(const struct builder *builder, const struct call *call)
{
	return call->function->in_kernel ? !builder->options->without_kernel
					 : !builder->options->without_user;
}

static int enter(void *context, struct thread *thread, struct call *call)
{
	struct builder *builder = context;
	struct tree_thread *own = &builder->tree->threads[thread->index];

	if (!has_code(builder, call) || !is_shallow(builder, own->depth++))
		return 0;
	call->data = (void *)(own->lines.count + 1);
	return reserve(builder, &own->lines);
}

static int leave(void *context, struct thread *thread, struct call *call)
{
	struct builder *builder = context;
	struct tree_thread *own = &builder->tree->threads[thread->index];
	size_t number = (size_t)call->data;

	own->depth -= has_code(builder, call);
	if (!number)
		return 0;

	bool passes = query_has_call(builder->query, thread, call);

	/* A call that the query refuses stays for the sake of what it lets through below it. */
	if (call->end - call->start < builder->options->min_duration ||
	    (!passes && own->lines.count == number)) {
		tree_lines_cut(&own->lines, number - 1);
		return 0;
	}
	if (passes && (own->name.span.from != thread->name.span.from || !own->name.length))
		own->name = thread->name;
	own->callers_unknown |= !call->depth && thread->callers_unknown;

	const struct tree_line line = {
		.start = call->start,
		.duration = call->end - call->start,
		.function = call->function,
		.event = call->kind == CALL_FUNCTION ? NULL : call->event,
		.off_cpu = call->off_cpu,
		.interrupted = call->interrupted,
		.idle = call->idle,
		.depth = own->depth,
		.cpu = (int16_t)call->cpu,
		.kind = call->kind,
		.flags = call->flags,
	};

	return set(builder, &own->lines, number - 1, &line);
}

static int wait(void *context, struct thread *thread, struct time_span span, int next_cpu)
{
	struct builder *builder = context;
	struct tree_thread *own = &builder->tree->threads[thread->index];
	const struct tree_line line = {.type = LINE_OFF_CPU,
				       .start = span.from,
				       .duration = span.until - span.from,
				       .depth = own->depth,
				       .cpu = (int16_t)next_cpu,
				       .flags = next_cpu < 0 ? CALL_UNFINISHED : 0};

	if (!own->depth || !is_shallow(builder, own->depth) || line.duration < builder->options->min_duration)
		return 0;
	if (!own->name.length)
		own->name = thread->name;
	return append(builder, &own->lines, &line);
}

static int gap(void *context, struct thread *thread, int cpu, uint64_t time, const struct gap *gap)
{
	struct builder *builder = context;
	const struct tree_line line = {.type = LINE_GAP, .start = time, .gap = *gap, .cpu = (int16_t)cpu};

	if (!thread)
		return append(builder, &builder->tree->other_gaps, &line);

	struct tree_thread *own = &builder->tree->threads[thread->index];

	own->name = thread->name;
	return append(builder, &own->lines, &line);
}

static int list_sections(struct call_tree *tree)
{
	tree->sections = calloc(tree->thread_count + 1, sizeof(*tree->sections));
	if (!tree->sections)
		return -ENOMEM;
	for (struct tree_thread *thread = tree->threads; thread < tree->threads + tree->thread_count;
	     thread++)
		if (thread->name.length && thread->lines.count)
			tree->sections[tree->count++] =
				(struct tree_section){&thread->name, thread->callers_unknown, &thread->lines};
	if (tree->other_gaps.count)
		tree->sections[tree->count++] = (struct tree_section){.lines = &tree->other_gaps};
	return 0;
}

static int gather(struct builder *builder, struct calls *calls, struct error *error)
{
	const struct call_visitor visitor = {
		.context = builder, .enter = enter, .leave = leave, .wait = wait, .gap = gap};
	struct call_tree *tree = builder->tree;

	tree->threads = calloc(calls_thread_count(calls) + 1, sizeof(*tree->threads));
	if (!tree->threads)
		return -ENOMEM;
	for (; tree->thread_count < calls_thread_count(calls); tree->thread_count++)
		tree->threads[tree->thread_count].lines.store = &tree->store;

	int r = calls_replay(calls, builder->query, &visitor, error);

	if (*builder->error.text && error)
		*error = builder->error;
	return r < 0 ? r : list_sections(tree);
}

static int make(struct reader *reader, const struct query *query, const struct tree_options *options,
		bool outlined, struct call_tree **result, struct error *error)
{
	CLEANUP(call_tree_freep) struct call_tree *tree = calloc(1, sizeof(*tree));
	struct builder builder = {tree, query, options,
				  .memory_max = LINES_MEMORY_MAX(reader->recording->manifest.cpu_count)};

	if (!tree)
		return -ENOMEM;
	*tree = (struct call_tree){.store.fd = -1, .other_gaps.store = &tree->store};

	int r = outlined ? reader_outline_calls(reader, &tree->own_calls, error)
			 : reader_index_calls(reader, error);

	if (r >= 0)
		r = gather(&builder, tree->own_calls ?: reader->calls, error);
	if (r >= 0)
		*result = TAKE_PTR(tree);
	return r;
}

int call_tree_make(struct reader *reader, const struct query *query, const struct tree_options *options,
		   struct call_tree **result, struct error *error)
{
	/* A replay of everything needs no index, and notices the rare outline that shows other callers. */
	if (!reader->calls && query_is_all(query) && !query->inlined) {
		struct error own = {0};
		int r = make(reader, query, options, true, result, &own);

		if (r < 0 && r != -ESTALE && error)
			*error = own;
		if (r != -ESTALE)
			return r;
	}
	return make(reader, query, options, false, result, error);
}
