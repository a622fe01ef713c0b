#include "lib/analysis/calls/list.h"

#include <assert.h>

#include "common/base/text.h"
#include "lib/analysis/near-names.h"

int call_record_compare_start(const void *a, const void *b)
{
	const struct call_record *x = a, *y = b;

	return call_id_compare(&x->id, &y->id);
}

int call_record_compare_wall(const void *a, const void *b)
{
	return COMPARE(call_record_wall(b), call_record_wall(a)) ?: call_record_compare_start(a, b);
}

const struct task_name *call_record_task(const struct recording *recording, const struct call_record *record,
					 struct task_name *name)
{
	task_name_at(recording, record->task, record->id.end, name);
	return name;
}

void call_list_done(struct call_list *list)
{
	free(list->records);
	*list = (struct call_list){0};
}

enum verdict { NOT_SEEN, OTHER, SOUGHT };

struct search {
	const struct query *query;
	struct call_subject subject;
	struct call_list list;
	struct buffer verdicts; /* by function */
	struct near_names near;
	struct hashmap inlined; /* the numbers of such calls' records, by call_key() */
};

static void search_done(struct search *search)
{
	call_list_done(&search->list);
	buffer_done(&search->verdicts);
	hashmap_done(&search->inlined);
}

static int judge_function(struct search *search, const struct function *function)
{
	const char *name = search->subject.name;
	bool matches = name_matches(name, function->label) ||
		       (function->symbol && name_matches(name, function->symbol));

	if (function->index >= search->verdicts.size &&
	    buffer_append(&search->verdicts, NULL, function->index + 1 - search->verdicts.size) < 0)
		return -ENOMEM;
	near_names_offer(&search->near, function->label);
	search->verdicts.data[function->index] = matches ? SOUGHT : OTHER;
	return matches;
}

/* Returns 1, 0 or -ENOMEM. */
static int is_sought(struct search *search, const struct call *call)
{
	size_t index = call->function->index;

	if (!search->subject.is_syscall)
		return index < search->verdicts.size && search->verdicts.data[index] != NOT_SEEN
			       ? search->verdicts.data[index] == SOUGHT
			       : judge_function(search, call->function);
	if (call->kind != CALL_SYSCALL || !search->subject.name)
		return call->kind == CALL_SYSCALL;
	if (!search->list.count)
		near_names_offer(&search->near, call->event);
	return streq(call->event, search->subject.name);
}

static void extend(struct call_record *record, const struct call *rest)
{
	record->id.end = rest->end;
	record->off_cpu += rest->off_cpu;
	record->interrupted += rest->interrupted;
	record->idle += rest->idle;
	record->flags |= rest->flags & CALL_UNFINISHED;
}

static int collect(void *context, struct thread *thread, struct call *call)
{
	struct search *search = context;
	struct call_list *list = &search->list;
	int r = is_sought(search, call);

	if (r <= 0)
		return r;

	uint64_t key = call_key(call->cpu, call->position, call->level);
	size_t begun = call->function->is_inlined ? (size_t)hashmap_get(&search->inlined, key) : 0;

	if (begun) {
		extend(&list->records[begun - 1], call);
		return 0;
	}
	if (call->function->is_inlined && hashmap_put(&search->inlined, key, (void *)(list->count + 1)) < 0)
		return -ENOMEM;
	if (list->count == UINT32_MAX || ARRAY_RESERVE(list->records, list->capacity, list->count + 1) < 0)
		return -ENOMEM;
	list->records[list->count++] = (struct call_record){
		.id = call_id_of(thread, call),
		.off_cpu = call->off_cpu,
		.interrupted = call->interrupted,
		.idle = call->idle,
		.event = call->event,
		.task = thread->name.task,
		.flags = (uint8_t)call->flags,
		.passes = !search->query->call && query_has_call(search->query, thread, call),
	};
	return 0;
}

static int count_gap(void *context, struct thread *thread UNUSED, int cpu, uint64_t time,
		     const struct gap *gap UNUSED)
{
	struct search *search = context;

	search->list.gaps += query_has_time(search->query, time) && query_has_cpu(search->query, cpu);
	return 0;
}

/* Only a replay of the query's call can tell what lies in it. */
static int let_pass(void *context, struct thread *thread, struct call *call)
{
	struct search *search = context;
	int r = is_sought(search, call);

	if (r <= 0 || !query_has_call(search->query, thread, call))
		return MIN(r, 0);

	struct call_record *record =
		bsearch(&(struct call_record){.id = call_id_of(thread, call)}, search->list.records,
			search->list.count, sizeof(*record), call_record_compare_start);

	if (record)
		record->passes = true;
	return 0;
}

static int compare_syscalls(const void *a, const void *b)
{
	const struct call_record *x = a, *y = b;

	return strcmp(x->event, y->event) ?: call_record_compare_start(a, b);
}

static void number_calls(struct call_list *list, bool by_event)
{
	struct call_record *records = list->records;

	sort_if_needed(records, list->count, sizeof(*records),
		       by_event ? compare_syscalls : call_record_compare_start);
	for (size_t i = 0; i < list->count; i++)
		records[i].number = i && (!by_event || streq(records[i].event, records[i - 1].event))
					    ? records[i - 1].number + 1
					    : 1;
	sort_if_needed(records, list->count, sizeof(*records), call_record_compare_start);
}

static int complain(const struct search *search, struct error *error)
{
	const char *name = search->subject.name, *what = search->subject.is_syscall ? "system call " : "";
	char near[400];

	if (search->near.count || search->subject.is_syscall)
		return error_set(error, -ENOENT, "the trace shows no %s%s%s", *what ? what : "call of ", name,
				 near_names_text(&search->near, near, sizeof(near)));
	return error_set(error, -ENOENT,
			 "the trace shows no call of %s: it may be inlined, or have run in a gap or outside "
			 "the trace; `calls --samples` looks further back",
			 name);
}

/* Also those that do not pass. */
static int find_all(struct reader *reader, const struct query *query, struct call_subject subject,
		    struct call_list *list, struct error *error)
{
	CLEANUP(search_done)
	struct search search = {.query = query, .subject = subject, .near.wanted = subject.name};
	struct call_visitor visitor = {
		.context = &search, .leave = collect, .gap = query->call ? NULL : count_gap};

	assert(subject.name || subject.is_syscall);

	struct query all = query_all(reader->recording), inside = *query;
	bool inlined = query->inlined && !subject.is_syscall;
	int r = inlined ? 0 : reader_visit_every_call(reader, &visitor, error);

	/* A function that only ran inlined needs no flag. */
	if (r >= 0 && !subject.is_syscall && !search.list.count) {
		all.inlined = inside.inlined = true;
		search.list.gaps = 0;
		r = reader_replay(reader, &all, &visitor, error);
	}
	if (r < 0)
		return r;
	if (!search.list.count && subject.name)
		return complain(&search, error);
	number_calls(&search.list, !subject.name);
	visitor = (struct call_visitor){.context = &search, .leave = let_pass, .gap = count_gap};
	if (query->call && (r = reader_replay(reader, &inside, &visitor, error)) < 0)
		return r;
	*list = search.list;
	search.list = (struct call_list){0};
	return 0;
}

static int keep_those_that_pass(struct call_list *list, struct call_subject subject, struct error *error)
{
	size_t count = 0;

	for (size_t i = 0; i < list->count; i++)
		if (list->records[i].passes)
			list->records[count++] = list->records[i];
	list->count = count;
	if (count || !subject.name)
		return 0;
	call_list_done(list);
	return error_set(error, -ENOENT, "%s%s ran, but no call of it passes the filters",
			 subject.is_syscall ? "system call " : "", subject.name);
}

int call_list_find(struct reader *reader, const struct query *query, struct call_subject subject,
		   struct call_list *list, struct error *error)
{
	int r = find_all(reader, query, subject, list, error);

	return r < 0 ? r : keep_those_that_pass(list, subject, error);
}

static int compare_ranks(const void *a, const void *b)
{
	const struct call_record *x = a, *y = b;

	return COMPARE(!!(x->flags & CALL_CUT), !!(y->flags & CALL_CUT)) ?: call_record_compare_wall(a, b);
}

struct call_ranking call_list_rank(struct call_list *list)
{
	size_t whole = 0;

	assert(list->count);
	qsort(list->records, list->count, sizeof(*list->records), compare_ranks);
	while (whole < list->count && !(list->records[whole].flags & CALL_CUT))
		whole++;
	return (struct call_ranking){list->records, list->records + whole, whole, list->count - whole};
}

int call_name_parse(const char *text, struct call_name *name)
{
	static const char *const words[] = {
		[CHOOSE_SLOWEST] = "slowest", [CHOOSE_MEDIAN] = "median", [CHOOSE_LAST] = "last"};
	const char *at = strrchr(text, '@');
	enum call_choice choice = CHOOSE_LAST;
	uint64_t number = 0;

	if (!at || at == text)
		return -EINVAL;
	while (choice != CHOOSE_NUMBER && !streq(at + 1, words[choice]))
		choice--;
	if (choice == CHOOSE_NUMBER && (parse_u64(at + 1, &number) < 0 || !number || number > UINT32_MAX))
		return -EINVAL;
	*name = (struct call_name){text, (size_t)(at - text), choice, (uint32_t)number};
	return 0;
}

/* The trace stops in the probe at its return, so the very call that fired the trigger has no end. */
static bool fired_as_slow(const struct trigger_cause *cause, const struct call_record *record)
{
	return cause->since && record->task.tid == cause->tid && record->flags & CALL_UNFINISHED;
}

static const struct call_record *choose(const struct recording *recording, struct call_list *list,
					enum call_choice choice)
{
	if (choice == CHOOSE_LAST)
		return &list->records[list->count - 1];

	struct call_ranking ranking = call_list_rank(list);

	if (choice == CHOOSE_SLOWEST && ranking.cut_count &&
	    fired_as_slow(&recording->manifest.cause, ranking.cut) &&
	    call_record_wall(ranking.cut) > call_record_wall(list->records))
		return ranking.cut;
	return call_percentile(list->records, ranking.whole_count ?: ranking.cut_count,
			       choice == CHOOSE_SLOWEST ? 100 : 50);
}

/* The list has all calls of the name, in order, and is left so. */
static int pick(const struct recording *recording, const struct call_list *list, const struct call_name *name,
		struct call_subject subject, struct call_record *record, struct error *error)
{
	CLEANUP(call_list_done) struct call_list passing = {0};

	if (name->number > list->count)
		return error_set(error, -ENOENT, "there is no %s: the trace shows %zu call%s of %s",
				 name->text, list->count, plural(list->count), subject.name);
	if (name->number) {
		*record = list->records[name->number - 1];
		return record->passes ? 0
				      : error_set(error, -ENOENT, "%s does not pass the filters", name->text);
	}
	if (ARRAY_RESERVE(passing.records, passing.capacity, list->count) < 0)
		return -ENOMEM;
	passing.count = list->count;
	memcpy(passing.records, list->records, list->count * sizeof(*list->records));

	int r = keep_those_that_pass(&passing, subject, error);

	if (r >= 0)
		*record = *choose(recording, &passing, name->choice);
	return r;
}

int call_name_find_among(struct reader *reader, const struct query *query, const struct call_name *name,
			 bool is_syscall, struct call_record *record, struct call_list *list,
			 struct error *error)
{
	CLEANUP(freep) char *function = strndup(name->text, name->length);
	const struct call_subject subject = {function, is_syscall};
	int r = function ? find_all(reader, query, subject, list, error) : -ENOMEM;

	if (r >= 0)
		r = pick(reader->recording, list, name, subject, record, error);
	return r < 0 ? r : keep_those_that_pass(list, subject, error);
}

int call_name_find(struct reader *reader, const struct query *query, const struct call_name *name,
		   bool is_syscall, struct call_record *record, struct error *error)
{
	CLEANUP(call_list_done) struct call_list list = {0};

	return call_name_find_among(reader, query, name, is_syscall, record, &list, error);
}

int call_names_find(struct reader *reader, const struct query *query, const struct call_name names[static 2],
		    bool is_syscall, struct call_record records[static 2], struct error *error)
{
	CLEANUP(freep) char *function = strndup(names[0].text, names[0].length);
	CLEANUP(call_list_done) struct call_list list = {0};
	const struct call_subject subject = {function, is_syscall};
	int r = function ? find_all(reader, query, subject, &list, error) : -ENOMEM;

	if (r >= 0)
		r = pick(reader->recording, &list, &names[0], subject, &records[0], error);
	return r < 0 ? r : pick(reader->recording, &list, &names[1], subject, &records[1], error);
}
