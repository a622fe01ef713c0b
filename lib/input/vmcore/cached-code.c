/* The code that ran and that the dump lacks: programs, and kernel code that was gone by the crash. */
#include "common/format/journal/call-chain.h"
#include "common/format/missing-code.h"
#include "lib/input/vmcore/inodes.h"
#include "lib/input/vmcore/recovery.h"

/* Covers the grain of file times, and that of the crash's own date. */
#define CLOCK_MARGIN (3 * NSEC_PER_SEC)

struct need {
	const struct journal_map *map;
	struct code_result result;
	/* When its file was last known to have that image; 0 if it cannot be written to. */
	uint64_t checked_at;
	bool included;
};

struct collection {
	struct recovery *recovery;
	struct history *history;
	struct need *needs;
	size_t count, capacity;
	struct hashmap seen; /* code ids */
};

static void collection_done(struct collection *collection)
{
	free(collection->needs);
	hashmap_done(&collection->seen);
}

static int add_uses(struct recovery *recovery, const struct history *history, size_t index)
{
	CLEANUP(snapshot_streams_done) struct snapshot_streams read = {0};
	struct manifest *manifest = recovery_manifest(recovery);
	struct stream_info *infos = manifest->cpus[index].streams;
	/* Of the trace, only its start matters here, and that there is some. */
	struct cpu_streams streams = {.of[STREAM_TRACE].size = infos[STREAM_TRACE].size,
				      .trace_start = recovery->trace_starts[index]};

	for (enum stream_kind kind = STREAM_EVENTS; kind < STREAM_KINDS; kind++) {
		int r = recovery_read_stream(recovery, history, index, kind, &read.of[kind]);

		if (r < 0)
			return r;
		infos[kind].size = read.of[kind].size;
		streams.of[kind] = (struct stream_bytes){read.of[kind].data, read.of[kind].size};
	}
	return code_uses_add_cpu(&recovery->uses, manifest, index, &streams);
}

int recovery_find_uses(struct recovery *recovery)
{
	CLEANUP(history_freep) struct history *history = NULL;
	struct manifest *manifest = recovery_manifest(recovery);
	int r = history_new(recovery->parts.journal.data, recovery->parts.journal.size, &history);

	if (r < 0)
		return r;
	chain_sift_cause(&(struct chain_sieve){.history = history}, manifest);
	recovery->uses.window = (struct time_span){manifest->trigger.time, recovery->ended_at + 1};
	for (size_t i = 0; i < manifest->cpu_count && r >= 0; i++)
		r = add_uses(recovery, history, i);
	return r;
}

static bool is_new(void *context, const struct mapping *mapping)
{
	const struct collection *collection = context;

	return mapping->map->code_id && !hashmap_get(&collection->seen, mapping->map->code_id);
}

static int add_need(void *context, const struct code_use *use UNUSED, const struct mapping *mapping)
{
	struct collection *collection = context;
	struct need need = {.map = mapping->map, .result = code_result_of(mapping->code)};

	if (!is_new(collection, mapping))
		return 0;
	/* The kernel lets nobody write to a program while it runs. */
	if (need.map->kind == MAP_KIND_FILE && need.result.status == CODE_COPIED &&
	    !history_is_executable(collection->history, need.map))
		need.checked_at = MAX(mapping->code->header.time, need.map->header.time);
	if (ARRAY_RESERVE(collection->needs, collection->capacity, collection->count + 1) < 0)
		return -ENOMEM;
	collection->needs[collection->count++] = need;
	return hashmap_put(&collection->seen, mapping->map->code_id, collection);
}

static int find_needs(struct collection *collection)
{
	const struct code_uses *uses = &collection->recovery->uses;
	const struct code_use kernel = {KERNEL_PID, 0, uses->window};
	int r = 0;

	for (size_t i = 0; i < uses->count && r >= 0; i++)
		r = code_use_mappings(collection->history, &uses->items[i], is_new, add_need, collection);
	return r < 0 ? r : code_use_mappings(collection->history, &kernel, is_new, add_need, collection);
}

static bool is_pending(const struct need *need)
{
	return need->result.status == CODE_NOT_COPIED && !digest_is_set(&need->result.digest) &&
	       (need->map->kind == MAP_KIND_FILE || need->map->kind == MAP_KIND_VDSO);
}

static bool maps_the_same(const struct journal_map *a, const struct journal_map *b)
{
	if (a->kind != b->kind)
		return false;
	/* There is one vDSO for each word size. */
	if (a->kind == MAP_KIND_VDSO)
		return (a->start > UINT32_MAX) == (b->start > UINT32_MAX);
	return a->device == b->device && a->inode == b->inode &&
	       (!a->generation || !b->generation || a->generation == b->generation);
}

/* For each need that is pending, finds the latest mapping of the same object whose code was copied. */
static void find_models(struct collection *collection, struct mapping *models)
{
	const struct buffer *journal = &collection->recovery->parts.journal;
	CLEANUP(hashmap_done) struct hashmap codes = {0};
	const struct journal_header *record;

	for (size_t offset = 0; journal_next(journal->data, journal->size, &offset, &record) > 0;)
		if (record->type == JOURNAL_CODE &&
		    hashmap_put(&codes, ((const struct journal_code *)record)->id, (void *)record) < 0)
			return;
	for (size_t offset = 0; journal_next(journal->data, journal->size, &offset, &record) > 0;) {
		const struct journal_map *map = (const struct journal_map *)record;
		bool is_map = record->type == JOURNAL_MAP || record->type == JOURNAL_TEMPLATE;
		const struct journal_code *code = is_map ? hashmap_get(&codes, map->code_id) : NULL;

		for (size_t i = 0; code && code->status == CODE_COPIED && i < collection->count; i++)
			if (is_pending(&collection->needs[i]) &&
			    maps_the_same(map, collection->needs[i].map) &&
			    (!models[i].map || models[i].map->header.time < record->time))
				models[i] = (struct mapping){.map = map, .code = code};
	}
}

static struct inode_query *query_for(struct inode_query *queries, size_t *count,
				     const struct journal_map *map)
{
	for (size_t i = 0; i < *count; i++)
		if (queries[i].device == map->device && queries[i].inode == map->inode)
			return &queries[i];
	queries[*count] = (struct inode_query){.device = map->device, .inode = map->inode};
	return &queries[(*count)++];
}

static uint64_t wall_time_of(const struct manifest *manifest, uint64_t time)
{
	return saturating_sub(time + (manifest->trigger.wall_time - manifest->trigger.time),
			      suspended_since(manifest->suspends, manifest->suspend_count, time));
}

/*
 * The recorder checks a file each time that it is mapped, and the crash may have come first. An image from
 * another mapping will do if the kernel's inode shows no change since before both. A library that
 * was written to after its check has no known code, since only the last write is dated.
 */
static int settle_files(struct collection *collection)
{
	const struct manifest *manifest = recovery_manifest(collection->recovery);
	CLEANUP(freep) struct mapping *models = calloc(collection->count + 1, sizeof(*models));
	CLEANUP(freep) struct inode_query *queries = calloc(collection->count + 1, sizeof(*queries));
	size_t count = 0;

	if (!models || !queries)
		return -ENOMEM;
	find_models(collection, models);
	for (size_t i = 0; i < collection->count; i++)
		if (models[i].map && models[i].map->kind == MAP_KIND_FILE)
			query_for(queries, &count, models[i].map);
		else if (collection->needs[i].checked_at)
			query_for(queries, &count, collection->needs[i].map);

	int r = inodes_look_up(collection->recovery->kernel, queries, count);

	for (size_t i = 0; i < collection->count && r >= 0; i++) {
		const struct journal_map *model = models[i].map;
		struct need *need = &collection->needs[i];

		if (need->checked_at &&
		    query_for(queries, &count, need->map)->written_at >
			    (wall_time_of(manifest, need->checked_at) + CLOCK_MARGIN) / NSEC_PER_SEC)
			need->result = (struct code_result){.status = CODE_CHANGED};
		if (model && model->kind == MAP_KIND_FILE) {
			uint64_t mapped_at =
				wall_time_of(manifest, MIN(model->header.time, need->map->header.time));
			uint64_t changed_at = query_for(queries, &count, model)->changed_at;

			if (!changed_at ||
			    changed_at >= saturating_sub(mapped_at, CLOCK_MARGIN) / NSEC_PER_SEC)
				continue;
		}
		if (model)
			need->result = code_result_of(models[i].code);
	}
	return r;
}

static int include(struct recovery *recovery, struct need *need)
{
	if (!digest_is_set(&need->result.digest))
		return 0;
	need->included = snapshot_has_image(&recovery->parts, need->result.digest.bytes);
	if (need->included)
		return 0;

	int r = snapshot_add_cached(&recovery->parts, recovery->cache, &need->result.digest);

	if (r == -ENOMEM)
		return r;
	need->included = r >= 0;
	if (!need->included)
		need->result = (struct code_result){.status = CODE_NOT_CACHED};
	return 0;
}

static int warn_of_missing_code(const struct collection *collection)
{
	struct manifest *manifest = recovery_manifest(collection->recovery);
	struct missing_code missing = {0};
	bool uncached = false;

	for (const struct need *need = collection->needs; need < collection->needs + collection->count;
	     need++) {
		if (!need->included && need->map->kind != MAP_KIND_SPECIAL)
			missing_code_warn(&missing, manifest, need->map->name, need->result.status);
		uncached |= need->result.status == CODE_NOT_CACHED;
	}
	missing_code_finish(&missing, manifest);
	return uncached ? manifest_warn(manifest, "the code cache that was read is %s",
					collection->recovery->cache)
			: 0;
}

/* In the snapshot's journal, every digest names an image of the snapshot. */
static int shorten_journal(const struct collection *collection, struct buffer *journal)
{
	struct recovery *recovery = collection->recovery;
	const struct journal_header *record;
	uint64_t since = MAX(recovery->uses.window.from, history_horizon(collection->history));
	int r = history_compact(collection->history, since, journal);

	for (size_t offset = 0; r >= 0 && journal_next(journal->data, journal->size, &offset, &record) > 0;) {
		struct journal_code *code = (struct journal_code *)record;

		if (record->type != JOURNAL_CODE)
			continue;

		struct digest digest = digest_of_code(code);

		if (digest_is_set(&digest) && !snapshot_has_image(&recovery->parts, digest.bytes))
			*code = code_record(code->id, record->time,
					    &(struct code_result){.status = CODE_NOT_COPIED});
	}
	for (size_t i = 0; i < collection->count && r >= 0; i++)
		r = recovery_note_code(journal, collection->needs[i].map->code_id, recovery->ended_at,
				       &collection->needs[i].result);
	return r;
}

int recovery_add_cached_code(struct recovery *recovery)
{
	CLEANUP(buffer_done) struct buffer shortened = {0};
	CLEANUP(collection_done) struct collection collection = {.recovery = recovery};
	struct buffer *journal = &recovery->parts.journal;
	int r = history_new(journal->data, journal->size, &recovery->history);

	collection.history = recovery->history;
	if (r < 0 || (r = find_needs(&collection)) < 0 || (r = settle_files(&collection)) < 0)
		return r;
	for (size_t i = 0; i < collection.count && r >= 0; i++)
		r = include(recovery, &collection.needs[i]);
	if (r < 0 || (r = warn_of_missing_code(&collection)) < 0 ||
	    (r = shorten_journal(&collection, &shortened)) < 0)
		return r;
	recovery->full_journal = *journal;
	*journal = shortened;
	shortened = (struct buffer){0};
	return 0;
}
