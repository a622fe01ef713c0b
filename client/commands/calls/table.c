/* `lookback calls`: time by function. */
#include <inttypes.h>

#include "client/commands/calls/command.h"
#include "client/commands/json.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/hashmap.h"
#include "common/base/text.h"

struct row {
	const struct function *function;
	uint64_t count, cut, self, total, off_cpu;
};

/* Sums over the callees of a call that is under way. */
struct level {
	uint64_t wall, waiting, off_cpu;
	struct {
		uint64_t wall, own, off_cpu;
	} wanted;           /* their part that passes the filters */
	uint8_t interrupts; /* how many it is nested in */
};

struct stack {
	struct level *levels;
	size_t capacity;
};

struct table {
	struct call_pass pass;
	struct row *rows;
	struct stack *stacks;
	size_t stack_count;
	struct hashmap outermost; /* of each function's calls under way, so that recursion counts once */
};

static void table_done(struct table *table)
{
	for (size_t i = 0; table->stacks && i < table->stack_count; i++)
		free(table->stacks[i].levels);
	free(table->stacks);
	free(table->rows);
	hashmap_done(&table->outermost);
}

/* An interrupt's time is not that of the call it hit, so a function that is in both does not recurse. */
static uint64_t recursion_key(const struct thread *thread, const struct call *call, const struct level *level)
{
	return (uint64_t)thread->index << 40 | (uint64_t)level->interrupts << 32 | call->function->index;
}

static int enter(void *context, struct thread *thread, struct call *call)
{
	struct table *table = context;
	struct stack *stack = &table->stacks[thread->index];

	if (ARRAY_RESERVE(stack->levels, stack->capacity, (size_t)call->depth + 1) < 0)
		return -ENOMEM;

	struct level *level = &stack->levels[call->depth];

	*level = (struct level){.interrupts = (call->depth ? level[-1].interrupts : 0) +
					      call_kind_interrupts(call->kind)};

	uint64_t key = recursion_key(thread, call, level);

	if (hashmap_get(&table->outermost, key))
		return 0;
	call->data = table;
	return hashmap_put(&table->outermost, key, table);
}

static void add_to_caller(struct level *caller, const struct level *level, const struct call *call,
			  uint64_t wanted_wall)
{
	caller->wall += call->end - call->start;
	caller->waiting += call->off_cpu + call->idle;
	caller->off_cpu += call->off_cpu;
	caller->wanted.wall += wanted_wall;
	caller->wanted.own += call_kind_interrupts(call->kind) ? 0 : level->wanted.own;
	caller->wanted.off_cpu += level->wanted.off_cpu;
}

static int leave(void *context, struct thread *thread, struct call *call)
{
	struct table *table = context;
	const struct reading *reading = table->pass.reading;
	struct level *level = &table->stacks[thread->index].levels[call->depth];
	struct row *row = &table->rows[call->function->index];
	uint64_t wanted_wall = saturating_sub(call->end, MAX(call->start, reading->query.from));

	if (call_view_wants(reading, thread, call)) {
		uint64_t waiting = saturating_sub(call->off_cpu + call->idle, level->waiting);
		uint64_t self = saturating_sub(call->end - call->start, level->wall + waiting);
		/* Of a call that began before --last, no more counts than there has been time for since. */
		uint64_t room = saturating_sub(wanted_wall, level->wanted.wall);

		self = MIN(self, room);
		level->wanted.own += self;
		level->wanted.off_cpu += MIN(saturating_sub(call->off_cpu, level->off_cpu), room - self);
		row->self += self;
		if (!(call->flags & CALL_RESUMED) || call->start <= reading->query.from) {
			row->count++;
			row->cut += call->flags & CALL_CUT || call->start < reading->query.from;
		}
	}
	if (call->data) {
		hashmap_remove(&table->outermost, recursion_key(thread, call, level));
		row->total += level->wanted.own;
		row->off_cpu += level->wanted.off_cpu;
	}
	row->function = call->function;
	if (call->depth)
		add_to_caller(level - 1, level, call, wanted_wall);
	return 0;
}

static int compare_rows(const void *a, const void *b)
{
	const struct row *x = a, *y = b;

	if (x->self != y->self)
		return COMPARE(y->self, x->self);
	if (x->total != y->total)
		return COMPARE(y->total, x->total);
	return x->count != y->count ? COMPARE(y->count, x->count)
				    : COMPARE(x->function->index, y->function->index);
}

static int print_json(const struct table *table, size_t count)
{
	json_t *list = json_array();

	for (const struct row *row = table->rows;
	     row < table->rows + call_view_rows(table->pass.reading, count); row++) {
		const struct mapping *mapping = row->function->mapping;

		list = array_with(list, json_pack("{s:o, s:o, s:I, s:I, s:I, s:I, s:I}", "function",
						  text_json(row->function->label), "object",
						  text_json(mapping ? mapping->map->name : NULL), "calls",
						  (json_int_t)row->count, "cut", (json_int_t)row->cut, "self",
						  (json_int_t)row->self, "total", (json_int_t)row->total,
						  "off_cpu", (json_int_t)row->off_cpu));
	}
	return output_json(json_pack("{s:s, s:I, s:o}", "from", "trace", "gaps", (json_int_t)table->pass.gaps,
				     "functions", list),
			   false);
}

static void print_text(const struct table *table, size_t count)
{
	size_t shown = call_view_rows(table->pass.reading, count);
	uint64_t calls = 0, busy = 0;

	for (size_t i = 0; i < count; i++) {
		calls += table->rows[i].count;
		busy += table->rows[i].self;
	}
	terminal_line("%" PRIu64 " call%s of %zu function%s, %s on a CPU", calls, plural(calls), count,
		      plural(count), TEXT_DURATION(busy));
	call_pass_print_gaps(&table->pass);
	if (count)
		terminal_line("%s%s%s",
			      STYLED(STYLE_BOLD, "    self          total   off-cpu     calls  function"));
	for (const struct row *row = table->rows; row < table->rows + shown && !output_failed(); row++)
		terminal_line("%8s %5.1f%% %8s %9s %9" PRIu64 "  %s", TEXT_DURATION(row->self),
			      busy ? 100.0 * (double)row->self / (double)busy : 0, TEXT_DURATION(row->total),
			      row->off_cpu ? TEXT_DURATION(row->off_cpu) : "-", row->count,
			      row->function->label);
	call_view_print_rest(shown, count);
}

int calls_by_function(struct reading *reading, struct calls *calls)
{
	CLEANUP(table_done)
	struct table table = {
		.pass.reading = reading,
		.rows = calloc(calls_function_count(calls) + 1, sizeof(*table.rows)),
		.stacks = calloc(calls_thread_count(calls) + 1, sizeof(*table.stacks)),
		.stack_count = calls_thread_count(calls),
	};
	const struct call_visitor visitor = {
		.context = &table, .enter = enter, .leave = leave, .gap = call_pass_count_gap};
	size_t count = 0;

	if (!table.rows || !table.stacks)
		return -ENOMEM;

	int r = calls_replay(calls, &visitor, &reading->error);

	if (r < 0)
		return r;
	for (size_t i = 0; i < calls_function_count(calls); i++)
		if (table.rows[i].count || table.rows[i].total)
			table.rows[count++] = table.rows[i];
	qsort(table.rows, count, sizeof(*table.rows), compare_rows);
	if (reading->cli->json)
		return print_json(&table, count);
	print_text(&table, count);
	return 0;
}
