/*
 * Compaction keeps the old records that still matter, with their times, rather than describing each process
 * anew. So children go on sharing their parents' maps, and losses cast the same doubt as before.
 */
#include "common/format/journal/history-census.h"

struct space_plan {
	struct range_map layout;
	int32_t pid; /* in the new journal */
	bool lives, needed, has_changes;
};

struct compaction {
	const struct history *history;
	uint64_t since;
	const struct loss *loss; /* the last that was over by then */
	size_t old_count;        /* of the events before then */
	struct census census;
	struct range_pool pool;
	struct space_plan *plans; /* by space number */
	bool *visible;            /* by change number: some space that lives on has a piece of it on top */
	bool *needed_pokes;       /* by record index */
	bool *needed_memberships; /* by entry number */
	bool *replaces;           /* by change number */
	struct hashmap codes, cgroups, bundles, templates; /* those that the new journal refers to */
	struct buffer *journal;
};

static void compaction_done(struct compaction *compaction)
{
	census_done(&compaction->census);
	range_pool_done(&compaction->pool);
	free(compaction->plans);
	free(compaction->visible);
	free(compaction->replaces);
	hashmap_done(&compaction->bundles);
	hashmap_done(&compaction->templates);
	free(compaction->needed_pokes);
	free(compaction->needed_memberships);
	hashmap_done(&compaction->codes);
	hashmap_done(&compaction->cgroups);
}

static bool in_doubt(const struct compaction *compaction, uint64_t vouched)
{
	return compaction->loss && vouched < vouched_at(compaction->loss->last_start);
}

/* What a change leaves in its range from `since` on: kernel code in doubt is as good as unmapped. */
static struct range lasting_range(const struct compaction *compaction, uint32_t number)
{
	const struct journal_map *map = compaction->history->changes[number].mapping.map;
	struct range range = change_range(compaction->history, number);

	if (map && map->pid == KERNEL_PID && !is_kernel_proper(map) &&
	    in_doubt(compaction, vouched_at(map->header.time)))
		range.value = 0;
	return range;
}

/* A record from a process shows that it lives, even if we know none of its threads. */
static void note_recent_activity(struct compaction *compaction)
{
	const struct history *history = compaction->history;
	uint64_t recent = saturating_sub(compaction->since, EXIT_GRACE);

	for (size_t i = 1; i <= history->change_count; i++)
		if (history->changes[i].mapping.record->time >= recent)
			compaction->plans[history->changes[i].space].lives = true;
	for (size_t i = 1; i <= history->space_count; i++)
		if (history->spaces[i].life.from >= compaction->since)
			compaction->plans[history->spaces[i].parent].lives = true;
}

static void choose_spaces(struct compaction *compaction)
{
	const struct history *history = compaction->history;

	note_recent_activity(compaction);
	for (size_t i = history->space_count; i > KERNEL_SPACE; i--) {
		const struct space *space = &history->spaces[i];
		struct space_plan *plan = &compaction->plans[i];

		plan->lives = space->life.from < compaction->since &&
			      space->life.until >= compaction->since && space->pid < FIRST_STAND_IN_PID &&
			      !in_doubt(compaction, space->vouched) &&
			      (plan->lives || census_process_lives(&compaction->census, space->pid));
		plan->needed |= plan->lives;
		compaction->plans[space->parent].needed |= plan->needed;
		plan->pid = plan->lives ? space->pid : FIRST_STAND_IN_PID + (int32_t)(i % FIRST_STAND_IN_PID);
	}
	compaction->plans[KERNEL_SPACE] =
		(struct space_plan){.pid = KERNEL_PID, .lives = true, .needed = true};
}

struct old_event_handlers {
	int (*start)(struct compaction *compaction, uint32_t space);
	int (*change)(struct compaction *compaction, uint32_t change);
	int (*other)(struct compaction *compaction, size_t record); /* called for starts of spaces too */
};

/* Goes through the events before `since`, from empty layouts, and passes them on at each fork. */
static int replay_old_events(struct compaction *compaction, const struct old_event_handlers *handlers)
{
	const struct history *history = compaction->history;
	struct space_plan *plans = compaction->plans;
	uint32_t space = KERNEL_SPACE, change = 0;
	int r = 0;

	range_pool_done(&compaction->pool);
	for (size_t i = 0; i <= history->space_count; i++)
		plans[i].layout = (struct range_map){0};
	for (size_t i = 0; i < compaction->old_count && r >= 0; i++) {
		const struct journal_header *record = history->events.records[i];

		if (is_change(record)) {
			change++;
			space = MAX(space, history->changes[change].space);
			if (plans[history->changes[change].space].needed)
				r = handlers->change(compaction, change);
			continue;
		}
		if (is_task(record) && starts_space((const void *)record) && plans[++space].needed) {
			plans[space].layout = range_map_share(&plans[history->spaces[space].parent].layout);
			r = handlers->start ? handlers->start(compaction, space) : 0;
		}
		if (r >= 0 && handlers->other)
			r = handlers->other(compaction, i);
	}
	return r;
}

/* An UNMAP takes its place in the layout too, since it may hide part of a map that is kept. */
static int stack_change(struct compaction *compaction, uint32_t number)
{
	struct space_plan *plan = &compaction->plans[compaction->history->changes[number].space];
	struct range range = change_range(compaction->history, number);

	compaction->replaces[number] =
		!history_range_is_free(compaction->history, &compaction->pool, plan->layout, range);
	compaction->visible[number] = change_sheds(&compaction->history->changes[number]);
	range.value = number;
	return range_map_set(&compaction->pool, &plan->layout, range);
}

static int choose_changes(struct compaction *compaction)
{
	const struct history *history = compaction->history;
	CLEANUP(freep) bool *seen = NULL;
	int r = replay_old_events(compaction, &(struct old_event_handlers){.change = stack_change});

	if (r < 0)
		return r;
	seen = calloc(compaction->pool.count + 1, sizeof(*seen));
	if (!seen)
		return -ENOMEM;
	for (size_t i = 1; i <= history->space_count; i++)
		if (compaction->plans[i].lives)
			range_map_mark(&compaction->pool, compaction->plans[i].layout, seen,
				       compaction->visible);
	for (size_t i = 1; i <= history->change_count; i++)
		compaction->plans[history->changes[i].space].has_changes |= compaction->visible[i];
	return 0;
}

static bool poke_matters(const struct compaction *compaction, const struct poke_part *part)
{
	const struct history *history = compaction->history;
	struct range_map kernel = compaction->plans[KERNEL_SPACE].layout;

	for (uint64_t address = part->start; address < part->start + part->size;) {
		struct range piece = range_map_find(&compaction->pool, kernel, address);
		const struct journal_map *map = history->changes[piece.value].mapping.map;

		if (piece.value && lasting_range(compaction, piece.value).value && !is_kernel_proper(map) &&
		    map->header.time <= history->events.records[part->record]->time)
			return true;
		address = piece.end;
	}
	return false;
}

/* Only the last old poke of a site can supply a byte. Needs the layouts that choose_changes() leaves. */
static void choose_pokes(struct compaction *compaction)
{
	const struct history *history = compaction->history;

	for (size_t part = 0, end; part < history->part_count; part = end) {
		const struct poke_part *site = &history->parts[part];
		size_t old;

		end = history_site_end(history, part);
		old = PARTITION_POINT(i, end - part, site[i].record < compaction->old_count);
		if (old && poke_matters(compaction, &site[old - 1]))
			compaction->needed_pokes[site[old - 1].record] = true;
	}
}

static int copy_record(struct compaction *compaction, const struct journal_header *record)
{
	const struct history *history = compaction->history;

	if (record->type == JOURNAL_PLACEMENT) {
		uint64_t key = history_key(history, ((const struct journal_placement *)record)->bundle_id);

		if (hashmap_put(&compaction->bundles, key, compaction) < 0)
			return -ENOMEM;
	} else if (record->type == JOURNAL_MAP || record->type == JOURNAL_TEMPLATE) {
		uint64_t key = history_key(history, ((const struct journal_map *)record)->code_id);
		void *code = hashmap_get(&history->codes, key);

		if (code && hashmap_put(&compaction->codes, key, code) < 0)
			return -ENOMEM;
	} else if (record->type == JOURNAL_MEMBERSHIP) {
		uint64_t key = history_key(history, ((const struct journal_membership *)record)->cgroup_id);

		if (hashmap_put(&compaction->cgroups, key, compaction) < 0)
			return -ENOMEM;
	}
	return buffer_append(compaction->journal, record, record->size);
}

static int write_task(struct compaction *compaction, const struct journal_task *task)
{
	return journal_append(compaction->journal, task, sizeof(*task), NULL, 0);
}

/* Gives a task the name that it has at its time. Returns false if there is no record of one. */
static bool name_task(const struct history *history, struct journal_task *task)
{
	struct time_span unused = {0};
	const struct timeline_entry *name =
		timeline_find(&history->names_by_tid, task->tid, task->header.time, &unused);

	if (name && history->names[name->number])
		snprintf(task->comm, sizeof(task->comm), "%s", history->names[name->number]);
	return name;
}

/* Most processes keep the name that they start with, and then one record tells of both. */
static bool start_names_leader(const struct compaction *compaction, const struct journal_task *origin)
{
	const struct history *history = compaction->history;
	struct journal_task task = {.header = origin->header, .tid = origin->pid};
	struct time_span unused = {0};

	if (!starts_space(origin) || !census_thread_of(&compaction->census, origin))
		return false;

	uint32_t space =
		timeline_find(&history->spaces_by_pid, origin->pid, origin->header.time, &unused)->number;

	return history->spaces[space].origin == origin && compaction->plans[space].lives &&
	       name_task(history, &task) && task.comm[0];
}

static int write_start(struct compaction *compaction, uint32_t number)
{
	const struct space *space = &compaction->history->spaces[number];
	struct space_plan *plan = &compaction->plans[number], *parent = &compaction->plans[space->parent];
	struct journal_task task = {.header = space->origin->header, .pid = plan->pid, .tid = plan->pid};
	int r;

	/* In a line of ancestors that only passed their maps on, one stands for all. */
	if (space->parent && !plan->lives && !plan->has_changes && !parent->lives && !parent->has_changes) {
		plan->pid = parent->pid;
		return 0;
	}
	task.parent_pid = task.parent_tid = space->parent ? parent->pid : KERNEL_PID;
	if (start_names_leader(compaction, space->origin))
		name_task(compaction->history, &task);
	r = write_task(compaction, &task);
	if (r < 0 || !plan->lives || census_process_lives(&compaction->census, space->pid))
		return r;
	/* Only its recent records keep it, so that must not revive its leader. */
	task.header.type = JOURNAL_EXIT;
	return write_task(compaction, &task);
}

static int write_change(struct compaction *compaction, uint32_t number)
{
	const struct change *change = &compaction->history->changes[number];
	struct space_plan *plan = &compaction->plans[change->space];
	struct range range = lasting_range(compaction, number), below;
	size_t offset = compaction->journal->size;
	int r;

	if (!compaction->visible[number])
		return 0;
	below = range_map_find(&compaction->pool, plan->layout, range.start);
	if (change->mapping.map && !range.value && !below.value && below.end >= range.end)
		return 0;
	r = copy_record(compaction, change->mapping.record);
	if (r < 0)
		return r;
	set_pid_of_change(compaction->journal->data + offset, plan->pid);
	if (change->mapping.map) {
		struct journal_map *copy = (void *)(compaction->journal->data + offset);

		copy->header.type = range.value ? JOURNAL_MAP : JOURNAL_UNMAP;
		if (compaction->replaces[number] && plan->pid != KERNEL_PID)
			copy->flags |= MAP_FLAG_REPLACES;
	}
	return range_map_set(&compaction->pool, &plan->layout, range);
}

static void keep_membership(struct compaction *compaction, int32_t tid)
{
	struct time_span unused = {0};
	struct membership_source source =
		history_membership_source(compaction->history, tid, compaction->since - 1, &unused);

	compaction->needed_memberships[source.ids] = compaction->needed_memberships[source.cgroup] = true;
}

/* After the threads, which choose them. A thread's fork may be gone, so each takes the time it holds from. */
static int write_memberships(struct compaction *compaction)
{
	const struct memberships *all = &compaction->history->memberships;
	int r = 0;

	for (size_t i = 1; i <= all->count && r >= 0; i++) {
		if (!compaction->needed_memberships[i])
			continue;

		struct journal_membership copy = *all->entries[i].record;

		copy.header = (struct journal_header){JOURNAL_MEMBERSHIP, sizeof(copy), all->entries[i].time};
		/* Or it would be taken to hold from the fork of an earlier owner of the tid. */
		if (copy.change == MEMBERSHIP_FORK)
			copy.change = MEMBERSHIP_THREAD;
		r = copy_record(compaction, &copy.header);
	}
	return r;
}

static int write_cgroups(struct compaction *compaction)
{
	const struct history *history = compaction->history;
	int r = 0;

	for (size_t i = 0; i < history->cgroups.count && r >= 0; i++) {
		const struct journal_cgroup *cgroup = (const void *)history->cgroups.records[i];
		uint64_t key = history_key(history, cgroup->id);

		/* The record that refers to a recent one may be yet to come. */
		if (cgroup->header.time >= compaction->since ||
		    (hashmap_get(&compaction->cgroups, key) &&
		     hashmap_get(&history->cgroups_by_id, key) == cgroup))
			r = copy_record(compaction, &cgroup->header);
	}
	return r;
}

static int write_bundle(struct compaction *compaction, const struct bundle *bundle)
{
	for (size_t i = 0; i < bundle->record->count; i++) {
		const struct journal_map *template = bundle->templates[i];

		if (hashmap_get(&compaction->templates, (uintptr_t) template))
			continue;
		if (hashmap_put(&compaction->templates, (uintptr_t) template, compaction) < 0 ||
		    copy_record(compaction, &template->header) < 0)
			return -ENOMEM;
	}
	return copy_record(compaction, &bundle->record->header);
}

static int write_bundles(struct compaction *compaction)
{
	const struct history *history = compaction->history;
	int r = 0;

	for (size_t i = 0; i < history->bundle_records.count && r >= 0; i++) {
		const struct journal_bundle *record = (const void *)history->bundle_records.records[i];
		uint64_t key = history_key(history, record->id);
		const struct bundle *bundle = hashmap_get(&history->bundles, key);

		if (bundle && bundle->record == record && hashmap_get(&compaction->bundles, key))
			r = write_bundle(compaction, bundle);
	}
	return r;
}

static int write_thread(struct compaction *compaction, const struct census_thread *thread)
{
	const struct history *history = compaction->history;
	const struct journal_task *record = thread->record;
	struct journal_task task = {.header = record->header, .pid = record->pid, .tid = tid_of(record)};
	int r = 0;

	keep_membership(compaction, task.tid);
	if (record->header.type != JOURNAL_EXIT && !start_names_leader(compaction, record) &&
	    name_task(history, &task)) {
		task.header.type = JOURNAL_COMM;
		r = write_task(compaction, &task);
	}
	if (r < 0 || thread->ended == TIME_NEVER)
		return r;
	task.header = (struct journal_header){.type = JOURNAL_EXIT, .time = thread->ended};
	return write_task(compaction, &task);
}

static int write_other(struct compaction *compaction, size_t index)
{
	const struct journal_header *record = compaction->history->events.records[index];
	const struct census_thread *thread =
		is_task(record) ? census_thread_of(&compaction->census, (const void *)record) : NULL;

	if (thread)
		return write_thread(compaction, thread);
	return compaction->needed_pokes[index] ? copy_record(compaction, record) : 0;
}

/* The last loss that is over stays, for the doubt that it casts on processes that its rescan missed. */
static int write_spans(struct compaction *compaction)
{
	const struct history *history = compaction->history;
	int r = 0;

	for (size_t i = 0; i < history->lost.count && r >= 0; i++)
		if (!compaction->loss || history->lost.records[i]->time >= compaction->loss->span.from)
			r = copy_record(compaction, history->lost.records[i]);
	for (size_t i = 0; i < history->paused.count && r >= 0; i++)
		if (history->pauses[i].until > compaction->since)
			r = copy_record(compaction, history->paused.records[i]);
	return r;
}

static int compare_addresses(const void *left, const void *right)
{
	return COMPARE(*(const uintptr_t *)left, *(const uintptr_t *)right);
}

/* In the old journal's order, so that the result does not depend on the seed. */
static int write_codes(struct compaction *compaction)
{
	const struct hashmap *all = &compaction->history->codes;
	CLEANUP(freep) const struct journal_header **kept = calloc(all->count + 1, sizeof(*kept));
	struct hashmap_entry *entry;
	size_t position = 0, count = 0;
	int r = 0;

	if (!kept)
		return -ENOMEM;
	while ((entry = hashmap_next(all, &position))) {
		const struct journal_header *code = entry->value;

		/* The map of a recent one may be yet to come. */
		if (code->time >= compaction->since || hashmap_get(&compaction->codes, entry->key))
			kept[count++] = code;
	}
	qsort(kept, count, sizeof(*kept), compare_addresses);
	for (size_t i = 0; i < count && r >= 0; i++)
		r = copy_record(compaction, kept[i]);
	return r;
}

static int write_journal(struct compaction *compaction)
{
	static const struct old_event_handlers writers = {write_start, write_change, write_other};
	const struct record_list *events = &compaction->history->events;
	/* Of the losses that are over, only the last stays to cast its doubt. */
	const struct journal_horizon horizon = {
		{.type = JOURNAL_HORIZON, .time = compaction->since},
		MAX(compaction->history->lasting_from, compaction->loss ? compaction->loss->span.from : 0)};
	int r;

	if ((r = journal_append(compaction->journal, &horizon, sizeof(horizon), NULL, 0)) < 0 ||
	    (r = write_spans(compaction)) < 0 || (r = replay_old_events(compaction, &writers)) < 0 ||
	    (r = write_memberships(compaction)) < 0)
		return r;
	for (size_t i = compaction->old_count; i < events->count && r >= 0; i++)
		r = copy_record(compaction, events->records[i]);
	if (r >= 0)
		r = write_cgroups(compaction);
	if (r >= 0)
		r = write_bundles(compaction);
	return r < 0 ? r : write_codes(compaction);
}

static int plan_compaction(struct compaction *compaction)
{
	const struct history *history = compaction->history;
	uint64_t since = compaction->since;
	size_t over = PARTITION_POINT(i, history->loss_count, history->losses[i].span.until <= since);
	struct time_span trusted = {over ? history->losses[over - 1].last_start : 0, since};
	int r;

	compaction->loss = over ? &history->losses[over - 1] : NULL;
	compaction->old_count =
		PARTITION_POINT(i, history->events.count, replay_time(history->events.records[i]) < since);
	compaction->plans = calloc(history->space_count + 1, sizeof(*compaction->plans));
	compaction->visible = calloc(history->change_count + 1, sizeof(bool));
	compaction->replaces = calloc(history->change_count + 1, sizeof(bool));
	compaction->needed_pokes = calloc(history->events.count + 1, sizeof(bool));
	compaction->needed_memberships = calloc(history->memberships.count + 1, sizeof(bool));
	if (!compaction->plans || !compaction->visible || !compaction->replaces ||
	    !compaction->needed_pokes || !compaction->needed_memberships ||
	    census_take(&compaction->census, history, trusted) < 0)
		return -ENOMEM;
	choose_spaces(compaction);
	r = choose_changes(compaction);
	if (r < 0)
		return r;
	choose_pokes(compaction);
	return 0;
}

int history_compact(const struct history *history, uint64_t since, struct buffer *journal)
{
	CLEANUP(compaction_done)
	struct compaction compaction = {
		.history = history,
		.since = MAX(since, history->horizon),
		.pool.seed = history->seed,
		.journal = journal,
	};
	size_t size = journal->size;
	int r = plan_compaction(&compaction);

	if (r >= 0)
		r = write_journal(&compaction);
	if (r < 0)
		journal->size = size;
	return r;
}
