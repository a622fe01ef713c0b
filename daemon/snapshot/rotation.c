#include "daemon/snapshot/rotation.h"

/* Without a note of their incident, a trigger's files that are this many seconds apart are of different ones.
 */
enum { INCIDENT_GAP = 600 };
/* How many snapshots the store may grow by while KeepFree is out of reach. */
enum { OVERDRAFT = 4 };

enum measure { BY_COUNT, BY_SIZE, BY_BLOCKS };

struct limit {
	const char *name;
	enum measure measure;
	bool is_share; /* only the files of the new snapshot's trigger count */
	bool is_own;   /* nobody asked for it, so it costs only routine requests and repeats */
};

static const char *reason_of(const struct ranked_file *file)
{
	return file->entry->name.reason;
}

static int compare_ages(const struct ranked_file *a, const struct ranked_file *b)
{
	return COMPARE(a->entry->name.sequence, b->entry->name.sequence);
}

static int compare_kinds(const struct ranked_file *a, const struct ranked_file *b)
{
	return strcmp(reason_of(a), reason_of(b)) ?: COMPARE(a->incident.user, b->incident.user);
}

static int by_incident(const void *left, const void *right)
{
	const struct ranked_file *a = left, *b = right;

	return compare_kinds(a, b) ?: COMPARE(a->incident.id, b->incident.id) ?: compare_ages(a, b);
}

static int by_kind(const void *left, const void *right)
{
	return compare_kinds(left, right) ?: compare_ages(left, right);
}

static int by_value(const void *left, const void *right)
{
	const struct ranked_file *a = left, *b = right;

	return COMPARE(a->rank, b->rank) ?: compare_ages(a, b);
}

static bool repeats(const struct ranked_file *file, const struct ranked_file *earlier)
{
	return compare_kinds(file, earlier) == 0 && file->incident.id == earlier->incident.id &&
	       (file->incident.id || file->entry->name.time - earlier->entry->name.time < INCIDENT_GAP);
}

void rotation_rank(struct rotation *rotation)
{
	struct ranked_file *files = rotation->files;
	const struct snapshot_entry *newcomer = files[rotation->count - 1].entry;

	qsort(files, rotation->count, sizeof(*files), by_incident);
	for (size_t i = 0; i < rotation->count; i++)
		if (startswith(reason_of(&files[i]), AUTOMATIC_PREFIX))
			files[i].rank = i && repeats(&files[i], &files[i - 1]) ? RANK_REPEAT : RANK_INCIDENT;
		else
			files[i].rank =
				streq(reason_of(&files[i]), KERNEL_CRASH) ? RANK_KERNEL_CRASH : RANK_REQUEST;

	/* So a timer's requests, or one user's many crashes, push out their own kind first. */
	qsort(files, rotation->count, sizeof(*files), by_kind);
	for (size_t i = rotation->count, newer = 0; i-- > 0;) {
		if (i + 1 < rotation->count && compare_kinds(&files[i], &files[i + 1]) != 0)
			newer = 0;
		if (files[i].rank == RANK_REQUEST && newer++ >= KEPT_OF_A_KIND)
			files[i].rank = RANK_ROUTINE;
		else if (files[i].rank == RANK_INCIDENT && newer++ >= KEPT_OF_A_KIND)
			files[i].rank = RANK_OLD_INCIDENT;
	}

	qsort(files, rotation->count, sizeof(*files), by_value);
	for (rotation->newcomer = 0; files[rotation->newcomer].entry != newcomer;)
		rotation->newcomer++;
}

/* What a file adds towards the limit. */
static uint64_t cost_of(const struct rotation *rotation, const struct limit *limit, size_t index)
{
	const struct ranked_file *file = &rotation->files[index];

	if (file->doomed ||
	    (limit->is_share && !streq(reason_of(file), reason_of(&rotation->files[rotation->newcomer]))))
		return 0;
	if (limit->measure == BY_COUNT)
		return 1;
	return limit->measure == BY_SIZE ? file->entry->size : file->entry->allocated;
}

static uint64_t cost_before(const struct rotation *rotation, const struct limit *limit, size_t end)
{
	uint64_t total = 0;

	for (size_t i = 0; i < end; i++)
		total += cost_of(rotation, limit, i);
	return total;
}

/* How many files, from the least valuable on, may go for the limit. */
static size_t expendable(const struct rotation *rotation, const struct limit *limit)
{
	size_t count = rotation->newcomer;

	while (limit->is_own && count && rotation->files[count - 1].rank > RANK_REPEAT)
		count--;
	return count;
}

/* A file that has to stay for now counts as gone, so that no better one goes in its place. */
static bool shed(struct rotation *rotation, const struct limit *limit, uint64_t excess)
{
	if (cost_before(rotation, limit, expendable(rotation, limit)) < excess)
		return false;
	for (size_t i = 0; excess; i++) {
		struct ranked_file *file = &rotation->files[i];
		uint64_t cost = cost_of(rotation, limit, i);

		if (!cost)
			continue;
		if (!rotation->ops->is_pinned(rotation->context, file->entry))
			rotation->ops->remove(rotation->context, file, limit->name);
		file->doomed = true;
		rotation->freed += file->entry->allocated;
		excess = saturating_sub(excess, cost);
	}
	return true;
}

/* Freed space is counted and not asked for again, since some file systems report it late. */
static bool free_disk(struct rotation *rotation, const char *name, uint64_t bytes)
{
	const struct limit limit = {name, .measure = BY_BLOCKS};
	uint64_t least = saturating_sub(bytes, cost_before(rotation, &limit, rotation->newcomer));
	uint64_t reclaimed = bytes ? rotation->ops->reclaim(rotation->context, least, bytes) : 0;

	return shed(rotation, &limit, saturating_sub(bytes, reclaimed));
}

bool rotation_make_room(struct rotation *rotation, uint64_t bytes)
{
	struct ranked_file *files = rotation->files;
	size_t newcomer = rotation->newcomer;

	for (size_t i = 0; i < newcomer; i++)
		files[i].doomed = rotation->ops->is_pinned(rotation->context, files[i].entry);
	/* Others may take the room first, so the last of the new file's equals is not given up for it. */
	if (newcomer && files[newcomer - 1].rank == files[newcomer].rank)
		files[newcomer - 1].doomed = true;
	return free_disk(rotation, "the full disk", bytes);
}

/* Failing that, the limit holds but for the new file. Failing that too, the file does not add to the excess.
 */
static bool meet(struct rotation *rotation, const struct limit *limit, uint64_t max)
{
	uint64_t excess = max ? saturating_sub(cost_before(rotation, limit, rotation->count), max) : 0;
	uint64_t own = cost_of(rotation, limit, rotation->newcomer);

	if (shed(rotation, limit, excess))
		return true;
	if (!shed(rotation, limit, saturating_sub(excess, own)))
		shed(rotation, limit, own);
	return false;
}

static bool keep_free(struct rotation *rotation, struct rotation_limits *limits)
{
	static const struct limit ceiling = {"the short disk", BY_BLOCKS, .is_own = true};

	if (free_disk(rotation, "KeepFree", saturating_sub(limits->shortfall, rotation->freed))) {
		limits->ceiling = 0;
		return true;
	}
	if (!limits->ceiling)
		limits->ceiling = cost_before(rotation, &ceiling, rotation->count) +
				  (OVERDRAFT - 1) * cost_of(rotation, &ceiling, rotation->newcomer);
	meet(rotation, &ceiling, limits->ceiling);
	return false;
}

const char *rotation_meet_limits(struct rotation *rotation, struct rotation_limits *limits)
{
	const struct {
		struct limit limit;
		uint64_t max;
	} quotas[] = {
		{{"its trigger's MaxFiles", BY_COUNT, .is_share = true}, limits->share.max_files},
		{{"its trigger's MaxUse", BY_SIZE, .is_share = true}, limits->share.max_use},
		{{"MaxFiles", .measure = BY_COUNT}, limits->store.max_files},
		{{"MaxUse", .measure = BY_SIZE}, limits->store.max_use},
	};
	const char *unmet = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(quotas); i++)
		if (!meet(rotation, &quotas[i].limit, quotas[i].max))
			unmet = quotas[i].limit.name;
	return keep_free(rotation, limits) ? unmet : "KeepFree";
}
