#include "daemon/code/journal-budget.h"

#include "common/base/hashmap.h"
#include "common/format/archive/archive.h"

/* Each leaves a quarter of the time that the one before left. */
enum { HORIZON_MOVES = 6 };

struct choice {
	bool files_or_saved_only;
	struct hashmap maps;     /* by the record's address */
	struct hashmap code_ids; /* of those */
	struct address_range {
		uint64_t start, end;
	} * ranges; /* of those, in any process */
	size_t range_count, range_capacity;
};

static void choice_done(struct choice *choice)
{
	hashmap_done(&choice->maps);
	hashmap_done(&choice->code_ids);
	free(choice->ranges);
}

static int choose_map(struct choice *choice, const struct journal_map *map)
{
	if (hashmap_get(&choice->maps, (uintptr_t)map))
		return 0;
	if (hashmap_put(&choice->maps, (uintptr_t)map, choice) < 0 ||
	    hashmap_put(&choice->code_ids, map->code_id, choice) < 0 ||
	    ARRAY_RESERVE(choice->ranges, choice->range_capacity, choice->range_count + 1) < 0)
		return -ENOMEM;
	choice->ranges[choice->range_count++] =
		(struct address_range){map->start, saturating_add(map->start, map->size)};
	return 0;
}

static int choose_used(void *context, const struct code_use *use UNUSED, const struct mapping *mapping)
{
	struct choice *choice = context;
	bool saved = mapping->code && mapping->code->status == CODE_COPIED;

	if (choice->files_or_saved_only && !saved && mapping->map->kind != MAP_KIND_FILE)
		return 0;
	return choose_map(choice, mapping->map);
}

static int compare_starts(const void *a, const void *b)
{
	return COMPARE(((const struct address_range *)a)->start, ((const struct address_range *)b)->start);
}

static int compare_ranges(const void *a, const void *b)
{
	const struct address_range *x = a, *y = b;

	return x->end <= y->start ? -1 : x->start >= y->end;
}

static void merge_ranges(struct choice *choice)
{
	struct address_range *ranges = choice->ranges;
	size_t kept = 0;

	sort_if_needed(ranges, choice->range_count, sizeof(*ranges), compare_starts);
	for (size_t i = 0; i < choice->range_count; i++)
		if (kept && ranges[i].start < ranges[kept - 1].end)
			ranges[kept - 1].end = MAX(ranges[kept - 1].end, ranges[i].end);
		else
			ranges[kept++] = ranges[i];
	choice->range_count = kept;
}

/* A map that goes may have covered one that stays, which must not show through. */
static int copy_map(const struct choice *choice, const struct journal_map *map, struct buffer *out)
{
	const struct address_range range = {map->start, saturating_add(map->start, map->size)};
	const struct journal_map unmap = {{.type = JOURNAL_UNMAP, .time = map->header.time},
					  map->pid,
					  .start = map->start,
					  .size = map->size};

	if (hashmap_get(&choice->maps, (uintptr_t)map))
		return buffer_append(out, map, map->header.size);
	if (!choice->range_count ||
	    !bsearch(&range, choice->ranges, choice->range_count, sizeof(range), compare_ranges))
		return 0;
	return journal_append(out, &unmap, sizeof(unmap), "", 1);
}

/* With `tasks` false, only maps and their code. */
static int copy_chosen(struct choice *choice, const struct buffer *journal, bool tasks, struct buffer *out)
{
	const struct journal_header *record;
	int r = 0;

	merge_ranges(choice);
	for (size_t at = 0; r >= 0 && journal_next(journal->data, journal->size, &at, &record) > 0;) {
		if (record->type == JOURNAL_MAP || record->type == JOURNAL_UNMAP)
			r = copy_map(choice, (const void *)record, out);
		else if (record->type == JOURNAL_CODE
				 ? hashmap_get(&choice->code_ids,
					       ((const struct journal_code *)record)->id) != NULL
				 : tasks)
			r = buffer_append(out, record, record->size);
	}
	return r;
}

static int choose_kernel(struct choice *choice, const struct buffer *journal, bool proper_only)
{
	const struct journal_header *record;
	int r = 0;

	for (size_t at = 0; r >= 0 && journal_next(journal->data, journal->size, &at, &record) > 0;) {
		const struct journal_map *map = (const void *)record;

		if (record->type == JOURNAL_MAP && map->pid == KERNEL_PID &&
		    (!proper_only || map->kind == MAP_KIND_KERNEL))
			r = choose_map(choice, map);
	}
	return r;
}

static int keep_used_maps(const struct buffer *journal, const struct code_request *request,
			  bool files_or_saved_only, struct buffer *out)
{
	CLEANUP(choice_done) struct choice choice = {.files_or_saved_only = files_or_saved_only};
	CLEANUP(history_freep) struct history *history = NULL;
	int r = history_new(journal->data, journal->size, &history);

	for (size_t i = 0; i < request->use_count && r >= 0; i++)
		r = code_use_mappings(history, &request->uses[i], choose_used, &choice);
	if (r >= 0)
		r = choose_kernel(&choice, journal, false);
	return r < 0 ? r : copy_chosen(&choice, journal, true, out);
}

static int move_horizon(const struct buffer *journal, uint64_t until, struct buffer *out)
{
	CLEANUP(history_freep) struct history *history = NULL;
	int r = history_new_for_compaction(journal->data, journal->size, &history);

	return r < 0 ? r
		     : history_compact(history, until - saturating_sub(until, history_horizon(history)) / 4,
				       out);
}

static int keep_kernel_proper(const struct buffer *journal, uint64_t until, struct buffer *out)
{
	CLEANUP(choice_done) struct choice choice = {0};
	const struct journal_header horizon = {.type = JOURNAL_HORIZON, .time = until};
	int r = journal_append(out, &horizon, sizeof(horizon), NULL, 0);

	if (r >= 0)
		r = choose_kernel(&choice, journal, true);
	return r < 0 ? r : copy_chosen(&choice, journal, false, out);
}

/* Returns 1, 0 or -ENOMEM. */
static int is_over(const struct buffer *journal, uint64_t limit)
{
	CLEANUP(buffer_done) struct buffer frames = {0};
	int r = journal->size > limit
			? archive_compress(journal->data, journal->size, ARCHIVE_FAST_LEVEL, &frames)
			: 0;

	return r < 0 ? r : frames.size > limit;
}

int journal_fit_budget(struct buffer *journal, const struct code_request *request, struct manifest *manifest)
{
	enum { UNUSED_MAPS, UNSAVED_MAPS, FIRST_MOVE, EVERYTHING = FIRST_MOVE + HORIZON_MOVES };
	const char *lost = NULL;
	int r = 0;

	for (int step = 0; step <= EVERYTHING && (r = is_over(journal, request->journal_limit)) > 0; step++) {
		CLEANUP(buffer_done) struct buffer smaller = {0};

		if (step < FIRST_MOVE) {
			lost = step == UNUSED_MAPS ? "mappings that nothing recorded ran in"
						   : "mappings of generated code";
			r = keep_used_maps(journal, request, step == UNSAVED_MAPS, &smaller);
		} else if (step < EVERYTHING) {
			lost = "the oldest tasks and mappings";
			r = move_horizon(journal, request->window.until, &smaller);
		} else {
			lost = "all tasks and mappings";
			r = keep_kernel_proper(journal, request->window.until, &smaller);
		}
		if (r < 0)
			return r;
		buffer_done(journal);
		*journal = smaller;
		smaller = (struct buffer){0};
	}
	return r < 0 || !lost ? r : manifest_warn(manifest, "%s were left out to fit MaxSnapshot", lost);
}
