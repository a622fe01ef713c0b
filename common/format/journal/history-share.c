/*
 * A process's maps are sorted by address and cut into runs, at places that depend only on the maps
 * themselves. So the runs come out the same after a fork, and after an exec at other addresses; and in a
 * process with one library more, all but one do. Equal runs become one bundle.
 */
#include <xxhash.h>

#include "common/format/journal/history-internal.h"
#include "common/format/journal/history-rewrite.h"

enum {
	RUN_MIN = 16,
	/* Past that length, a run ends after one object in this many. */
	RUN_END_ODDS = 64,
	MANY_MAPS = 32,
};

/* The size of a gap as wide as this is likely to differ between processes. */
#define WIDE_GAP (32 * MIB)

/* The changes of an address space between two forks: no child sees some of them without the others. */
struct epoch {
	struct range_map base; /* the layout before them */
	uint32_t first;        /* its bundles are placed before this change */
	uint32_t last_movable; /* the head of a list */
	bool has_maps;         /* one that is movable is not in a bundle yet */
};

struct share_plan {
	struct range_map layout;
	struct epoch *epoch;
	uint32_t maps;
};

struct change_plan {
	uint32_t epoch;
	uint32_t earlier_movable;
	bool movable; /* it covered nothing, so it may as well have come at the start of its epoch */
};

struct interned {
	const struct journal_map *map;
	const struct journal_code *code; /* if that is final, and so stands for other ids */
	uint32_t id;
	uint16_t flags;
	bool ends_run;
};

struct member {
	uint64_t start;
	const struct interned *template;
};

struct sharing {
	const struct history *history;
	uint64_t settled;
	struct range_pool pool;
	struct share_plan *plans;    /* by space number */
	struct change_plan *changes; /* by change number */
	struct epoch *epochs;
	size_t epoch_count;

	struct hashmap templates;     /* by a hash; owned */
	struct hashmap old_templates; /* the same, by the address of the old record */
	struct hashmap bundles;       /* by a hash: 1 + the offset in `definitions` */
	struct hashmap old_bundles;   /* the new id, by the address of the old bundle */
	struct hashmap codes;         /* the ids that the new journal refers to */
	struct member *members;       /* of one epoch */
	size_t member_count, member_capacity;
	struct buffer definitions; /* the new templates and bundles */
	struct buffer *journal;
};

static void sharing_done(struct sharing *sharing)
{
	range_pool_done(&sharing->pool);
	free(sharing->plans);
	free(sharing->changes);
	free(sharing->epochs);
	hashmap_done_free(&sharing->templates);
	hashmap_done(&sharing->old_templates);
	hashmap_done(&sharing->bundles);
	hashmap_done(&sharing->old_bundles);
	hashmap_done(&sharing->codes);
	free(sharing->members);
	buffer_done(&sharing->definitions);
}

static bool may_move(const struct sharing *sharing, const struct change *change)
{
	const struct space *space = &sharing->history->spaces[change->space];
	const struct journal_header *record = change->mapping.record;
	const struct journal_map *map = change->mapping.map;

	/* Where maps may be missing, nobody knows that it covered nothing. */
	if (change->space == KERNEL_SPACE || !space->vouched || space->shed)
		return false;
	if (map ? record->type != JOURNAL_MAP || map->flags & MAP_FLAG_REPLACES || !map->size ||
			    !range_fits(map->start, map->size, UINT64_MAX)
		: !change->bundle)
		return false;
	/* A scan's maps are at the start of their epoch already. */
	return record->time < sharing->settled || record->time == space->life.from;
}

static uint64_t bytes_worth_sharing(struct sharing *sharing)
{
	const struct history *history = sharing->history;
	uint64_t bytes = 0;

	for (size_t i = 1; i <= history->change_count; i++)
		sharing->plans[history->changes[i].space].maps++;
	for (size_t i = 1; i <= history->change_count; i++) {
		const struct change *change = &history->changes[i];
		const struct space *space = &history->spaces[change->space];
		bool lives = space->life.until == TIME_NEVER && !space->leader_exited;

		if (change->mapping.map && may_move(sharing, change) &&
		    (lives || sharing->plans[change->space].maps >= MANY_MAPS))
			bytes += change->mapping.record->size;
	}
	return bytes;
}

static int plan_change(struct sharing *sharing, uint32_t number)
{
	const struct history *history = sharing->history;
	const struct change *change = &history->changes[number];
	struct share_plan *plan = &sharing->plans[change->space];
	struct range range = change_range(history, number);

	if (!plan->epoch) {
		plan->epoch = &sharing->epochs[sharing->epoch_count++];
		*plan->epoch = (struct epoch){.base = range_map_share(&plan->layout), .first = number};
	}
	sharing->changes[number].epoch = plan->epoch - sharing->epochs;
	if (may_move(sharing, change) &&
	    history_range_is_free(history, &sharing->pool, plan->layout, range)) {
		sharing->changes[number].movable = true;
		sharing->changes[number].earlier_movable = plan->epoch->last_movable;
		plan->epoch->last_movable = number;
		plan->epoch->has_maps |= change->mapping.map != NULL;
	} else if (bundle_of(change)) {
		/* It would unmap whatever was moved before it, between its members. */
		plan->epoch = NULL;
	}
	range.value = number;
	return range_map_set(&sharing->pool, &plan->layout, range);
}

static int plan_epochs(struct sharing *sharing)
{
	const struct history *history = sharing->history;
	size_t space = KERNEL_SPACE + 1;
	int r = 0;

	sharing->changes = calloc(history->change_count + 1, sizeof(*sharing->changes));
	sharing->epochs = calloc(history->change_count + 1, sizeof(*sharing->epochs));
	if (!sharing->changes || !sharing->epochs)
		return -ENOMEM;
	for (uint32_t number = 1; number <= history->change_count && r >= 0; number++) {
		for (; space <= history->space_count && history->spaces[space].changes_before < number;
		     space++) {
			struct share_plan *parent = &sharing->plans[history->spaces[space].parent];

			sharing->plans[space].layout = range_map_share(&parent->layout);
			parent->epoch = NULL;
		}
		r = plan_change(sharing, number);
	}
	return r;
}

/* What tells one template from another, but for its name. */
struct template_key {
	uint64_t size, offset, device, inode, generation, code_id, sure_from;
	uint32_t status;
	uint16_t kind, flags;
	uint8_t digest[DIGEST_SIZE];
};

static struct template_key key_of(const struct interned *template)
{
	const struct journal_map *map = template->map;
	struct template_key key = {
		.size = map->size,
		.offset = map->offset - (map->kind == MAP_KIND_ANONYMOUS ? map->start : 0),
		.device = map->device,
		.inode = map->inode,
		.generation = map->generation,
		.code_id = template->code ? 0 : map->code_id,
		.sure_from = code_sure_from(template->code),
		.status = template->code ? template->code->status : CODE_NOT_COPIED,
		.kind = map->kind,
		.flags = template->flags,
	};

	if (template->code)
		memcpy(key.digest, template->code->digest, DIGEST_SIZE);
	return key;
}

static bool has_key(const struct interned *template, const struct template_key *key, const char *name)
{
	const struct template_key own = key_of(template);

	return memcmp(&own, key, sizeof(own)) == 0 && streq(template->map->name, name);
}

/* Code that may be tried again is judged by the time of its own maps. */
static bool is_final(const struct journal_code *code)
{
	return code && code->status != CODE_NOT_COPIED && code->status != CODE_TIMED_OUT;
}

static int keep_code(struct sharing *sharing, const struct journal_map *map)
{
	return hashmap_put(&sharing->codes, history_key(sharing->history, map->code_id), sharing);
}

/* NULL for want of memory. */
static const struct interned *intern_template(struct sharing *sharing, const struct mapping *mapping,
					      uint16_t flags)
{
	const struct journal_map *map = mapping->map;
	const struct interned wanted = {map, is_final(mapping->code) ? mapping->code : NULL,
					.flags = map->flags | flags};
	const struct template_key key = key_of(&wanted);
	uint64_t name_hash = XXH3_64bits(map->name, strlen(map->name));
	uint64_t hash = XXH3_64bits_withSeed(&key, sizeof(key), name_hash ^ sharing->history->seed);
	size_t offset = sharing->definitions.size;
	struct interned *template;

	if (HASHMAP_FIND(&sharing->templates, hash, template, has_key(template, &key, map->name)))
		return template;
	template = malloc(sizeof(*template));
	if (!template || hashmap_put(&sharing->templates, hash, template) < 0) {
		free(template);
		return NULL;
	}
	*template = wanted;
	template->id = sharing->templates.count;
	template->ends_run = name_hash % RUN_END_ODDS == 0;
	if (keep_code(sharing, map) < 0 || buffer_append(&sharing->definitions, map, map->header.size) < 0)
		return NULL;

	struct journal_map *record = (void *)(sharing->definitions.data + offset);

	record->header.type = JOURNAL_TEMPLATE;
	record->pid = (int32_t) template->id;
	record->flags = template->flags;
	return template;
}

static int add_member(struct sharing *sharing, uint64_t start, const struct interned *template)
{
	if (!template ||
	    ARRAY_RESERVE(sharing->members, sharing->member_capacity, sharing->member_count + 1) < 0)
		return -ENOMEM;
	sharing->members[sharing->member_count++] = (struct member){start, template};
	return 0;
}

static int add_bundle_members(struct sharing *sharing, const struct bundle *bundle, uint64_t start)
{
	int r = 0;

	for (size_t i = 0; i < bundle->record->count && r >= 0; i++) {
		uintptr_t key = (uintptr_t)bundle->templates[i];
		const struct interned *template = hashmap_get(&sharing->old_templates, key);

		if (!template) {
			const struct mapping old = history_template(sharing->history, bundle->templates[i]);

			template = intern_template(sharing, &old, 0);
			if (!template || hashmap_put(&sharing->old_templates, key, (void *)template) < 0)
				return -ENOMEM;
		}
		r = add_member(sharing, member_range(bundle, start, i).start, template);
	}
	return r;
}

static bool has_members(const struct journal_bundle *bundle, const struct bundle_member *members,
			size_t count)
{
	return bundle->count == count && memcmp(bundle->members, members, count * sizeof(*members)) == 0;
}

static const struct journal_bundle *bundle_at(const struct sharing *sharing, const void *position)
{
	return (const void *)(sharing->definitions.data + (uintptr_t)position - 1);
}

/* Returns its id, or 0 for want of memory. */
static uint32_t intern_bundle(struct sharing *sharing, const struct member *run, size_t count)
{
	const struct journal_bundle record = {{.type = JOURNAL_BUNDLE}, sharing->bundles.count + 1, count};
	struct bundle_member members[BUNDLE_MEMBERS_MAX];
	void *position;

	for (size_t i = 0; i < count; i++)
		members[i] = (struct bundle_member){run[i].start - run->start, run[i].template->id};

	uint64_t hash = XXH3_64bits_withSeed(members, count * sizeof(*members), sharing->history->seed);

	if (HASHMAP_FIND(&sharing->bundles, hash, position,
			 has_members(bundle_at(sharing, position), members, count)))
		return bundle_at(sharing, position)->id;
	if (hashmap_put(&sharing->bundles, hash, (void *)(sharing->definitions.size + 1)) < 0 ||
	    journal_append(&sharing->definitions, &record, sizeof(record), members,
			   count * sizeof(*members)) < 0)
		return 0;
	return record.id;
}

static int write_placement(struct sharing *sharing, const struct journal_header *beside, uint32_t bundle_id,
			   uint64_t start)
{
	const struct journal_placement placement = {{JOURNAL_PLACEMENT, sizeof(placement), beside->time},
						    pid_of_change(beside),
						    bundle_id,
						    start};

	return bundle_id ? buffer_append(sharing->journal, &placement, sizeof(placement)) : -ENOMEM;
}

static bool run_goes_on(const struct sharing *sharing, const struct epoch *epoch, const struct member *run,
			size_t length)
{
	const struct member *last = &run[length - 1], *next = &run[length];
	const struct range gap = {last->start + last->template->map->size, next->start, 0};

	if (length == BUNDLE_MEMBERS_MAX || next->start - run->start > UINT32_MAX)
		return false;
	if (length >= RUN_MIN && (last->template->ends_run || gap.end - gap.start > WIDE_GAP))
		return false;
	return history_range_is_free(sharing->history, &sharing->pool, epoch->base, gap);
}

static int compare_members(const void *left, const void *right)
{
	return COMPARE(((const struct member *)left)->start, ((const struct member *)right)->start);
}

static int write_epoch(struct sharing *sharing, const struct epoch *epoch)
{
	const struct history *history = sharing->history;
	const struct change *first = &history->changes[epoch->first];
	const struct space *space = &history->spaces[first->space];
	bool follows_exec = space->origin && space->origin->header.type == JOURNAL_EXEC && !epoch->base.root;
	int r = 0;

	sharing->member_count = 0;
	for (uint32_t i = epoch->last_movable; i && r >= 0; i = sharing->changes[i].earlier_movable) {
		const struct change *change = &history->changes[i];
		uint64_t start = change_range(history, i).start;
		uint16_t flags = follows_exec && change == first ? MAP_FLAG_PROGRAM : 0;

		r = change->mapping.map
			    ? add_member(sharing, start, intern_template(sharing, &change->mapping, flags))
			    : add_bundle_members(sharing, change->bundle, start);
	}
	if (r < 0)
		return r;
	qsort(sharing->members, sharing->member_count, sizeof(*sharing->members), compare_members);
	for (size_t at = 0, length; at < sharing->member_count && r >= 0; at += length) {
		const struct member *run = &sharing->members[at];

		for (length = 1;
		     at + length < sharing->member_count && run_goes_on(sharing, epoch, run, length);)
			length++;
		r = write_placement(sharing, first->mapping.record, intern_bundle(sharing, run, length),
				    run->start);
	}
	return r;
}

/* Its bundle may have become equal to another, now that more of the code has been copied. */
static int renew_placement(struct sharing *sharing, const struct change *change, uint64_t start)
{
	uintptr_t id = (uintptr_t)hashmap_get(&sharing->old_bundles, (uintptr_t)change->bundle);

	if (!id) {
		sharing->member_count = 0;
		if (add_bundle_members(sharing, change->bundle, start) < 0 ||
		    !(id = intern_bundle(sharing, sharing->members, sharing->member_count)) ||
		    hashmap_put(&sharing->old_bundles, (uintptr_t)change->bundle, (void *)id) < 0)
			return -ENOMEM;
	}
	return write_placement(sharing, change->mapping.record, id, start);
}

static int write_change(struct sharing *sharing, uint32_t number)
{
	const struct change *change = &sharing->history->changes[number];
	const struct change_plan *plan = &sharing->changes[number];
	const struct journal_header *record = change->mapping.record;
	const struct epoch *epoch = &sharing->epochs[plan->epoch];
	int r = epoch->has_maps && epoch->first == number ? write_epoch(sharing, epoch) : 0;

	if (r < 0 || (epoch->has_maps && plan->movable))
		return r;
	if (bundle_of(change))
		return renew_placement(sharing, change, change_range(sharing->history, number).start);
	/* The id of a placement that is not sound may be taken now. */
	if (change_sheds(change)) {
		const struct journal_omission shed = {{JOURNAL_SHED, sizeof(shed), record->time},
						      .pid = pid_of_change(record)};

		return buffer_append(sharing->journal, &shed, sizeof(shed));
	}
	if (change->mapping.map && keep_code(sharing, change->mapping.map) < 0)
		return -ENOMEM;
	return buffer_append(sharing->journal, record, record->size);
}

/* Of the records that are no events. */
static bool stays(const struct sharing *sharing, const struct journal_header *record)
{
	const struct journal_code *code = (const void *)record;

	/* The map of a recent one may be yet to come. */
	if (record->type == JOURNAL_CODE)
		return record->time >= sharing->settled ||
		       hashmap_get(&sharing->codes, history_key(sharing->history, code->id));
	return record->type != JOURNAL_TEMPLATE && record->type != JOURNAL_BUNDLE;
}

static int write_journal(struct sharing *sharing)
{
	const struct history *history = sharing->history;
	const struct journal_header *record;
	uint32_t number = 0;
	int r = 0;

	for (size_t i = 0; i < history->events.count && r >= 0; i++) {
		record = history->events.records[i];
		r = is_change(record) ? write_change(sharing, ++number)
				      : buffer_append(sharing->journal, record, record->size);
	}
	if (r >= 0)
		r = buffer_append(sharing->journal, sharing->definitions.data, sharing->definitions.size);
	for (size_t at = 0;
	     r >= 0 && journal_next(history->journal, history->journal_size, &at, &record) > 0;)
		if (!is_event(record) && stays(sharing, record))
			r = buffer_append(sharing->journal, record, record->size);
	return r;
}

int history_share(const struct history *history, uint64_t worthwhile, uint64_t settled,
		  struct buffer *journal)
{
	CLEANUP(sharing_done)
	struct sharing sharing = {
		.history = history,
		.settled = settled,
		.pool.seed = history->seed,
		.plans = calloc(history->space_count + 1, sizeof(struct share_plan)),
		.journal = journal,
	};
	int r;

	if (!sharing.plans)
		return -ENOMEM;
	if (bytes_worth_sharing(&sharing) < worthwhile)
		return 0;
	return (r = plan_epochs(&sharing)) < 0 || (r = write_journal(&sharing)) < 0 ? r : 1;
}
