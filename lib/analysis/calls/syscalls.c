#include "lib/analysis/calls/syscalls.h"

#include "lib/analysis/calls/paths.h"

struct builder {
	struct syscall_table *table;
	struct call_profile *profiles; /* by thread: of the outermost system call that it is in, or empty */
	size_t thread_count;
};

static void builder_done(struct builder *builder)
{
	for (size_t i = 0; builder->profiles && i < builder->thread_count; i++)
		call_profile_done(&builder->profiles[i]);
	free(builder->profiles);
}

void syscall_table_done(struct syscall_table *table)
{
	free(table->rows);
}

static int enter(void *context, struct thread *thread, struct call *call)
{
	struct call_profile *profile = &((struct builder *)context)->profiles[thread->index];

	if (!profile->count && call->kind == CALL_SYSCALL)
		call->data = profile;
	return profile->count || call->data ? call_profile_enter(profile, call) : 0;
}

static const char *mostly_in(const struct call_profile *profile)
{
	bool preempted;
	uint32_t node = call_profile_stopped_in(profile, call_profile_mostly_in(profile, 0, MEASURE_WALL),
						&preempted);

	if (preempted)
		return "(preempted)";
	return node ? path_name(&profile->nodes[node]) : NULL;
}

static int leave(void *context, struct thread *thread, struct call *call)
{
	const struct builder *builder = context;
	struct call_profile *profile = &builder->profiles[thread->index];

	if (profile->count)
		call_profile_leave(profile, call);
	if (!call->data)
		return 0;

	struct syscall_row *row =
		bsearch(&(struct call_record){.id = call_id_of(thread, call)}, builder->table->rows,
			builder->table->count, sizeof(*row), call_record_compare_start);

	if (row)
		row->mostly_in = mostly_in(profile);
	call_profile_done(profile);
	return 0;
}

/* A system call passes as a whole, so the replay must cover all of each. */
static int find_where_time_went(struct reader *reader, struct syscall_table *table, struct error *error)
{
	CLEANUP(builder_done) struct builder builder = {table, NULL, calls_thread_count(reader->calls)};
	struct query query = query_all(reader->recording);

	query.from = table->rows->record.id.start;
	query.until = 0;
	for (size_t i = 0; i < table->count; i++)
		query.until = MAX(query.until, table->rows[i].record.id.end);
	builder.profiles = calloc(builder.thread_count + 1, sizeof(*builder.profiles));
	if (!builder.profiles)
		return -ENOMEM;
	return reader_replay(reader, &query,
			     &(struct call_visitor){.context = &builder, .enter = enter, .leave = leave},
			     error);
}

int syscall_table_make(struct reader *reader, const struct query *query, struct syscall_table *table,
		       struct error *error)
{
	CLEANUP(call_list_done) struct call_list list = {0};
	int r = call_list_find(reader, query, (struct call_subject){.is_syscall = true}, &list, error);

	table->gaps = list.gaps;
	if (r < 0 || !list.count)
		return r;
	table->rows = calloc(list.count, sizeof(*table->rows));
	if (!table->rows)
		return -ENOMEM;
	for (; table->count < list.count; table->count++)
		table->rows[table->count].record = list.records[table->count];
	call_list_done(&list);
	r = find_where_time_went(reader, table, error);
	qsort(table->rows, table->count, sizeof(*table->rows), call_record_compare_wall);
	return r;
}
