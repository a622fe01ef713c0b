/* Makes the processes that take the most room pay for it themselves: first with their past, then their
 * present. */
#include "common/format/journal/history-internal.h"
#include "common/format/journal/history-rewrite.h"

enum {
	BUSY_CHANGES = 64,
	/* Fewer would not be worth a hole in the process's names. */
	THINNED_CHANGES_MIN = BUSY_CHANGES / 2,
};

struct thin_plan {
	struct range_map layout;    /* of its own changes */
	struct range_map inherited; /* its parent's `layout` at the fork */
	uint32_t changes, dropped, last_old;
};

struct thinning {
	const struct history *history;
	struct thin_plan *plans; /* by space number */
	struct range_pool pool;
	size_t old_count;
	bool *kept, *replaces; /* by change number */
};

static void thinning_done(struct thinning *thinning)
{
	free(thinning->plans);
	range_pool_done(&thinning->pool);
	free(thinning->kept);
	free(thinning->replaces);
}

static struct thin_plan *count_changes(const struct history *history)
{
	struct thin_plan *plans = calloc(history->space_count + 1, sizeof(*plans));

	for (size_t i = 1; plans && i <= history->change_count; i++)
		plans[history->changes[i].space].changes += history->changes[i].space != KERNEL_SPACE;
	return plans;
}

uint64_t history_churn_since(const struct history *history, uint64_t bytes)
{
	CLEANUP(freep) struct thin_plan *plans = count_changes(history);
	uint64_t sum = 0;

	for (size_t i = history->change_count; plans && i; i--) {
		const struct change *change = &history->changes[i];

		if (plans[change->space].changes >= BUSY_CHANGES &&
		    (sum += change->mapping.record->size) > bytes)
			return change->mapping.record->time;
	}
	return 0;
}

static int stack_old_changes(struct thinning *thinning)
{
	const struct history *history = thinning->history;
	struct thin_plan *plans = thinning->plans;
	size_t space = KERNEL_SPACE + 1;

	for (uint32_t number = 1; number <= thinning->old_count; number++) {
		struct thin_plan *plan = &plans[history->changes[number].space];
		struct range range = change_range(history, number);

		for (; space <= history->space_count && history->spaces[space].changes_before < number;
		     space++)
			plans[space].inherited =
				range_map_share(&plans[history->spaces[space].parent].layout);
		if (plan->changes < BUSY_CHANGES)
			continue;
		plan->last_old = number;
		thinning->kept[number] = change_sheds(&history->changes[number]);
		thinning->replaces[number] =
			!history_range_is_free(history, &thinning->pool, plan->layout, range);
		range.value = number;
		if (range_map_set(&thinning->pool, &plan->layout, range) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Keeps what is on top in the end, or was when a child inherited it. Returns whether any space is to be
 * thinned. */
static int choose_changes(struct thinning *thinning)
{
	const struct history *history = thinning->history;
	CLEANUP(freep) bool *seen = calloc(thinning->pool.count + 1, sizeof(*seen));
	bool any = false;

	if (!seen)
		return -ENOMEM;
	for (size_t i = 1; i <= history->space_count; i++) {
		range_map_mark(&thinning->pool, thinning->plans[i].layout, seen, thinning->kept);
		range_map_mark(&thinning->pool, thinning->plans[i].inherited, seen, thinning->kept);
	}
	for (size_t i = 1; i <= thinning->old_count; i++) {
		struct thin_plan *plan = &thinning->plans[history->changes[i].space];

		plan->dropped += plan->last_old && !thinning->kept[i];
		any |= plan->dropped >= THINNED_CHANGES_MIN;
	}
	return any;
}

static int write_omission(enum journal_type type, int32_t pid, uint64_t time, struct buffer *journal)
{
	const struct journal_omission omission = {{type, sizeof(omission), time}, .pid = pid};

	return buffer_append(journal, &omission, sizeof(omission));
}

static int write_thinned(const struct thinning *thinning, uint32_t number, struct buffer *journal)
{
	const struct change *change = &thinning->history->changes[number];
	const struct thin_plan *plan = &thinning->plans[change->space];
	const struct journal_header *record = change->mapping.record;
	bool thinned = number <= thinning->old_count && plan->dropped >= THINNED_CHANGES_MIN;
	size_t offset = journal->size;

	if (!thinned || thinning->kept[number]) {
		if (buffer_append(journal, record, record->size) < 0)
			return -ENOMEM;
		if (thinned && change->mapping.map && thinning->replaces[number])
			((struct journal_map *)(journal->data + offset))->flags |= MAP_FLAG_REPLACES;
	}
	if (!thinned || number != plan->last_old)
		return 0;
	return write_omission(JOURNAL_THINNED, pid_of_change(record), record->time, journal);
}

/* Ends a journal whose events are written. Returns 1. */
static int copy_all_but_events(const struct history *history, struct buffer *journal)
{
	const struct journal_header *record;

	for (size_t offset = 0; journal_next(history->journal, history->journal_size, &offset, &record) > 0;)
		if (!is_event(record) && buffer_append(journal, record, record->size) < 0)
			return -ENOMEM;
	return 1;
}

int history_thin(const struct history *history, uint64_t settled, struct buffer *journal)
{
	CLEANUP(thinning_done)
	struct thinning thinning = {
		.history = history,
		.plans = count_changes(history),
		.pool.seed = history->seed,
		.old_count = PARTITION_POINT(i, history->change_count,
					     replay_time(history->changes[i + 1].mapping.record) < settled),
		.kept = calloc(history->change_count + 1, sizeof(bool)),
		.replaces = calloc(history->change_count + 1, sizeof(bool)),
	};
	uint32_t number = 0;
	int r;

	if (!thinning.plans || !thinning.kept || !thinning.replaces)
		return -ENOMEM;
	if ((r = stack_old_changes(&thinning)) < 0 || (r = choose_changes(&thinning)) <= 0)
		return r;
	for (size_t i = 0; i < history->events.count && r >= 0; i++) {
		const struct journal_header *record = history->events.records[i];

		r = is_change(record) ? write_thinned(&thinning, ++number, journal)
				      : buffer_append(journal, record, record->size);
	}
	return r < 0 ? r : copy_all_but_events(history, journal);
}

enum part_kind { PART_GENERATED, PART_FILES, PART_THREADS, PART_KINDS };

/* Parts are numbered by space and kind; 0 is none. */
struct part {
	uint64_t bytes;
	bool shed;
};

struct shed_plan {
	struct range_map layout; /* of what stays */
	bool told;
};

struct shedding {
	const struct history *history;
	uint64_t settled;
	struct part *parts;
	struct shed_plan *plans; /* by space number */
	struct range_pool pool;
};

static void shedding_done(struct shedding *shedding)
{
	free(shedding->parts);
	free(shedding->plans);
	range_pool_done(&shedding->pool);
}

static size_t part_of_thread(const struct history *history, int32_t pid, int32_t tid, uint64_t time)
{
	struct time_span unused = {0};

	/* After the horizon, an earlier owner of the tid could show through. */
	if (pid == tid || pid == KERNEL_PID || time >= history->horizon)
		return 0;

	const struct timeline_entry *space = timeline_find(&history->spaces_by_pid, pid, time, &unused);

	return space ? space->number * (size_t)PART_KINDS + PART_THREADS : 0;
}

static bool is_generated(const struct change *change)
{
	const struct bundle *bundle = bundle_of(change);

	if (!bundle)
		return change->mapping.map->flags & MAP_FLAG_MUTABLE;
	for (size_t i = 0; i < bundle->record->count; i++)
		if (!(bundle->templates[i]->flags & MAP_FLAG_MUTABLE))
			return false;
	return true;
}

/* `change` is the event's number if it is one. */
static size_t part_of(const struct shedding *shedding, const struct journal_header *event, uint32_t change)
{
	const struct history *history = shedding->history;
	const struct journal_membership *member = (const void *)event;
	const struct journal_task *task = (const void *)event;

	if (event->time >= shedding->settled)
		return 0;
	if (is_task(event))
		return part_of_thread(history, task->pid, tid_of(task), event->time);
	if (event->type == JOURNAL_MEMBERSHIP && member->change != MEMBERSHIP_PROCESS)
		return part_of_thread(history, member->pid, member->tid, event->time);
	if (!is_change(event) || !change_range(history, change).end ||
	    history->changes[change].space == KERNEL_SPACE)
		return 0;
	return history->changes[change].space * (size_t)PART_KINDS +
	       (is_generated(&history->changes[change]) ? PART_GENERATED : PART_FILES);
}

/* A bundle is charged to those who place it, in equal shares. */
static int weigh_parts(struct shedding *shedding)
{
	const struct history *history = shedding->history;
	CLEANUP(hashmap_done) struct hashmap users = {0};
	uint32_t number = 0;

	for (size_t i = 1; i <= history->change_count; i++) {
		uintptr_t bundle = (uintptr_t)bundle_of(&history->changes[i]);

		if (bundle &&
		    hashmap_put(&users, bundle, (void *)((uintptr_t)hashmap_get(&users, bundle) + 1)) < 0)
			return -ENOMEM;
	}
	for (size_t i = 0; i < history->events.count; i++) {
		const struct journal_header *event = history->events.records[i];
		const struct bundle *bundle =
			is_change(event) ? bundle_of(&history->changes[++number]) : NULL;
		struct part *part = &shedding->parts[part_of(shedding, event, number)];

		part->bytes += event->size;
		if (bundle)
			part->bytes += bundle->record->header.size /
				       MAX((uintptr_t)hashmap_get(&users, (uintptr_t)bundle), 1U);
	}
	return 0;
}

static int compare_heavier(const void *left, const void *right)
{
	const struct part *a = *(struct part *const *)left, *b = *(struct part *const *)right;

	return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(b, a);
}

/* Returns whether it chose any. */
static int choose_parts(struct shedding *shedding, size_t count, uint64_t quota, uint64_t excess)
{
	CLEANUP(freep) struct part **order = calloc(count, sizeof(struct part *));
	size_t candidates = 0, chosen = 0;
	uint64_t saved = 0;

	if (!order)
		return -ENOMEM;
	for (size_t i = 1; i < count; i++)
		if (excess ? shedding->parts[i].bytes > sizeof(struct journal_omission)
			   : shedding->parts[i].bytes > quota && i % PART_KINDS != PART_THREADS)
			order[candidates++] = &shedding->parts[i];
	qsort(order, candidates, sizeof(struct part *), compare_heavier);
	for (; chosen < candidates && (!excess || saved < excess); chosen++) {
		order[chosen]->shed = true;
		saved += saturating_sub(order[chosen]->bytes, sizeof(struct journal_omission));
	}
	return chosen > 0;
}

/* What a change covered must not show through, if that stays. */
static int write_shed_change(struct shedding *shedding, uint32_t number, struct buffer *journal)
{
	const struct change *change = &shedding->history->changes[number];
	struct range_map *layout = &shedding->plans[change->space].layout;
	struct range range = change_range(shedding->history, number);
	const struct journal_map unmap = {{.type = JOURNAL_UNMAP, .time = change->mapping.record->time},
					  pid_of_change(change->mapping.record),
					  .start = range.start,
					  .size = range.end - range.start};

	if (history_range_is_free(shedding->history, &shedding->pool, *layout, range))
		return 0;
	range.value = 0;
	if (range_map_set(&shedding->pool, layout, range) < 0)
		return -ENOMEM;
	return journal_append(journal, &unmap, sizeof(unmap), "", 1);
}

static int write_shed(struct shedding *shedding, const struct journal_header *event, uint32_t change,
		      struct buffer *journal)
{
	const struct history *history = shedding->history;
	size_t part = part_of(shedding, event, change), space = part / PART_KINDS;

	if (!shedding->parts[part].shed) {
		if (is_change(event) &&
		    range_map_set(&shedding->pool, &shedding->plans[history->changes[change].space].layout,
				  change_range(history, change)) < 0)
			return -ENOMEM;
		return buffer_append(journal, event, event->size);
	}
	if (!history->spaces[space].shed && !shedding->plans[space].told &&
	    write_omission(JOURNAL_SHED, history->spaces[space].pid, event->time, journal) < 0)
		return -ENOMEM;
	shedding->plans[space].told = true;
	return is_change(event) ? write_shed_change(shedding, change, journal) : 0;
}

int history_shed(const struct history *history, uint64_t quota, uint64_t excess, uint64_t settled,
		 struct buffer *journal)
{
	size_t part_count = (history->space_count + 1) * PART_KINDS, space = KERNEL_SPACE + 1;
	CLEANUP(shedding_done)
	struct shedding shedding = {
		.history = history,
		.settled = settled,
		.parts = calloc(part_count, sizeof(struct part)),
		.plans = calloc(history->space_count + 1, sizeof(struct shed_plan)),
		.pool.seed = history->seed,
	};
	struct shed_plan *plans = shedding.plans;
	uint32_t number = 0;
	int r;

	if (!shedding.parts || !plans)
		return -ENOMEM;
	if ((r = weigh_parts(&shedding)) < 0 || (r = choose_parts(&shedding, part_count, quota, excess)) <= 0)
		return r;
	for (size_t i = 0; i < history->events.count && r >= 0; i++) {
		const struct journal_header *event = history->events.records[i];

		number += is_change(event);
		for (; space <= history->space_count && history->spaces[space].changes_before < number;
		     space++)
			plans[space].layout = range_map_share(&plans[history->spaces[space].parent].layout);
		r = write_shed(&shedding, event, number, journal);
	}
	return r < 0 ? r : copy_all_but_events(history, journal);
}
