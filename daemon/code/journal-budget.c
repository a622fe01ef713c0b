#include "daemon/code/journal-budget.h"

#include "common/base/hashmap.h"
#include "common/format/archive/archive.h"

/* Each leaves a quarter of the time that the one before left. */
enum { HORIZON_MOVES = 6 };

struct choice {
	bool files_or_saved_only;
	const struct history *history;
	struct hashmap maps;     /* and placements, by the record's address */
	struct hashmap code_ids; /* of those */
	struct hashmap shedders; /* the address spaces that lose a map which they used */
	struct buffer omissions; /* a record for each */
	struct address_range {
		uint64_t start, end;
	} * ranges; /* of those, in any process */
	size_t range_count, range_capacity;
};

static void choice_done(struct choice *choice)
{
	hashmap_done(&choice->maps);
	hashmap_done(&choice->code_ids);
	hashmap_done(&choice->shedders);
	buffer_done(&choice->omissions);
	free(choice->ranges);
}

/* A map, or a placement that is to stay whole. */
static int choose_record(struct choice *choice, const struct journal_header *record)
{
	const struct journal_map *map = (const void *)record;
	const struct journal_placement *placement = (const void *)record;
	const struct address_range range =
		record->type == JOURNAL_MAP
			? (struct address_range){map->start, saturating_add(map->start, map->size)}
			: (struct address_range){placement->start,
						 history_placement_end(choice->history, placement)};

	if (hashmap_put(&choice->maps, (uintptr_t)record, choice) < 0 ||
	    (record->type == JOURNAL_MAP && hashmap_put(&choice->code_ids, map->code_id, choice) < 0) ||
	    ARRAY_RESERVE(choice->ranges, choice->range_capacity, choice->range_count + 1) < 0)
		return -ENOMEM;
	choice->ranges[choice->range_count++] = range;
	return 0;
}

static bool is_wanted(void *context, const struct mapping *mapping)
{
	const struct choice *choice = context;

	return !hashmap_get(&choice->maps, (uintptr_t)mapping->record);
}

static int choose_used(void *context, const struct code_use *use, const struct mapping *mapping)
{
	struct choice *choice = context;
	const struct journal_omission shed = {
		{JOURNAL_SHED, sizeof(shed), MAX(use->span.from, mapping->record->time)}, .pid = use->pid};
	bool saved = mapping->code && mapping->code->status == CODE_COPIED;
	uint64_t space =
		(uint64_t)use->pid << 40 ^ history_life(choice->history, use->pid, use->span.from).from;

	if (!choice->files_or_saved_only || saved || mapping->map->kind == MAP_KIND_FILE)
		return choose_record(choice, use->address ? &mapping->map->header : mapping->record);
	if (hashmap_get(&choice->shedders, space))
		return 0;
	return hashmap_put(&choice->shedders, space, choice) < 0
		       ? -ENOMEM
		       : buffer_append(&choice->omissions, &shed, sizeof(shed));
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

struct member_copy {
	const struct choice *choice;
	struct buffer *out;
};

static int copy_member(void *context, const struct mapping *mapping)
{
	const struct member_copy *copy = context;
	const struct journal_map *map = mapping->map;

	return hashmap_get(&copy->choice->maps, (uintptr_t)map)
		       ? buffer_append(copy->out, map, map->header.size)
		       : 0;
}

/* A placement covers nothing, so what goes of it lets nothing show through. */
static int copy_placement(const struct choice *choice, const struct journal_header *record,
			  struct buffer *out)
{
	if (hashmap_get(&choice->maps, (uintptr_t)record))
		return buffer_append(out, record, record->size);
	return history_placed_mappings(choice->history, record, copy_member,
				       &(struct member_copy){choice, out});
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
		else if (record->type == JOURNAL_PLACEMENT && tasks)
			r = copy_placement(choice, record, out);
		else if (record->type == JOURNAL_CODE
				 ? hashmap_get(&choice->code_ids,
					       ((const struct journal_code *)record)->id) != NULL
				 : tasks)
			r = buffer_append(out, record, record->size);
	}
	return r;
}

/* With the code of the templates, unless only the kernel proper is wanted. */
static int choose_kernel(struct choice *choice, const struct buffer *journal, bool proper_only)
{
	const struct journal_header *record;
	int r = 0;

	for (size_t at = 0; r >= 0 && journal_next(journal->data, journal->size, &at, &record) > 0;) {
		const struct journal_map *map = (const void *)record;

		if (record->type == JOURNAL_MAP && map->pid == KERNEL_PID &&
		    (!proper_only || map->kind == MAP_KIND_KERNEL))
			r = choose_record(choice, record);
		else if (record->type == JOURNAL_TEMPLATE && !proper_only)
			r = hashmap_put(&choice->code_ids, map->code_id, choice);
	}
	return r;
}

/* A compaction that leaves the horizon where it is. */
static int drop_unplaced_bundles(const struct buffer *journal, struct buffer *out)
{
	CLEANUP(history_freep) struct history *history = NULL;
	int r = history_new_for_compaction(journal->data, journal->size, &history);

	return r < 0 ? r : history_compact(history, 0, out);
}

static int keep_used_maps(const struct buffer *journal, const struct code_request *request,
			  bool files_or_saved_only, struct buffer *out)
{
	CLEANUP(choice_done) struct choice choice = {.files_or_saved_only = files_or_saved_only};
	CLEANUP(buffer_done) struct buffer chosen = {0};
	CLEANUP(history_freep) struct history *history = NULL;
	int r = history_new(journal->data, journal->size, &history);

	choice.history = history;
	for (size_t i = 0; i < request->use_count && r >= 0; i++)
		r = code_use_mappings(history, &request->uses[i], is_wanted, choose_used, &choice);
	if (r >= 0)
		r = choose_kernel(&choice, journal, false);
	if (r >= 0)
		r = copy_chosen(&choice, journal, true, &chosen);
	if (r >= 0)
		r = buffer_append(&chosen, choice.omissions.data, choice.omissions.size);
	history_free(TAKE_PTR(history));
	return r < 0 ? r : drop_unplaced_bundles(&chosen, out);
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
