#include "lib/analysis/source/lines.h"

#include "lib/trace/instruction-data.h"

enum listing { LISTED_NOT, LISTED_IF_RARE, LISTED_WHOLE };

enum { STATEMENTS_MAX = 64 };

/*
 * A compiler may run an instruction of a line early, in case that line is reached. So a line counts only
 * where a path comes by the start of its statement, or branches in it.
 */
struct statement {
	struct source_line line;
	const struct path *last; /* that did */
};

/* The rows of a leg in their order, with none twice in a row. */
struct leg_rows {
	struct line_row *branch;  /* that of its last instruction; NULL if that has none */
	struct buffer statements; /* pointers to those that it reaches */
	size_t count;
	struct line_row *rows[];
};

/* What a walk along a path keeps for each real call. */
struct level {
	struct line_row *last;
	struct line_row *condition; /* it has branched, and no other line has run since */
	bool has_own_branch;
};

struct builder {
	const struct paths *paths;
	const struct path *subject;
	struct call_lines *lines;
	uint8_t *listings;      /* by function */
	struct leg_rows **legs; /* by leg; NULL until it is needed */
	struct hashmap statements;
	struct level *levels;
	size_t level_capacity, groups_met;
};

static void leg_rows_free(struct leg_rows *rows)
{
	if (rows)
		buffer_done(&rows->statements);
	free(rows);
}

DEFINE_CLEANUP(struct leg_rows *, leg_rows_free)

static void builder_done(struct builder *builder)
{
	for (size_t i = 0; builder->legs && i < builder->paths->leg_count; i++)
		leg_rows_free(builder->legs[i]);
	hashmap_done_free(&builder->statements);
	free(builder->legs);
	free(builder->listings);
	free(builder->levels);
}

void call_lines_done(struct call_lines *lines)
{
	struct hashmap_entry *entry;

	for (size_t position = 0; (entry = hashmap_next(&lines->all_rows, &position));)
		for (struct line_way *way = ((struct line_row *)entry->value)->ways, *next; way; way = next) {
			next = way->next;
			free(way);
		}
	hashmap_done_free(&lines->all_rows);
	hashmap_done_free(&lines->groups);
	free(lines->rows);
}

static uint64_t key_of(const void *owner, struct source_line line, uint64_t more)
{
	return (((uintptr_t)owner * 0x9e3779b97f4a7c15 + (uintptr_t)line.file) * 0x9e3779b97f4a7c15 + more) *
		       31 +
	       (unsigned)line.number;
}

static void *add_copy(struct hashmap *map, uint64_t key, const void *model, size_t size)
{
	void *copy = malloc(size);

	if (copy && hashmap_put(map, key, copy) == 0)
		return memcpy(copy, model, size);
	free(copy);
	return NULL;
}

static struct line_group *get_group(struct call_lines *lines, struct line_group model)
{
	uint64_t key = key_of(model.caller, model.call, (uintptr_t)model.label);
	struct line_group *group;

	return HASHMAP_FIND(&lines->groups, key, group,
			    group->caller == model.caller && group->label == model.label &&
				    source_line_equal(group->call, model.call))
		       ?: add_copy(&lines->groups, key, &model, sizeof(model));
}

/* The compiler's copies of one inlined call share a group. */
static struct line_group *group_of(const struct builder *builder, const struct leg *leg,
				   const struct source_scope *scope)
{
	struct symbolizer *symbolizer = builder->paths->reader->symbolizer;
	const struct function *root = builder->subject->record->id.function;
	struct line_group model = {.label = leg->function->label,
				   .is_whole = builder->listings[leg->function->index] == LISTED_WHOLE};
	const struct source_scope *inlined[SCOPE_DEPTH_MAX];
	size_t count = 0;

	for (; scope && scope->caller; scope = scope->caller) {
		if (root->is_inlined && streq(symbolize_inlined(symbolizer, scope)->text, root->label)) {
			model = (struct line_group){.label = root->label, .is_whole = true};
			break;
		}
		inlined[count++] = scope;
	}

	struct line_group *group = get_group(builder->lines, model);

	while (group && count--)
		group = get_group(builder->lines,
				  (struct line_group){group,
						      symbolize_inlined(symbolizer, inlined[count])->text,
						      inlined[count]->call, .is_whole = model.is_whole});
	return group;
}

static struct line_row *get_row(const struct builder *builder, const struct leg *leg,
				struct source_place place, uint64_t offset)
{
	const struct line_row model = {group_of(builder, leg, place.scope), place.scope, place.line,
				       .offset = offset};
	uint64_t key = key_of(model.group, model.line, offset);
	struct line_row *row;

	if (!model.group)
		return NULL;
	return HASHMAP_FIND(&builder->lines->all_rows, key, row,
			    row->group == model.group && source_line_equal(row->line, model.line) &&
				    row->offset == offset)
		       ?: add_copy(&builder->lines->all_rows, key, &model, sizeof(model));
}

static struct statement *get_statement(struct builder *builder, struct source_line line)
{
	uint64_t key = key_of(NULL, line, 0);
	struct statement *statement;

	return HASHMAP_FIND(&builder->statements, key, statement, source_line_equal(statement->line, line))
		       ?: add_copy(&builder->statements, key, &(struct statement){line, NULL},
				   sizeof(*statement));
}

static bool add_statements(struct builder *builder, const struct range_walk *walk, struct source_place place,
			   struct leg_rows *rows)
{
	struct reader *reader = builder->paths->reader;
	const struct source_line own =
		symbolize_source(walk->symbolizer, walk->pid, walk->address, walk->range->time).line;
	struct source_line lines[STATEMENTS_MAX + 1];
	size_t count = debug_info_statements(
		reader->debug, symbolizer_code(walk->symbolizer, walk->pid, walk->address, walk->range->time),
		walk->address, lines, STATEMENTS_MAX, &reader->recording->shortage);

	if (walk->address == walk->range->from || !source_line_equal(own, place.line))
		lines[count++] = place.line;
	while (count--) {
		struct statement *statement = get_statement(builder, lines[count]);

		if (!statement ||
		    buffer_append(&rows->statements, &statement, sizeof(struct statement *)) < 0)
			return false;
	}
	return true;
}

static struct leg_rows *read_leg(struct builder *builder, const struct leg *leg)
{
	CLEANUP(leg_rows_freep)
	struct leg_rows *made =
		calloc(1, sizeof(*made) + leg->range.instructions * sizeof(struct line_row *));
	struct range_walk walk = leg_walk(builder->paths, leg);

	while (made && range_walk_next(&walk) > 0) {
		struct source_place place = leg_source(builder->paths, leg, walk.address);
		bool is_branch = walk.address == leg->range.from;

		if (!add_statements(builder, &walk, place, made))
			return NULL;
		if (!place.line.file && !(is_branch && leg->range.branch == BRANCH_CONDITIONAL))
			continue;

		uint64_t offset =
			place.line.file
				? 0
				: symbolize(walk.symbolizer, leg->pid, walk.address, leg->range.time)->offset;
		struct line_row *row = get_row(builder, leg, place, offset);

		if (!row || !(row->statement = get_statement(builder, row->line)))
			return NULL;
		row->selects |= instruction_selects(walk.bytes, walk.size, leg->range.flags);
		if (!made->count || made->rows[made->count - 1] != row)
			made->rows[made->count++] = row;
		made->branch = is_branch ? row : NULL;
	}
	return TAKE_PTR(made);
}

static bool is_listed_leg(const struct builder *builder, uint32_t leg)
{
	return builder->listings[builder->paths->legs[leg].function->index];
}

static int reach_statements(struct builder *builder, const struct path *path)
{
	for (const struct step *step = path->steps; step < path->steps + path->count; step++) {
		struct leg_rows **rows = &builder->legs[step->leg];

		if (!is_listed_leg(builder, step->leg))
			continue;
		if (!*rows && !(*rows = read_leg(builder, &builder->paths->legs[step->leg])))
			return -ENOMEM;
		for (size_t i = 0; i < (*rows)->statements.size / sizeof(struct statement *); i++)
			((struct statement **)(*rows)->statements.data)[i]->last = path;
	}
	return 0;
}

static void count_in(const struct builder *builder, const struct path *path, struct tally_of_calls *tally)
{
	tally->times += path == builder->subject;
	tally->calls += tally->last != path;
	tally->last = path;
}

static int go_way(const struct builder *builder, const struct path *path, struct level *level,
		  struct line_way model)
{
	struct line_way **link = &TAKE_PTR(level->condition)->ways;

	while (*link && ((*link)->kind != model.kind || (*link)->group != model.group ||
			 !source_line_equal((*link)->line, model.line)))
		link = &(*link)->next;
	if (!*link) {
		if (!(*link = malloc(sizeof(model))))
			return -ENOMEM;
		**link = model;
	}
	count_in(builder, path, &(*link)->tally);
	(*link)->has_own_branch |= level->has_own_branch;
	level->has_own_branch = false;
	return 0;
}

/* Into a function that is inlined on another line is to that line. */
static struct line_way way_to(const struct line_row *condition, const struct line_row *row)
{
	for (const struct line_group *group = row->group; group; group = group->caller)
		if (group->caller == condition->group && group->call.file &&
		    !source_line_equal(group->call, condition->line))
			return (struct line_way){.group = condition->group, .line = group->call};
	return (struct line_way){.group = row->group, .line = row->line};
}

/* An inlined function may be the first to run, and still comes after its callers. */
static void give_order(struct builder *builder, struct line_group *innermost)
{
	for (const struct line_group *group = innermost; group && !group->order; group = group->caller)
		builder->groups_met++;

	size_t order = builder->groups_met;

	for (struct line_group *group = innermost; group && !group->order; group = group->caller)
		group->order = order--;
}

static int pass_row(struct builder *builder, const struct path *path, struct level *level,
		    struct line_row *row)
{
	int r = level->condition && level->condition != row && row->line.file
			? go_way(builder, path, level, way_to(level->condition, row))
			: 0;

	if (row != level->last || !row->line.file)
		count_in(builder, path, &row->tally);
	level->last = row;
	if (path == builder->subject && !row->group->order)
		give_order(builder, row->group);
	return r;
}

static int pass_leg(struct builder *builder, const struct path *path, const struct step *step)
{
	const struct leg *leg = &builder->paths->legs[step->leg];
	struct level *level = &builder->levels[step->depth];
	int r = 0;
	const struct leg_rows *rows = builder->legs[step->leg];
	bool is_unique = decision_is_unique(builder->paths, step->decision) && path == builder->subject;

	for (size_t i = 0; i < rows->count && r >= 0; i++)
		if (rows->rows[i]->statement->last == path || rows->rows[i]->selects)
			r = pass_row(builder, path, level, rows->rows[i]);
	if (r < 0 || !rows->branch ||
	    (leg->range.branch != BRANCH_CONDITIONAL && leg->range.branch != BRANCH_INDIRECT_JUMP))
		return r;
	if (!rows->branch->line.file)
		return go_way(builder, path, &(struct level){.condition = rows->branch},
			      (struct line_way){.kind = leg->taken ? WAY_TAKEN : WAY_NOT_TAKEN});
	level->condition = rows->branch;
	level->has_own_branch |= is_unique;
	return 0;
}

static int leave_levels(struct builder *builder, const struct path *path, size_t *count, size_t kept,
			bool returns)
{
	int r = 0;

	for (; *count > kept && r >= 0; --*count)
		if (builder->levels[*count - 1].condition && returns)
			r = go_way(builder, path, &builder->levels[*count - 1],
				   (struct line_way){.kind = WAY_OUT});
	return r;
}

static int walk_path(struct builder *builder, const struct path *path)
{
	size_t count = 0;
	int r = reach_statements(builder, path);

	for (const struct step *step = path->steps; step < path->steps + path->count && r >= 0; step++) {
		r = leave_levels(builder, path, &count, (size_t)step->depth + 1, true);
		if (ARRAY_RESERVE(builder->levels, builder->level_capacity, (size_t)step->depth + 1) < 0)
			return -ENOMEM;
		while (count <= step->depth)
			builder->levels[count++] = (struct level){0};
		if (r >= 0 && is_listed_leg(builder, step->leg))
			r = pass_leg(builder, path, step);
	}
	return r < 0 ? r : leave_levels(builder, path, &count, 0, !(path->record->flags & CALL_UNFINISHED));
}

/* The rest needs no debug data. The kernel's part in a program's call is for `diff`. */
static void choose_functions(const struct builder *builder, unsigned depth)
{
	const struct path *subject = builder->subject;
	const struct paths *paths = builder->paths;
	size_t first = 0;

	while (subject->handler && first < subject->count &&
	       path_leg(paths, subject, first)->function != subject->handler)
		first++;
	if (first == subject->count)
		return;

	size_t last = subject->handler ? path_end_of_call(subject, first) : subject->count - 1;
	unsigned top = subject->handler ? subject->steps[first].depth : 0;

	for (const struct step *step = subject->steps + first; step <= subject->steps + last; step++) {
		const struct function *function = paths->legs[step->leg].function;
		uint8_t *listing = &builder->listings[function->index];

		if (step->depth - top < depth)
			*listing = LISTED_WHOLE;
		else if (decision_is_unique(paths, step->decision) &&
			 function->in_kernel == subject->record->id.function->in_kernel)
			*listing = MAX(*listing, LISTED_IF_RARE);
	}
	/* Other copies of an inlined function lie in other functions. */
	for (const struct path *path = paths->all; path < paths->all + paths->count; path++)
		for (size_t i = 0; path->record->id.function->is_inlined && i < path->count; i++)
			if (!path->steps[i].depth)
				builder->listings[path_leg(paths, path, i)->function->index] = LISTED_WHOLE;
}

bool line_row_stands_out(const struct call_lines *lines, const struct line_row *row)
{
	for (const struct line_way *way = row->ways; way; way = way->next)
		if (line_way_stands_out(lines, way))
			return true;
	return lines->calls > 1 && row->tally.calls == 1;
}

/* Other calls went another way there, or there is none to tell. */
static bool is_turn(const struct call_lines *lines, const struct line_row *row)
{
	for (const struct line_way *way = row->ways; way; way = way->next)
		if (way->tally.times &&
		    (way->tally.calls < row->tally.calls || way->has_own_branch || lines->calls == 1))
			return true;
	return false;
}

/* Most of a kernel function's lines are those of such helpers. */
static bool is_plain_helper(const struct line_row *row)
{
	const struct line_group *outermost = row->group;

	while (outermost->caller && outermost->caller->caller)
		outermost = outermost->caller;
	return row->group->caller && !row->group->has_turn && outermost->call.file != row->line.file;
}

/* In a callee, only the turns: all that follows one is rare too. */
static bool is_listed(const struct call_lines *lines, const struct line_row *row)
{
	return row->tally.times &&
	       (row->group->is_whole || (row->tally.calls > 1 && line_row_stands_out(lines, row)));
}

static int compare_rows(const void *a, const void *b)
{
	const struct line_row *x = *(struct line_row *const *)a, *y = *(struct line_row *const *)b;

	return COMPARE(y->group->is_whole, x->group->is_whole)  ?: COMPARE(x->group->order, y->group->order)
		       ?: strcmp(x->line.file ? x->line.file->path : "~", y->line.file ? y->line.file->path : "~")
		       ?: COMPARE(x->line.number, y->line.number) ?: COMPARE(x->offset, y->offset);
}

static int list_rows(struct call_lines *lines, bool with_helpers)
{
	struct hashmap_entry *entry;

	for (size_t position = 0; (entry = hashmap_next(&lines->all_rows, &position));)
		((struct line_row *)entry->value)->group->has_turn |= is_turn(lines, entry->value);
	for (size_t position = 0; (entry = hashmap_next(&lines->all_rows, &position));) {
		if (!is_listed(lines, entry->value))
			continue;
		if (ARRAY_RESERVE(lines->rows, lines->capacity, lines->count + 1) < 0)
			return -ENOMEM;
		if (with_helpers || !is_plain_helper(entry->value))
			lines->rows[lines->count++] = entry->value;
		else
			lines->left_out++;
	}
	sort_if_needed(lines->rows, lines->count, sizeof(struct line_row *), compare_rows);
	return 0;
}

int call_lines_find(const struct paths *paths, const struct path *subject, unsigned depth,
		    struct call_lines *lines)
{
	CLEANUP(builder_done)
	struct builder builder = {paths, subject, lines,
				  calloc(calls_function_count(paths->reader->calls) + 1, 1),
				  .legs = calloc(paths->leg_count + 1, sizeof(struct leg_rows *))};
	int r = builder.listings && builder.legs ? 0 : -ENOMEM;

	lines->calls = paths->count;
	if (r >= 0)
		choose_functions(&builder, depth ?: 1);
	for (size_t i = 0; r >= 0 && i < paths->count; i++)
		r = walk_path(&builder, &paths->all[i]);
	return r < 0 ? r : list_rows(lines, depth);
}
