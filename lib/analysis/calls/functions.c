#include "lib/analysis/calls/functions.h"

#include "common/base/hashmap.h"
#include "lib/analysis/calls/list.h"

/* A call that is under way, with its callees so far. */
struct level {
	uint64_t own, off_cpu;
	uint8_t interrupts; /* how many it is nested in */
};

struct levels {
	struct level *by_depth;
	size_t capacity;
};

struct builder {
	const struct query *query;
	struct function_table *table; /* its rows are by function until the end */
	size_t row_count, row_capacity;
	struct levels *threads;
	size_t thread_count;
	struct hashmap outermost; /* of each function's calls under way, so that recursion counts once */
};

static void builder_done(struct builder *builder)
{
	for (size_t i = 0; builder->threads && i < builder->thread_count; i++)
		free(builder->threads[i].by_depth);
	free(builder->threads);
	hashmap_done(&builder->outermost);
}

void function_table_done(struct function_table *table)
{
	free(table->rows);
}

static struct level *top_level(const struct builder *builder, const struct thread *thread)
{
	return &builder->threads[thread->index].by_depth[thread->top->depth];
}

/* An interrupt's time is not that of the call it hit, so a function that is in both does not recurse. */
static uint64_t recursion_key(const struct thread *thread, const struct call *call, const struct level *level)
{
	return (uint64_t)thread->index << 40 | (uint64_t)level->interrupts << 32 | call->function->index;
}

/* A replay meets inlined functions that the first pass did not. */
static int reserve_row(struct builder *builder, size_t index)
{
	if (index < builder->row_count)
		return 0;
	if (ARRAY_RESERVE(builder->table->rows, builder->row_capacity, index + 1) < 0)
		return -ENOMEM;
	while (builder->row_count <= index)
		builder->table->rows[builder->row_count++] = (struct function_row){0};
	return 0;
}

static int enter(void *context, struct thread *thread, struct call *call)
{
	struct builder *builder = context;
	struct levels *levels = &builder->threads[thread->index];

	if (ARRAY_RESERVE(levels->by_depth, levels->capacity, (size_t)call->depth + 1) < 0 ||
	    reserve_row(builder, call->function->index) < 0)
		return -ENOMEM;

	struct level *level = top_level(builder, thread);

	*level = (struct level){.interrupts = (call->depth ? level[-1].interrupts : 0) +
					      call_kind_interrupts(call->kind)};

	uint64_t key = recursion_key(thread, call, level);

	if (hashmap_get(&builder->outermost, key))
		return 0;
	call->data = builder;
	return hashmap_put(&builder->outermost, key, builder);
}

static int spend(void *context, struct thread *thread, struct time_span span, bool halted)
{
	const struct builder *builder = context;
	uint64_t time = halted ? 0 : span.until - span.from;

	builder->table->rows[thread->top->function->index].self += time;
	top_level(builder, thread)->own += time;
	return 0;
}

static int wait(void *context, struct thread *thread, struct time_span span, int next_cpu UNUSED)
{
	const struct builder *builder = context;

	top_level(builder, thread)->off_cpu +=
		MIN(span.until, builder->query->until) - MAX(span.from, builder->query->from);
	return 0;
}

static int leave(void *context, struct thread *thread, struct call *call)
{
	struct builder *builder = context;
	const struct query *query = builder->query;
	struct function_row *row = &builder->table->rows[call->function->index];
	struct level *level = top_level(builder, thread);

	row->function = call->function;
	if (query_has_call(query, thread, call) &&
	    (!(call->flags & CALL_RESUMED) || call->start <= query->from)) {
		row->count++;
		row->cut += call->flags & CALL_CUT || call->start < query->from || call->end > query->until;
	}
	if (call->data) {
		hashmap_remove(&builder->outermost, recursion_key(thread, call, level));
		row->total += level->own;
		row->off_cpu += level->off_cpu;
	}
	if (call->depth) {
		level[-1].own += call_kind_interrupts(call->kind) ? 0 : level->own;
		level[-1].off_cpu += level->off_cpu;
	}
	return 0;
}

static int count_gap(void *context, struct thread *thread UNUSED, int cpu UNUSED, uint64_t time UNUSED,
		     const struct gap *gap UNUSED)
{
	((struct builder *)context)->table->gaps++;
	return 0;
}

static int compare_rows(const void *a, const void *b)
{
	const struct function_row *x = a, *y = b;

	if (x->self != y->self)
		return COMPARE(y->self, x->self);
	if (x->total != y->total)
		return COMPARE(y->total, x->total);
	return COMPARE(y->count, x->count) ?: COMPARE(x->function->index, y->function->index);
}

int function_table_make(struct reader *reader, const struct query *query, struct function_table *table,
			struct error *error)
{
	CLEANUP(builder_done) struct builder builder = {.query = query, .table = table};
	const struct call_visitor visitor = {.context = &builder,
					     .enter = enter,
					     .leave = leave,
					     .spend = spend,
					     .wait = wait,
					     .gap = count_gap};
	int r = reader_index_calls(reader, error);

	if (r < 0)
		return r;
	builder.thread_count = calls_thread_count(reader->calls);
	builder.threads = calloc(builder.thread_count + 1, sizeof(*builder.threads));
	r = builder.threads && reserve_row(&builder, calls_function_count(reader->calls)) >= 0
		    ? reader_replay(reader, query, &visitor, error)
		    : -ENOMEM;
	if (r < 0)
		return r;
	for (size_t i = 0; i < builder.row_count; i++)
		if (table->rows[i].count || table->rows[i].total)
			table->rows[table->count++] = table->rows[i];
	qsort(table->rows, table->count, sizeof(*table->rows), compare_rows);
	return 0;
}
