#include "daemon/code/late-capture.h"

#include <xxhash.h>

#include "common/base/hashmap.h"
#include "daemon/code/user/memory-copier.h"
#include "daemon/sys/clock.h"

/* A step that the deadline cuts shorter than this says nothing about its filesystem. */
#define SURELY_HUNG (5 * NSEC_PER_SEC)

/* What one look at memory or at a file gave, for all the holdings that share it. */
struct finding {
	struct code_result result;
	uint64_t id; /* once it has a code record */
	bool made, traced;
	uint64_t ctime;
};

/* A mapping in one address space. After a fork there are two, whose bytes may differ. */
struct holding {
	const struct mapping *mapping;
	int32_t pid;
	struct time_span life; /* of the address space */
	uint64_t first_use;
	bool traced;
	struct digest had; /* its image from before the snapshot, if that is to be checked */
	struct finding *memory, *file;
};

struct late_capture {
	const struct code_sources *sources;
	const struct history *history;
	uint64_t deadline;
	struct holding *holdings;
	size_t count, capacity;
	struct hashmap numbers;  /* of holdings; each is an index plus 1 */
	struct hashmap findings; /* owned */
	struct hashmap patched;  /* the mappings that some process has written to */
	bool failed, rechecked;
};

enum subject { SUBJECT_HOLDING, SUBJECT_PROCESS, SUBJECT_FILE, SUBJECT_STATUS };

static uint64_t key_of(enum subject subject, uint64_t a, uint64_t b, uint64_t c)
{
	const uint64_t words[] = {subject, a, b, c};

	return XXH3_64bits(words, sizeof(words));
}

static uint64_t holding_key(const struct holding *holding)
{
	return key_of(SUBJECT_HOLDING, holding->pid, holding->life.from, (uintptr_t)holding->mapping);
}

static struct finding *finding_for(struct late_capture *late, uint64_t key)
{
	struct finding *finding = hashmap_get(&late->findings, key);

	if (finding)
		return finding;
	finding = calloc(1, sizeof(*finding));
	if (!finding || hashmap_put(&late->findings, key, finding) < 0) {
		free(finding);
		late->failed = true;
		return NULL;
	}
	finding->result.status = CODE_NOT_COPIED;
	return finding;
}

/* A finding that there is no code, for this reason. */
static struct finding *lack_of_code(struct late_capture *late, enum code_status status)
{
	struct finding *finding = finding_for(late, key_of(SUBJECT_STATUS, status, 0, 0));

	if (finding)
		finding->result.status = status;
	return finding;
}

static bool is_generated(const struct journal_map *map)
{
	return map->kind == MAP_KIND_ANONYMOUS || map->flags & MAP_FLAG_SHARED;
}

/* A program that patches its own code makes it writable, and then read-only again. */
static bool was_writable(const struct late_capture *late, const struct journal_map *map)
{
	struct region before;

	if (map->flags & MAP_FLAG_MUTABLE)
		return true;
	history_find(late->history, map->pid, map->start, map->header.time - 1, &before);
	return before.mapping && before.mapping->map->flags & MAP_FLAG_MUTABLE &&
	       before.mapping->map->device == map->device && before.mapping->map->inode == map->inode;
}

static uint64_t start_of(const struct holding *holding)
{
	return MAX(holding->mapping->map->header.time, holding->life.from);
}

int late_capture_note(struct late_capture *late, int32_t pid, const struct mapping *mapping, uint64_t time,
		      bool traced)
{
	const struct journal_map *map = mapping->map;
	struct holding holding = {
		.mapping = mapping,
		.pid = pid,
		.life = history_life(late->history, pid, time),
		.first_use = MAX(MAX(time, map->header.time), history_horizon(late->history)),
		.traced = traced,
	};
	uintptr_t number = (uintptr_t)hashmap_get(&late->numbers, holding_key(&holding));

	if (map->kind != MAP_KIND_FILE && map->kind != MAP_KIND_ANONYMOUS)
		return 0;
	if (number) {
		struct holding *known = &late->holdings[number - 1];

		known->first_use = MIN(known->first_use, holding.first_use);
		known->traced |= traced;
		return 0;
	}
	if (ARRAY_RESERVE(late->holdings, late->capacity, late->count + 1) < 0)
		return -ENOMEM;
	late->holdings[late->count++] = holding;
	return hashmap_put(&late->numbers, holding_key(&holding), (void *)late->count);
}

/* Which pieces of a holding to cover, and with what. */
struct overlay {
	const struct history *history; /* the pieces are those that it has left at seen_at */
	uint64_t seen_at, from;
	struct finding *finding; /* NULL for the mapping's own code */
	uint16_t flags;
};

/* The two may be of different copies of the journal. */
static bool same_record(const struct journal_map *a, const struct journal_map *b)
{
	return a->header.time == b->header.time && a->start == b->start && a->size == b->size &&
	       a->inode == b->inode;
}

/* Steps through the pieces, from one whose end is 0. */
static bool next_piece(const struct history *history, const struct holding *holding, uint64_t time,
		       struct region *piece)
{
	const struct journal_map *map = holding->mapping->map;

	if (history_life(history, holding->pid, time).from != holding->life.from)
		return false;
	for (uint64_t address = MAX(map->start, piece->end); address - map->start < map->size;
	     address = piece->end) {
		history_find(history, holding->pid, address, time, piece);
		if (piece->mapping && same_record(piece->mapping->map, map))
			return true;
		if (piece->end <= address)
			break;
	}
	return false;
}

static void lay_over(struct late_capture *late, const struct holding *holding, const struct overlay *overlay,
		     struct buffer *records)
{
	const struct journal_map *map = holding->mapping->map;
	struct finding *finding = overlay->finding;

	for (struct region piece = {0}; next_piece(overlay->history, holding, overlay->seen_at, &piece);) {
		struct journal_map cover = *map;

		if (finding && !finding->id) {
			finding->id = live_journal_new_code_id(late->sources->journal);

			struct journal_code code =
				code_record(finding->id, perf_clock_now(), &finding->result);

			late->failed |= buffer_append(records, &code, sizeof(code)) < 0;
		}
		cover.header.time = MAX(overlay->from, start_of(holding));
		cover.pid = holding->pid;
		cover.flags |= overlay->flags;
		cover.start = piece.start;
		cover.size = piece.end - piece.start;
		cover.offset = is_generated(map) ? piece.start : map->offset + (piece.start - map->start);
		cover.code_id = finding ? finding->id : map->code_id;
		late->failed |=
			journal_append(records, &cover, sizeof(cover), map->name, strlen(map->name) + 1) < 0;
	}
}

/* Gives a finding to each holding that is still in place and has to be looked at. */
static bool plan_memory(struct late_capture *late)
{
	bool any = false;

	for (size_t i = 0; i < late->count; i++) {
		struct holding *holding = &late->holdings[i];
		const struct journal_map *map = holding->mapping->map;

		if ((!holding->traced && !was_writable(late, map)) ||
		    !next_piece(late->history, holding, perf_clock_now(), &(struct region){0}))
			continue;
		holding->memory =
			finding_for(late, is_generated(map) ? key_of(SUBJECT_PROCESS, holding->pid, 0, 0)
							    : holding_key(holding));
		if (holding->memory)
			holding->memory->traced |= holding->traced;
		any = true;
	}
	return any;
}

static void look_at_holdings(struct late_capture *late, const struct workbench *bench, bool generated)
{
	for (size_t i = 0; i < late->count && perf_clock_now() < late->deadline; i++) {
		const struct holding *holding = &late->holdings[i];
		const struct journal_map *map = holding->mapping->map;
		struct finding *finding = holding->memory;

		if (!finding || finding->made || is_generated(map) != generated)
			continue;
		if (generated) {
			finding->result = memory_copy_generated(bench, holding->pid, finding->traced);
			finding->made = true;
		} else {
			finding->made = memory_copy_patched(bench, map, holding->pid, was_writable(late, map),
							    &finding->result);
		}
		if (finding->made)
			late->failed |= hashmap_put(&late->patched, (uintptr_t)map, finding) < 0;
	}
}

/* Generated code is the likelier to change meanwhile, so it goes first. */
static void look_at_memory(void *context, struct workbench *bench)
{
	look_at_holdings(context, bench, true);
	look_at_holdings(context, bench, false);
}

static void overlay_memory(struct late_capture *late, const struct holding *holding,
			   const struct history *present, struct buffer *records)
{
	const struct journal_map *map = holding->mapping->map;
	struct overlay used = {.history = late->history, .seen_at = holding->first_use};
	struct overlay in_place = {present, perf_clock_now(), 0, holding->memory, MAP_FLAG_MUTABLE};

	if (was_writable(late, map) || (holding->memory && holding->memory->made)) {
		used.finding = lack_of_code(late, CODE_GONE);
		lay_over(late, holding, &used, records);
		if (holding->memory)
			lay_over(late, holding, &in_place, records);
	} else if (hashmap_get(&late->patched, (uintptr_t)map)) {
		/* It must not inherit a patch that its parent made after the fork. */
		used.flags = MAP_FLAG_MUTABLE;
		lay_over(late, holding, &used, records);
	}
}

int late_capture_copy_memory(struct late_capture *late, struct buffer *records)
{
	const struct code_sources *sources = late->sources;
	CLEANUP(buffer_done) struct buffer journal = {0};
	CLEANUP(history_freep) struct history *present = NULL;

	if (plan_memory(late))
		user_code_lend(sources->user, late->deadline, look_at_memory, late);

	/* A copy counts only if its mapping has outlasted the copying. */
	if (late->patched.count) {
		struct journal_copy copy = {0};

		sideband_rings_drain(sources->rings);

		int r = live_journal_attach(sources->journal, &copy);

		live_journal_detach(sources->journal, &copy);
		buffer_done(&copy.later_code);
		journal = copy.records;
		if (r < 0 || (r = history_new(journal.data, journal.size, &present)) < 0)
			return r;
	}
	for (size_t i = 0; i < late->count; i++)
		overlay_memory(late, &late->holdings[i], present ? present : late->history, records);
	return late->failed ? -ENOMEM : 0;
}

/* Whether the holding's code is an image of its file from before this snapshot. */
static bool has_old_copy(const struct late_capture *late, const struct holding *holding)
{
	const struct mapping *mapping = holding->mapping;

	return mapping->code && mapping->code->status == CODE_COPIED && !was_writable(late, mapping->map) &&
	       !(holding->memory && holding->memory->made) &&
	       /* The kernel lets nobody write to a program while it runs. */
	       !history_is_executable(late->history, mapping->map);
}

static void look_at_files(void *context, struct workbench *bench)
{
	struct late_capture *late = context;

	late->rechecked = true;
	for (size_t i = 0; i < late->count; i++) {
		const struct holding *holding = &late->holdings[i];
		const struct journal_map *map = holding->mapping->map;
		struct finding *finding = holding->file;
		uint64_t start = perf_clock_now();
		struct file_query query;
		struct file_copy copy;

		if (!finding || finding->made)
			continue;
		if (start >= late->deadline || map->device == bench->hung_device) {
			late->rechecked = false;
			continue;
		}
		file_query_for(map, holding->pid, &query);
		file_copier_copy(bench->copier, &query, bench->limit, &copy);
		finding->result = copy.result;
		finding->ctime = copy.result.status == CODE_COPIED ? copy.same_since : copy.facts.stamp.ctime;
		/* Another process may still have it. */
		finding->made = copy.result.status != CODE_GONE;
		if (copy.result.status != CODE_TIMED_OUT)
			continue;
		late->rechecked = false;
		if (perf_clock_now() - start > SURELY_HUNG)
			bench->hung_device = map->device;
	}
}

/* Whether the file has other content than the holding's image, or may have. */
static bool is_overwritten(const struct holding *holding, uint64_t changed)
{
	const struct code_result *result = &holding->file->result;

	if (result->status == CODE_COPIED)
		return !digest_equal(&holding->had, &result->digest);
	return changed >= holding->mapping->map->header.time &&
	       (result->status == CODE_CHANGED || result->status == CODE_UNREADABLE ||
		result->status == CODE_TOO_LARGE);
}

static void overlay_file(struct late_capture *late, const struct holding *holding, struct buffer *records)
{
	uint64_t now = perf_clock_now();
	uint64_t changed = saturating_sub(now, saturating_sub(perf_clock_to_wall(now), holding->file->ctime));
	struct overlay overlay = {late->history, holding->first_use, 0, NULL, MAP_FLAG_MUTABLE};

	if (!is_overwritten(holding, changed))
		return;
	/* File times tell only of the last write, so the decoder is to be wary before it too. */
	lay_over(late, holding, &overlay, records);
	overlay.from = changed;
	overlay.seen_at = MAX(changed, holding->first_use);
	overlay.finding = lack_of_code(late, CODE_CHANGED);
	lay_over(late, holding, &overlay, records);
}

int late_capture_recheck_files(struct late_capture *late, struct buffer *records)
{
	late->rechecked = true;
	for (size_t i = 0; i < late->count; i++) {
		struct holding *holding = &late->holdings[i];
		const struct journal_map *map = holding->mapping->map;

		if (!has_old_copy(late, holding))
			continue;
		holding->had = digest_of_code(holding->mapping->code);
		holding->file =
			finding_for(late, key_of(SUBJECT_FILE, map->device, map->inode, map->generation));
		late->rechecked = false;
	}
	if (!late->rechecked)
		user_code_lend(late->sources->user, late->deadline, look_at_files, late);
	for (size_t i = 0; i < late->count; i++)
		if (late->holdings[i].file)
			overlay_file(late, &late->holdings[i], records);
	return late->failed ? -ENOMEM : late->rechecked ? 0 : -ETIME;
}

int late_capture_new(const struct code_sources *sources, const struct history *history, uint64_t deadline,
		     struct late_capture **result)
{
	struct late_capture *late = malloc(sizeof(*late));

	if (!late)
		return -ENOMEM;
	*late = (struct late_capture){.sources = sources, .history = history, .deadline = deadline};
	*result = late;
	return 0;
}

void late_capture_free(struct late_capture *late)
{
	if (!late)
		return;
	free(late->holdings);
	hashmap_done(&late->numbers);
	hashmap_done_free(&late->findings);
	hashmap_done(&late->patched);
	free(late);
}
