/* Leaves out of the journal the code that did not run and the names and cgroups of tasks that were not
 * chosen. */
#include "common/base/range-map.h"
#include "lib/export/trim/code.h"

/* How many of its moves a task is followed through, to see whether it is chosen later. */
enum { MOVES_MAX = 64 };

struct sieve {
	const struct trim *trim;
	const struct used_code *used;
	struct range_pool pool;
	struct range_map addresses; /* of the used mappings of all processes */
	struct hashmap codes;       /* a used_mapping for each code id */
	struct hashmap cgroups;     /* the ids of those that chosen tasks were in */
	struct buffer journal;
};

static void sieve_done(struct sieve *sieve)
{
	range_pool_done(&sieve->pool);
	hashmap_done(&sieve->codes);
	hashmap_done(&sieve->cgroups);
	buffer_done(&sieve->journal);
}

static struct range range_of(const struct journal_map *map)
{
	return (struct range){map->start, saturating_add(map->start, map->size), 1};
}

static int index_mappings(struct sieve *sieve)
{
	const struct hashmap_entry *entry;

	sieve->pool.seed = (uintptr_t)sieve;
	for (size_t position = 0; (entry = hashmap_next(&sieve->used->mappings, &position));) {
		const struct journal_map *map = ((const struct used_mapping *)entry->value)->mapping->map;

		if (range_map_set(&sieve->pool, &sieve->addresses, range_of(map)) < 0 ||
		    hashmap_put(&sieve->codes, map->code_id, entry->value) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int copy(struct sieve *sieve, const struct journal_header *record)
{
	return buffer_append(&sieve->journal, record, record->size);
}

/* What the journal has forgotten is bounded by the record that replaced it, so one before the horizon stays.
 */
static bool is_too_late(const struct sieve *sieve, const struct journal_header *record)
{
	return record->time > sieve->trim->last &&
	       record->time >= history_horizon(sieve->trim->query->recording->history);
}

/* One that was not used still ends what it replaced. */
static int sift_map(struct sieve *sieve, const struct journal_map *map)
{
	struct range below = range_map_find(&sieve->pool, sieve->addresses, map->start);
	const struct journal_map unmap = {
		.header = {.type = JOURNAL_UNMAP, .time = map->header.time},
		.pid = map->pid,
		.start = map->start,
		.size = map->size,
	};

	if (hashmap_get(&sieve->used->mappings, (uintptr_t)map))
		return copy(sieve, &map->header);
	if ((!below.value && below.end >= range_of(map).end) ||
	    (map->pid != KERNEL_PID && is_too_late(sieve, &map->header) && !(map->flags & MAP_FLAG_REPLACES)))
		return 0;
	return journal_append(&sieve->journal, &unmap, sizeof(unmap), "", 1);
}

/* A bundle would tell of the libraries that did not run, so the members that did become maps again. */
static int copy_if_used(void *context, const struct mapping *mapping)
{
	struct sieve *sieve = context;

	return hashmap_get(&sieve->used->mappings, (uintptr_t)mapping->map)
		       ? copy(sieve, &mapping->map->header)
		       : 0;
}

/* Whether the task is chosen at some time while it has this name. Notes its cgroups at those times. */
static int follow_task(struct sieve *sieve, const struct journal_task *task, const char *comm)
{
	const struct query *query = sieve->trim->query;
	const struct history *history = query->recording->history;
	struct time_span span = {.until = task->header.time};
	bool chosen = false;

	for (int moves = 0; moves < MOVES_MAX && span.until != TIME_NEVER && span.until <= sieve->trim->last;
	     moves++) {
		uint64_t time = span.until,
			 cgroup = history_membership(history, task->tid, time, &span).cgroup_id;
		struct task_name name;

		task_name_at(query->recording, (struct task_id){task->pid, task->tid}, time, &name);
		if (moves && name.comm && comm && !streq(name.comm, comm))
			break;
		name.comm = comm;
		if (!query_has_task(query, &name))
			continue;
		chosen = true;
		if (hashmap_put(&sieve->cgroups, cgroup, sieve) < 0)
			return -ENOMEM;
	}
	return chosen;
}

/* Other tasks' records stay, without a name: the chosen ones may have their maps from them. */
static int sift_task(struct sieve *sieve, const struct journal_task *task)
{
	const struct query *query = sieve->trim->query;
	struct journal_task sifted = *task;
	const char *comm = task->comm;

	if (is_too_late(sieve, &task->header))
		return 0;
	if (!query_chooses_tasks(query))
		return copy(sieve, &task->header);
	if (!comm[0] && task->header.type == JOURNAL_FORK)
		comm = history_comm(query->recording->history, task->tid, task->header.time, NULL);

	int chosen = task->header.type == JOURNAL_EXIT ? false : follow_task(sieve, task, comm);

	if (chosen < 0)
		return chosen;
	memset(sifted.comm, 0, sizeof(sifted.comm));
	if (comm && chosen)
		snprintf(sifted.comm, sizeof(sifted.comm), "%s", comm);
	return journal_append(&sieve->journal, &sifted, sizeof(sifted), NULL, 0);
}

static int sift_membership(struct sieve *sieve, const struct journal_membership *member)
{
	if (is_too_late(sieve, &member->header))
		return 0;
	if (!query_chooses_tasks(sieve->trim->query) &&
	    hashmap_put(&sieve->cgroups, member->cgroup_id, sieve) < 0)
		return -ENOMEM;
	return copy(sieve, &member->header);
}

/* After the tasks. Other cgroups lose only their paths, since a move to one still ends the stay in another.
 */
static int sift_cgroup(struct sieve *sieve, const struct journal_cgroup *cgroup)
{
	return hashmap_get(&sieve->cgroups, cgroup->id) ? copy(sieve, &cgroup->header) : 0;
}

static int sift_code(struct sieve *sieve, const struct journal_code *code)
{
	const struct used_mapping *used = hashmap_get(&sieve->codes, code->id);
	struct journal_code sifted = *code;

	if (!used || used->mapping->code != code)
		return 0;
	memset(sifted.digest, 0, DIGEST_SIZE);
	if (used->object)
		memcpy(sifted.digest, used->object->digest, DIGEST_SIZE);
	return journal_append(&sieve->journal, &sifted, sizeof(sifted), NULL, 0);
}

/* Later ones stay too: the image is from the time of the snapshot, and they rewind it. */
static int sift_poke(struct sieve *sieve, const struct journal_poke *poke)
{
	uint64_t end = saturating_add(poke->address, MAX(poke->old_size, poke->new_size));

	for (uint64_t page = poke->address / CODE_PAGE_SIZE; page <= end / CODE_PAGE_SIZE; page++)
		if (hashmap_get(&sieve->used->kernel_pages, page))
			return copy(sieve, &poke->header);
	return 0;
}

static int sift(struct sieve *sieve, const struct journal_header *record)
{
	switch (record->type) {
	case JOURNAL_PROCESS:
	case JOURNAL_FORK:
	case JOURNAL_EXEC:
	case JOURNAL_COMM:
	case JOURNAL_EXIT:
		return sift_task(sieve, (const void *)record);
	case JOURNAL_MAP:
	case JOURNAL_UNMAP:
		return sift_map(sieve, (const void *)record);
	case JOURNAL_PLACEMENT:
		return history_placed_mappings(sieve->trim->query->recording->history, record, copy_if_used,
					       sieve);
	case JOURNAL_CODE:
		return sift_code(sieve, (const void *)record);
	case JOURNAL_POKE:
		return sift_poke(sieve, (const void *)record);
	case JOURNAL_MEMBERSHIP:
		return sift_membership(sieve, (const void *)record);
	case JOURNAL_HORIZON:
	case JOURNAL_LOST:
	case JOURNAL_PAUSE:
	case JOURNAL_THINNED:
	case JOURNAL_SHED:
		return copy(sieve, record);
	default: /* nothing says whose it is */
		return 0;
	}
}

int trim_journal(struct trim *trim, const struct used_code *used)
{
	CLEANUP(sieve_done) struct sieve sieve = {.trim = trim, .used = used};
	CLEANUP(history_freep) struct history *history = NULL;
	const struct buffer *journal = &trim->query->recording->journal;
	const struct journal_header *record;
	size_t offset = 0;
	int r = index_mappings(&sieve);

	while (r >= 0 && journal_next(journal->data, journal->size, &offset, &record) > 0)
		r = sift(&sieve, record);
	for (offset = 0; r >= 0 && journal_next(journal->data, journal->size, &offset, &record) > 0;)
		if (record->type == JOURNAL_CGROUP)
			r = sift_cgroup(&sieve, (const void *)record);
	if (r >= 0)
		r = history_new_for_compaction(sieve.journal.data, sieve.journal.size, &history);
	if (r < 0)
		return r;
	/* Names go with the switches, which cover all of the chosen time. */
	return history_compact(history, MIN(trim->first, trim->query->from), &trim->parts->journal);
}
