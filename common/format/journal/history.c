/* Builds a history by replaying a journal. */
#include "common/format/journal/history-internal.h"

#include <assert.h>
#include <sys/random.h>

struct replay {
	struct history *history;
	bool for_lookups;
	struct hashmap spaces; /* by pid: the current struct space */
	struct hashmap names;  /* by tid: the current struct timeline_entry */
};

static void replay_done(struct replay *replay)
{
	hashmap_done(&replay->spaces);
	hashmap_done(&replay->names);
}

static int list_add(struct record_list *list, const struct journal_header *record)
{
	if (list->count >= INT32_MAX || ARRAY_RESERVE(list->records, list->capacity, list->count + 1) < 0)
		return -ENOMEM;
	list->records[list->count++] = record;
	return 0;
}

static int file_cgroup(struct history *history, const struct journal_cgroup *cgroup)
{
	uint64_t key = history_key(history, cgroup->id);

	if (!cgroup->id)
		return 0;
	if (!hashmap_get(&history->cgroups_by_id, key) &&
	    hashmap_put(&history->cgroups_by_id, key, (void *)cgroup) < 0)
		return -ENOMEM;
	return list_add(&history->cgroups, &cgroup->header);
}

static void file_horizon(struct history *history, const struct journal_horizon *horizon)
{
	uint64_t time = horizon->header.time;
	uint64_t lasting_from = horizon->header.size < sizeof(*horizon) ? time : horizon->lasting_from;

	history->horizon = MAX(history->horizon, time);
	history->lasting_from = MAX(history->lasting_from, MIN(lasting_from, time));
}

static int file_record(struct history *history, const struct journal_header *record)
{
	const struct journal_code *code = (const void *)record;

	if (is_event(record))
		return list_add(&history->events, record);
	switch (record->type) {
	case JOURNAL_HORIZON:
		file_horizon(history, (const void *)record);
		return 0;
	case JOURNAL_TEMPLATE:
		return hashmap_put(&history->templates, history_key(history, (uint32_t)pid_of_change(record)),
				   (void *)record);
	case JOURNAL_BUNDLE:
		return list_add(&history->bundle_records, record);
	case JOURNAL_CODE:
		return code->id ? hashmap_put(&history->codes, history_key(history, code->id), (void *)code)
				: 0;
	case JOURNAL_CGROUP:
		return file_cgroup(history, (const void *)record);
	case JOURNAL_LOST:
		return list_add(&history->lost, record);
	default:
		assert(record->type == JOURNAL_PAUSE);
		return list_add(&history->paused, record);
	}
}

static int compare_events(const void *left, const void *right)
{
	const struct journal_header *a = *(const struct journal_header *const *)left;
	const struct journal_header *b = *(const struct journal_header *const *)right;
	int order = COMPARE(replay_time(a), replay_time(b));

	return order ? order : COMPARE(a, b);
}

static int read_records(struct history *history, const void *journal, size_t size)
{
	const struct journal_header *record;
	size_t offset = 0;
	int r;

	while ((r = journal_next(journal, size, &offset, &record)) > 0) {
		r = file_record(history, record);
		if (r < 0)
			return r;
	}
	history->damaged = r < 0;
	sort_if_needed(history->events.records, history->events.count, sizeof(record), compare_events);
	return 0;
}

bool timeline_allocate(struct timeline *timeline, size_t capacity)
{
	timeline->entries = calloc(capacity + 1, sizeof(*timeline->entries));
	return timeline->entries;
}

struct timeline_entry *timeline_add(struct timeline *timeline, int32_t id, uint64_t time, uint32_t number)
{
	timeline->entries[timeline->count] =
		(struct timeline_entry){.time = time, .id = id, .number = number};
	return &timeline->entries[timeline->count++];
}

/* Numbers rise with time. */
static int compare_entries(const void *left, const void *right)
{
	const struct timeline_entry *a = left, *b = right;

	return a->id != b->id ? COMPARE(a->id, b->id) : COMPARE(a->number, b->number);
}

void timeline_sort(struct timeline *timeline)
{
	qsort(timeline->entries, timeline->count, sizeof(*timeline->entries), compare_entries);
}

/* Sized for the worst case, so that nothing moves during the replay. Untouched pages cost nothing. */
static int allocate_tables(struct history *history)
{
	size_t tasks = 0, changes = 0;

	for (size_t i = 0; i < history->events.count; i++) {
		tasks += is_task(history->events.records[i]);
		changes += is_change(history->events.records[i]);
	}
	history->spaces = calloc(tasks + changes + 2, sizeof(*history->spaces));
	history->changes = calloc(changes + 1, sizeof(*history->changes));
	history->names = calloc(tasks + 1, sizeof(*history->names));
	if (!history->spaces || !history->changes || !history->names ||
	    !timeline_allocate(&history->spaces_by_pid, tasks + changes + 1) ||
	    !timeline_allocate(&history->changes_by_space, changes) ||
	    !timeline_allocate(&history->names_by_tid, tasks))
		return -ENOMEM;
	return 0;
}

static struct space *current_space(const struct replay *replay, int32_t pid)
{
	return hashmap_get(&replay->spaces, history_key(replay->history, pid));
}

static struct space *start_space(struct replay *replay, int32_t pid, uint64_t time)
{
	struct history *history = replay->history;
	struct space *previous = current_space(replay, pid),
		     *space = &history->spaces[++history->space_count];

	if (previous)
		previous->life.until = time;
	*space = (struct space){
		.pid = pid, .life = {time, TIME_NEVER}, .changes_before = history->change_count};
	timeline_add(&history->spaces_by_pid, pid, time, history->space_count);
	return hashmap_put(&replay->spaces, history_key(history, pid), space) < 0 ? NULL : space;
}

static int replay_process(struct replay *replay, const struct journal_task *task)
{
	struct space *space = start_space(replay, task->pid, task->header.time);
	struct space *parent =
		task->parent_pid == KERNEL_PID ? NULL : current_space(replay, task->parent_pid);

	if (!space)
		return -ENOMEM;
	space->origin = task;
	if (task->header.type != JOURNAL_FORK) {
		space->vouched = vouched_at(task->header.time);
	} else if (parent) {
		space->parent = parent - replay->history->spaces;
		space->vouched = parent->vouched;
		space->layout = range_map_share(&parent->layout);
	}
	return 0;
}

static const char *inherited_name(const struct replay *replay, const struct journal_task *task)
{
	const struct history *history = replay->history;
	const struct timeline_entry *parent =
		hashmap_get(&replay->names, history_key(history, task->parent_tid));
	const struct loss *loss = history_last_loss(history, task->header.time);

	/* After a loss, the parent's tid may be another thread's. */
	if (!parent || (loss && parent->time < loss->last_start))
		return NULL;
	return history->names[parent->number];
}

static int replay_task(struct replay *replay, const struct journal_task *task)
{
	struct history *history = replay->history;
	const char *name = task->comm[0] ? task->comm : NULL;
	struct timeline_entry *entry;

	if (task->header.type == JOURNAL_EXIT) {
		struct space *space = task->pid == task->tid ? current_space(replay, task->pid) : NULL;

		if (space)
			space->leader_exited = true;
		return 0;
	}
	if (starts_space(task) && replay_process(replay, task) < 0)
		return -ENOMEM;
	if (!name && task->header.type == JOURNAL_FORK)
		name = inherited_name(replay, task);
	history->names[++history->name_count] = name;
	entry = timeline_add(&history->names_by_tid, tid_of(task), task->header.time, history->name_count);
	return hashmap_put(&replay->names, history_key(history, entry->id), entry);
}

/* A kernel mapping's life ends when the last of it is replaced. */
static void end_kernel_mappings(struct history *history, struct range range, uint64_t time)
{
	for (uint64_t address = range.start; address < range.end;) {
		struct range piece =
			range_map_find(&history->pool, history->spaces[KERNEL_SPACE].layout, address);
		struct change *change = &history->changes[piece.value];

		if (piece.value) {
			change->bytes_left -= MIN(piece.end, range.end) - address;
			if (!change->bytes_left)
				change->mapping.until = time;
		}
		address = piece.end;
	}
}

static void describe_change(struct history *history, struct change *change,
			    const struct journal_header *record)
{
	struct space *space = &history->spaces[change->space];
	const struct journal_map *map = (const void *)record;

	change->mapping = (struct mapping){.until = TIME_NEVER, .record = record};
	if (record->type == JOURNAL_MAP || record->type == JOURNAL_UNMAP) {
		change->mapping.map = map;
		change->mapping.code = hashmap_get(&history->codes, history_key(history, map->code_id));
	} else if (record->type == JOURNAL_PLACEMENT) {
		change->bundle = history_placed_bundle(history, (const void *)record);
	} else if (record->type == JOURNAL_THINNED) {
		space->horizon = saturating_add(record->time, 1);
	}
	space->shed |= change_sheds(change);
}

static int replay_change(struct replay *replay, const struct journal_header *record)
{
	struct history *history = replay->history;
	uint64_t time = replay_time(record);
	struct space *space = current_space(replay, pid_of_change(record));

	if (!space && !(space = start_space(replay, pid_of_change(record), time)))
		return -ENOMEM;

	uint32_t number = ++history->change_count;
	struct change *change = &history->changes[number];
	struct range range;

	change->space = space - history->spaces;
	describe_change(history, change, record);
	if (!replay->for_lookups)
		return 0;
	if (space->change_count++ % CHECKPOINT_INTERVAL == 0)
		change->before = range_map_share(&space->layout);
	timeline_add(&history->changes_by_space, change->space, time, number);
	range = change_range(history, number);
	if (change->space == KERNEL_SPACE) {
		change->bytes_left = range.end - range.start;
		end_kernel_mappings(history, range, time);
	}
	return range_map_set(&history->pool, &space->layout, range);
}

static int replay_events(struct history *history, bool for_lookups)
{
	CLEANUP(replay_done) struct replay replay = {.history = history, .for_lookups = for_lookups};
	int r = allocate_tables(history);

	if (r < 0 || !start_space(&replay, KERNEL_PID, 0))
		return -ENOMEM;
	for (size_t i = 0; i < history->events.count; i++) {
		const struct journal_header *record = history->events.records[i];

		if (is_task(record))
			r = replay_task(&replay, (const void *)record);
		else if (is_change(record))
			r = replay_change(&replay, record);
		if (r < 0)
			return r;
	}
	for (size_t i = KERNEL_SPACE + 1; i <= history->space_count; i++)
		history->spaces[i].shed |= history->spaces[history->spaces[i].parent].shed;
	timeline_sort(&history->spaces_by_pid);
	timeline_sort(&history->changes_by_space);
	timeline_sort(&history->names_by_tid);
	return 0;
}

static int build(const void *journal, size_t size, bool for_lookups, struct history **history)
{
	CLEANUP(history_freep) struct history *built = calloc(1, sizeof(*built));
	int r;

	if (!built)
		return -ENOMEM;
	/* The seed affects speed alone, so early in boot a poor one will do. */
	if (getrandom(&built->seed, sizeof(built->seed), GRND_NONBLOCK) != sizeof(built->seed))
		built->seed = (uintptr_t)built;
	built->pool.seed = built->seed;
	built->journal = journal;
	built->journal_size = size;
	if ((r = read_records(built, journal, size)) < 0 || (r = history_index_spans(built)) < 0 ||
	    (r = history_index_bundles(built)) < 0 || (r = replay_events(built, for_lookups)) < 0 ||
	    (r = history_index_pokes(built)) < 0 || (r = history_index_memberships(built)) < 0)
		return r;
	*history = TAKE_PTR(built);
	return 0;
}

int history_new(const void *journal, size_t size, struct history **history)
{
	return build(journal, size, true, history);
}

int history_new_for_compaction(const void *journal, size_t size, struct history **history)
{
	return build(journal, size, false, history);
}

bool history_damaged(const struct history *history)
{
	return history->damaged;
}

uint64_t history_horizon(const struct history *history)
{
	return history->horizon;
}

void history_free(struct history *history)
{
	if (!history)
		return;
	free(history->events.records);
	free(history->lost.records);
	free(history->paused.records);
	hashmap_done(&history->codes);
	hashmap_done(&history->templates);
	free(history->bundle_records.records);
	history_bundles_done(history);
	free(history->cgroups.records);
	hashmap_done(&history->cgroups_by_id);
	free(history->memberships.entries);
	free(history->memberships.by_tid.entries);
	free(history->memberships.moves_by_pid.entries);
	free(history->spaces);
	free(history->changes);
	free(history->names);
	free(history->spaces_by_pid.entries);
	free(history->changes_by_space.entries);
	free(history->names_by_tid.entries);
	range_pool_done(&history->pool);
	free(history->losses);
	free(history->pauses);
	free(history->parts);
	free(history);
}
