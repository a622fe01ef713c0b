#include "lib/analysis/task-choice.h"

#include "lib/analysis/near-names.h"

enum list_kind { LIST_CGROUPS, LIST_UNITS, LIST_CONTAINERS, LIST_COMMS };

static const char *const kind_words[] = {"cgroup", "unit", "container", "thread named"};

/* One list of wishes, beside all the names of its kind that the recording has. */
struct lookup {
	const struct reader *reader;
	enum list_kind kind;
	struct name_list known, chosen;
};

/* Takes over the name, which may be NULL for want of memory. */
static int list_add(struct name_list *list, char *name)
{
	if (!name || ARRAY_RESERVE(list->items, list->capacity, list->count + 1) < 0) {
		free(name);
		return -ENOMEM;
	}
	list->items[list->count++] = name;
	return 0;
}

static void list_done(struct name_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	free(list->items);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static void list_sort_unique(struct name_list *list)
{
	size_t kept = 0;

	sort_if_needed(list->items, list->count, sizeof(*list->items), compare_names);
	for (size_t i = 0; i < list->count; i++) {
		if (kept && streq(list->items[kept - 1], list->items[i]))
			free(list->items[i]);
		else
			list->items[kept++] = list->items[i];
	}
	list->count = kept;
}

static void lookup_done(struct lookup *lookup)
{
	list_done(&lookup->known);
	list_done(&lookup->chosen);
}

static const struct journal_task *next_task(const struct recording *recording, size_t *offset)
{
	const struct journal_header *record;

	while (journal_next(recording->journal.data, recording->journal.size, offset, &record) > 0)
		if (record->type == JOURNAL_PROCESS || record->type == JOURNAL_FORK ||
		    record->type == JOURNAL_EXEC || record->type == JOURNAL_COMM)
			return (const void *)record;
	return NULL;
}

static enum cgroup_owner owner_kind(const struct lookup *lookup)
{
	return lookup->kind == LIST_UNITS ? OWNER_UNIT : OWNER_CONTAINER;
}

static int learn_comms(struct lookup *lookup)
{
	const struct journal_task *task;
	int r = list_add(&lookup->known, strdup("idle"));

	if (r >= 0 && lookup->reader->recording->manifest.recorder.pid_namespace)
		r = list_add(&lookup->known, strdup(OUTSIDE_COMM));
	for (size_t offset = 0; r >= 0 && (task = next_task(lookup->reader->recording, &offset));)
		if (task->comm[0] || task->header.type != JOURNAL_FORK)
			r = list_add(&lookup->known, strdup(task->comm));
	return r;
}

static int learn_cgroups(struct lookup *lookup)
{
	char name[OWNER_NAME_MAX];
	const char *path;
	int r = 0;

	for (size_t i = 0; r >= 0 && (path = history_cgroup_path(lookup->reader->recording->history, i));
	     i++) {
		if (lookup->kind == LIST_CGROUPS)
			r = list_add(&lookup->known, strdup(path));
		while (r >= 0 && lookup->kind != LIST_CGROUPS &&
		       cgroup_next_owner(&path, owner_kind(lookup), name))
			r = list_add(&lookup->known, strdup(name));
	}
	return r;
}

/* As the recording would spell it. Returns a string to free, or NULL. */
static char *spell(enum list_kind kind, const char *text, size_t length)
{
	CLEANUP(freep) char *typed = strndup(text, length);
	char *name = NULL;

	if (!typed || kind == LIST_COMMS || kind == LIST_CONTAINERS)
		return TAKE_PTR(typed);
	if (kind == LIST_UNITS)
		return asprintf(&name, "%s%s", typed, is_unit_name(typed) ? "" : ".service") < 0 ? NULL
												 : name;

	const char *path =
		cgroup_is_within(typed, "/sys/fs/cgroup") ? typed + strlen("/sys/fs/cgroup") : typed;

	while (length && typed[length - 1] == '/')
		typed[--length] = '\0';
	return asprintf(&name, "/%s", path + strspn(path, "/")) < 0 ? NULL : name;
}

static bool stands_for(enum list_kind kind, const char *wanted, const char *known)
{
	switch (kind) {
	case LIST_CGROUPS:
		return cgroup_is_within(known, wanted);
	case LIST_CONTAINERS:
		return startswith(known, wanted);
	case LIST_COMMS:
		return strncmp(known, wanted, COMM_SIZE - 1) == 0;
	default:
		return streq(known, wanted);
	}
}

/* The index of the first known name that it stands for, or their count. An equal one sorts first. */
static size_t find_known(const struct lookup *lookup, const char *wanted)
{
	size_t at = 0;

	while (at < lookup->known.count && !stands_for(lookup->kind, wanted, lookup->known.items[at]))
		at++;
	return at;
}

/* Commas part the names of a list, but for those in a name that the recording has. */
static char *take_name(const struct lookup *lookup, const char **list)
{
	const char *start = *list, *end = strchrnul(start, ',');

	/* Past the bytes that the kernel keeps of a thread's name, anything would match. */
	for (const char *comma = end;
	     *comma && (lookup->kind != LIST_COMMS || comma < start + COMM_SIZE - 1);) {
		comma = strchrnul(comma + 1, ',');

		CLEANUP(freep) char *longer = spell(lookup->kind, start, (size_t)(comma - start));

		if (!longer)
			return NULL;
		if (find_known(lookup, longer) < lookup->known.count)
			end = comma;
	}
	*list = *end ? end + 1 : NULL;
	return spell(lookup->kind, start, (size_t)(end - start));
}

static void warn_of_unknown(const struct lookup *lookup, const char *name)
{
	CLEANUP(freep) char *stem = strdup(name);
	struct near_names near = {.wanted = name};
	char text[1024];

	/* A part of the right name is as likely as a slip, so also try without what spell() has added. */
	for (int round = 0; round < 2 && stem && !near.count; round++) {
		for (size_t i = 0; i < lookup->known.count; i++)
			near_names_offer(&near, lookup->known.items[i]);
		if (lookup->kind == LIST_UNITS && !round)
			*strrchr(stem, '.') = '\0';
		near.wanted = lookup->kind == LIST_CGROUPS ? basename(stem) : stem;
	}
	lookup->reader->options.warn("%s has no %s '%s'%s", lookup->reader->path, kind_words[lookup->kind],
				     name, near_names_text(&near, text, sizeof(text)));
}

/* Adds the one container that the name is the start of. */
static int choose_container(struct lookup *lookup, const char *name, size_t first, struct error *error)
{
	char *const *known = lookup->known.items + first;

	if (!streq(known[0], name) && first + 1 < lookup->known.count && startswith(known[1], name))
		return error_set(error, -ENOTUNIQ,
				 "in %s, '%s' is the start of several containers, such as %s and %s",
				 lookup->reader->path, name, known[0], known[1]);
	return list_add(&lookup->chosen, strdup(known[0]));
}

static int look_up(struct lookup *lookup, const char *list, struct error *error)
{
	int r = lookup->kind == LIST_COMMS ? learn_comms(lookup) : learn_cgroups(lookup);

	list_sort_unique(&lookup->known);
	while (r >= 0 && list) {
		CLEANUP(freep) char *name = take_name(lookup, &list);

		if (!name)
			return -ENOMEM;

		size_t first = find_known(lookup, name);

		if (first == lookup->known.count)
			warn_of_unknown(lookup, name);
		if (first < lookup->known.count && lookup->kind == LIST_CONTAINERS)
			r = choose_container(lookup, name, first, error);
		else
			r = list_add(&lookup->chosen, TAKE_PTR(name));
	}
	return r;
}

static bool lies_in(const struct lookup *lookup, const char *path, const char *chosen)
{
	char name[OWNER_NAME_MAX];

	if (lookup->kind == LIST_CGROUPS)
		return cgroup_is_within(path, chosen);
	while (cgroup_next_owner(&path, owner_kind(lookup), name))
		if (streq(name, chosen))
			return true;
	return false;
}

/* Takes the paths that are not in this list out of the choice. */
static int narrow_cgroups(const struct reader *reader, enum list_kind kind, const char *list,
			  struct task_choice *choice, struct error *error)
{
	CLEANUP(lookup_done) struct lookup lookup = {.reader = reader, .kind = kind};
	size_t used = strlen(choice->cgroups_text);
	const char *path;
	int r = look_up(&lookup, list, error);

	for (size_t i = 0; r >= 0 && (path = history_cgroup_path(reader->recording->history, i)); i++) {
		bool passes = false;

		for (size_t n = 0; n < lookup.chosen.count && !passes; n++)
			passes = lies_in(&lookup, path, lookup.chosen.items[n]);
		if (!passes)
			hashmap_remove(&choice->cgroups, (uintptr_t)path);
	}
	snprintf(choice->cgroups_text + used, sizeof(choice->cgroups_text) - used, "%s%s %s",
		 used ? ", " : "", kind_words[kind], list);
	return r;
}

static int choose_cgroups(const struct reader *reader, const struct task_wishes *wishes,
			  struct task_choice *choice, struct error *error)
{
	const char *lists[] = {[LIST_CGROUPS] = wishes->cgroups,
			       [LIST_UNITS] = wishes->units,
			       [LIST_CONTAINERS] = wishes->containers};
	const char *path;
	int r = 0;

	for (size_t i = 0; r >= 0 && (path = history_cgroup_path(reader->recording->history, i)); i++)
		r = hashmap_put(&choice->cgroups, (uintptr_t)path, choice);
	if (r >= 0 && !choice->cgroups.count)
		return error_set(error, -ENODATA,
				 "%s does not say which cgroups its tasks were in; choose them by id or name",
				 reader->path);
	for (enum list_kind kind = 0; r >= 0 && kind < ARRAY_SIZE(lists); kind++)
		if (lists[kind])
			r = narrow_cgroups(reader, kind, lists[kind], choice, error);
	choice->filter.cgroups = &choice->cgroups;
	choice->filter.cgroups_text = choice->cgroups_text;
	return r;
}

static int choose_comms(const struct reader *reader, const char *list, struct task_choice *choice,
			struct error *error)
{
	CLEANUP(lookup_done) struct lookup lookup = {.reader = reader, .kind = LIST_COMMS};
	int r = look_up(&lookup, list, error);

	choice->comms = lookup.chosen;
	lookup.chosen = (struct name_list){0};
	choice->filter.comms = (const char *const *)choice->comms.items;
	choice->filter.comm_count = choice->comms.count;
	return r;
}

static int fail_on_id(void *context, const struct recording_cpu *cpu)
{
	int32_t id = *(const int32_t *)context;

	for (size_t i = 0; i < cpu->switch_count; i++)
		if (cpu->switches[i].task.pid == id || cpu->switches[i].task.tid == id)
			return -EEXIST;
	for (size_t i = 0; i < cpu->sample_count; i++)
		if (cpu->samples[i].origin.pid == id || cpu->samples[i].origin.tid == id)
			return -EEXIST;
	return 0;
}

/* Returns 1, 0, or a negative errno. */
static int knows_id(struct reader *reader, int32_t id)
{
	const struct query all = query_all(reader->recording);
	const struct journal_task *task;

	for (size_t offset = 0; (task = next_task(reader->recording, &offset));)
		if (task->pid == id || task->tid == id)
			return 1;

	/* Idle is in no journal. Nor is a task whose records were lost, which may still have run. */
	int r = id ? reader_visit_cpus(reader, &all, STREAM_SAMPLES, fail_on_id, &id) : -EEXIST;

	return r == -EEXIST ? 1 : r;
}

/* An id from a container's own log or `ps` is not the one that the host knows. */
static void warn_of_id(const struct reader *reader, int32_t id)
{
	const struct buffer *journal = &reader->recording->journal;
	const struct journal_header *record;
	struct task_name name;

	for (size_t offset = 0; journal_next(journal->data, journal->size, &offset, &record) > 0;) {
		const struct journal_membership *member = (const void *)record;

		if (record->type != JOURNAL_MEMBERSHIP || member->ns_tid != id)
			continue;
		task_name_at(reader->recording, (struct task_id){member->pid, member->tid},
			     reader->recording->manifest.trigger.time, &name);
		reader->options.warn("%s has no process or thread %d; did you mean %s%s, which has that id "
				     "in its own namespace?",
				     reader->path, id, name.text, TASK_TAG(&name));
		return;
	}
	reader->options.warn("%s has no process or thread %d", reader->path, id);
}

int task_choice_make(struct reader *reader, const struct task_wishes *wishes, struct task_choice *choice,
		     struct error *error)
{
	int r = 0;

	choice->filter = (struct task_filter){.pids = wishes->pids, .pid_count = wishes->pid_count};
	for (size_t i = 0; i < wishes->pid_count && r >= 0; i++)
		if ((r = knows_id(reader, wishes->pids[i])) == 0)
			warn_of_id(reader, wishes->pids[i]);
	if (r >= 0 && wishes->comms)
		r = choose_comms(reader, wishes->comms, choice, error);
	if (r >= 0 && (wishes->cgroups || wishes->units || wishes->containers))
		r = choose_cgroups(reader, wishes, choice, error);
	return MIN(r, 0);
}

void task_choice_done(struct task_choice *choice)
{
	list_done(&choice->comms);
	hashmap_done(&choice->cgroups);
}
