#include "daemon/code/late-capture.h"

#include <xxhash.h>

#include "common/base/hashmap.h"
#include "daemon/code/patch-signs.h"
#include "daemon/code/user/memory-copier.h"
#include "daemon/sys/clock.h"

/* A step that the deadline cuts shorter than this says nothing about its filesystem. */
#define SURELY_HUNG (5 * NSEC_PER_SEC)
/* How long a write is taken to have been going on when it is noticed. */
#define NOTICE_DELAY (20 * NSEC_PER_MSEC)

/* Of processes that are needed whole. A large server has millions, and each costs memory and a look. */
enum { HOLDINGS_MAX = 32768 };

/* What one look at memory or at a file gave, for all the holdings that share it. */
struct finding {
	struct code_result result;
	uint64_t id; /* once it has a code record */
	bool made, traced;
	uint64_t ctime, same_since; /* of a file, in wall-clock time */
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
	bool failed, rechecked, overflowed;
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

static uint64_t start_of(const struct holding *holding)
{
	return MAX(holding->mapping->map->header.time, holding->life.from);
}

bool late_capture_wants(struct late_capture *late, const struct mapping *mapping)
{
	const struct journal_map *map = mapping->map;

	if (map->kind != MAP_KIND_FILE && map->kind != MAP_KIND_ANONYMOUS)
		return false;
	if (late->count < HOLDINGS_MAX)
		return true;
	late->overflowed = true;
	/* Left alone, what is mutable has no code, but what was patched would have its file's. */
	return map->header.type == JOURNAL_MAP && map->code_id && may_be_patched(late->history, map, true);
}

bool late_capture_overflowed(const struct late_capture *late)
{
	return late->overflowed;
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

/* `found` may be of a later copy of the journal, in which a bundle has given it an earlier time. */
static bool same_record(const struct journal_map *found, const struct journal_map *map)
{
	return found->header.time <= map->header.time && found->start == map->start &&
	       found->size == map->size && found->inode == map->inode;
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

		if ((!holding->traced && !may_be_patched(late->history, map, false)) ||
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
			finding->made = memory_copy_patched(
				bench, map, holding->pid, may_be_patched(late->history, map, holding->traced),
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

	if (may_be_patched(late->history, map, holding->traced) ||
	    (holding->memory && holding->memory->made)) {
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

	return mapping->code && mapping->code->status == CODE_COPIED &&
	       !may_be_patched(late->history, mapping->map, holding->traced) &&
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
		finding->ctime = copy.facts.stamp.ctime;
		finding->same_since =
			copy.result.status == CODE_COPIED ? copy.same_since : copy.facts.stamp.ctime;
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

static uint64_t perf_time_of(uint64_t wall_time)
{
	uint64_t now = perf_clock_now();

	return saturating_sub(now, saturating_sub(perf_clock_to_wall(now), wall_time));
}

/* When the file may not have had the holding's image. */
static struct time_span changed_span(const struct late_capture *late, const struct holding *holding)
{
	const struct journal_map *map = holding->mapping->map;
	const struct finding *file = holding->file;
	const struct file_identity identity = {map->device, map->inode, map->generation};
	const struct first_write first = write_watch_find(user_code_writes(late->sources->user), &identity,
							  &holding->had, map->header.time);
	uint64_t before_notice = saturating_sub(first.noticed_at, NOTICE_DELAY);
	uint64_t changed = perf_time_of(file->same_since), last = perf_time_of(file->ctime);

	if (is_overwritten(holding, changed)) {
		if (first.kind == WRITE_NOT_NOTICED)
			changed = MIN(changed, holding->mapping->code->header.time);
		else if (first.kind == WRITE_NOTICED && changed > first.noticed_at)
			changed = before_notice;
		return (struct time_span){changed, TIME_NEVER};
	}
	if (first.kind != WRITE_NOTICED)
		return (struct time_span){0};
	if (file->result.status != CODE_COPIED)
		return (struct time_span){before_notice, TIME_NEVER};
	/* It has the image again, and may have had another in between. */
	return last > first.noticed_at
		       ? (struct time_span){before_notice, last + file_time_grain(file->ctime)}
		       : (struct time_span){0};
}

static void overlay_file(struct late_capture *late, const struct holding *holding, struct buffer *records)
{
	const struct time_span changed = changed_span(late, holding);
	struct overlay overlay = {late->history, holding->first_use, 0, NULL, MAP_FLAG_MUTABLE};

	if (!changed.until)
		return;
	/* Others have it too, whom no overlay would reach. */
	if (late->overflowed) {
		struct journal_code code = code_record(holding->mapping->map->code_id, perf_clock_now(),
						       &(struct code_result){.status = CODE_CHANGED});

		late->failed |= buffer_append(records, &code, sizeof(code)) < 0;
		return;
	}
	/* No write is dated exactly, so the decoder is to be wary before it too. */
	lay_over(late, holding, &overlay, records);
	overlay.from = changed.from;
	overlay.seen_at = MAX(changed.from, holding->first_use);
	overlay.finding = lack_of_code(late, CODE_CHANGED);
	lay_over(late, holding, &overlay, records);
	if (changed.until == TIME_NEVER)
		return;
	overlay.from = changed.until;
	overlay.seen_at = MAX(changed.until, holding->first_use);
	overlay.finding = NULL;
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
