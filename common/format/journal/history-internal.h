/* What the parts of history share. Spaces, changes and names are numbered from 1; 0 is none. */
#pragma once

#include "common/base/hashmap.h"
#include "common/base/range-map.h"
#include "common/base/search.h"
#include "common/format/journal/history.h"

enum {
	KERNEL_SPACE = 1,
	/* A space's whole layout is kept once in this many changes; a lookup replays the rest. */
	CHECKPOINT_INTERVAL = 16,
	/* Pokes are indexed in aligned cells, so that a large one does not slow the search for others. */
	POKE_CELL = 16,
};

/* Says that from `time` on, `number` is the one for `id`. */
struct timeline_entry {
	uint64_t time;
	int32_t id;
	uint32_t number;
};

/* Sorted by id, then time, once the history is built. */
struct timeline {
	struct timeline_entry *entries;
	size_t count;
};

/* One incarnation of an address space. */
struct space {
	const struct journal_task *origin; /* NULL if a map started it */
	struct time_span life;
	uint64_t vouched; /* see vouched_at(); 0 if no record ever said that it was empty */
	int32_t pid;
	uint32_t parent, change_count;
	uint32_t changes_before; /* how many of all changes came before it began */
	bool shed;               /* by itself, or by an ancestor */
	uint64_t horizon;        /* its own, if it was thinned */
	bool leader_exited;
	struct range_map layout; /* of change numbers, after the last change */
};

/* A JOURNAL_BUNDLE that is sound. */
struct bundle {
	const struct journal_bundle *record;
	uint64_t size; /* up to the end of its last member */
	const struct journal_map *templates[];
};

/* A MAP, an UNMAP, a PLACEMENT or an omission. Only the first two have a map. */
struct change {
	struct mapping mapping;
	union {
		uint64_t bytes_left;         /* of a kernel map */
		const struct bundle *bundle; /* of any that has no map; NULL unless it is a sound placement */
	};
	uint32_t space;
	struct range_map before; /* only at a checkpoint */
};

/* Lost spans that overlap, as one. */
struct loss {
	struct time_span span;
	uint64_t last_start;
};

/* The part of a poke that lies in one cell. Parts with the same start and size make a site. */
struct poke_part {
	uint64_t start;
	uint32_t size, record;
};

struct record_list {
	const struct journal_header **records;
	size_t count, capacity;
};

/* From a time on, what is known of a thread. */
struct membership_entry {
	uint64_t time;
	const struct journal_membership *record; /* NULL after a fork, until its record comes */
};

/* Entries are numbered from 1, in the order of replay. */
struct memberships {
	struct membership_entry *entries;
	size_t count;
	struct timeline by_tid;
	struct timeline moves_by_pid; /* of whole processes, so that a move costs the same for any number of
					 threads */
};

struct history {
	bool damaged;
	const void *journal;
	size_t journal_size;
	uint64_t horizon, lasting_from, seed;
	struct record_list events;       /* in the order of replay; none of those in the next lists */
	struct record_list lost, paused; /* those that hold, by CPU and time */
	struct hashmap codes, templates;
	struct record_list bundle_records;
	struct hashmap bundles; /* owned */
	struct placed_mappings *placed;
	struct record_list cgroups;
	struct hashmap cgroups_by_id; /* the first for each id */
	struct memberships memberships;

	struct space *spaces;
	struct change *changes;
	const char **names;
	size_t space_count, change_count, name_count;
	struct timeline spaces_by_pid, changes_by_space, names_by_tid;
	struct range_pool pool;

	struct loss *losses;
	size_t loss_count;
	struct time_span *pauses; /* one for each of `paused` */
	struct poke_part *parts;  /* by start, size and time */
	size_t part_count, part_capacity;
};

/* What losses and the horizon do to answers, over a stretch of time. */
struct trust {
	struct time_span span;
	enum doubt doubt; /* of everything */
	uint64_t floor;   /* what was vouched for earlier is in doubt */
	bool loss_ahead;
	bool lasting_only; /* it is before the horizon, so only what held until then is known */
};

/* One more than the time, which leaves 0 for "never". */
static inline uint64_t vouched_at(uint64_t time)
{
	return saturating_add(time, 1);
}

/* Keeps a file from choosing ids that collide in a hashmap. */
static inline uint64_t history_key(const struct history *history, uint64_t id)
{
	return id * (history->seed | 1);
}

static inline bool is_kernel_proper(const struct journal_map *map)
{
	return map->header.type == JOURNAL_MAP && map->pid == KERNEL_PID && map->kind == MAP_KIND_KERNEL;
}

/* The kernel proper was there all along, whenever it was noted. */
static inline uint64_t replay_time(const struct journal_header *record)
{
	return record->type == JOURNAL_MAP && is_kernel_proper((const void *)record) ? 0 : record->time;
}

static inline bool is_task(const struct journal_header *record)
{
	return record->type >= JOURNAL_PROCESS && record->type <= JOURNAL_EXIT;
}

static inline bool is_change(const struct journal_header *record)
{
	return record->type == JOURNAL_MAP || record->type == JOURNAL_UNMAP ||
	       (record->type >= JOURNAL_PLACEMENT && record->type <= JOURNAL_SHED);
}

/* The others hold whatever their time and their place in the journal. */
static inline bool is_event(const struct journal_header *record)
{
	switch (record->type) {
	case JOURNAL_HORIZON:
	case JOURNAL_CODE:
	case JOURNAL_CGROUP:
	case JOURNAL_LOST:
	case JOURNAL_PAUSE:
	case JOURNAL_TEMPLATE:
	case JOURNAL_BUNDLE:
		return false;
	default:
		return true;
	}
}

/* Every kind of change starts as an omission does. */
static inline int32_t pid_of_change(const struct journal_header *record)
{
	int32_t pid;

	memcpy(&pid, (const uint8_t *)record + offsetof(struct journal_omission, pid), sizeof(pid));
	return pid;
}

static inline void set_pid_of_change(void *record, int32_t pid)
{
	memcpy((uint8_t *)record + offsetof(struct journal_omission, pid), &pid, sizeof(pid));
}

static inline const struct bundle *bundle_of(const struct change *change)
{
	return change->mapping.map ? NULL : change->bundle;
}

/* A placement that is not sound leaves its maps unknown too. */
static inline bool change_sheds(const struct change *change)
{
	return !change->mapping.map && !change->bundle && change->mapping.record->type != JOURNAL_THINNED;
}

/* The addresses of a member of the bundle that is placed at `start`. */
static inline struct range member_range(const struct bundle *bundle, uint64_t start, size_t index)
{
	start += bundle->record->members[index].distance;
	return (struct range){start, start + bundle->templates[index]->size, 0};
}

static inline bool starts_space(const struct journal_task *task)
{
	if (task->pid == KERNEL_PID)
		return false;
	if (task->header.type == JOURNAL_FORK)
		return task->pid == task->tid && task->pid != task->parent_pid;
	return task->header.type == JOURNAL_PROCESS || task->header.type == JOURNAL_EXEC;
}

/* Whichever thread calls exec goes on as the leader. */
static inline int32_t tid_of(const struct journal_task *task)
{
	return starts_space(task) ? task->pid : task->tid;
}

/* The addresses that a change covers; its value is 0 for an UNMAP. */
static inline struct range change_range(const struct history *history, uint32_t number)
{
	const struct change *change = &history->changes[number];
	const struct journal_map *map = change->mapping.map;

	if (!map && !change->bundle)
		return (struct range){0};
	if (!map) {
		uint64_t start = ((const struct journal_placement *)change->mapping.record)->start;

		return (struct range){start, start + change->bundle->size, number};
	}
	return (struct range){map->start, saturating_add(map->start, map->size),
			      map->header.type == JOURNAL_MAP ? number : 0};
}

static inline void span_narrow(struct time_span *span, uint64_t from, uint64_t until)
{
	span->from = MAX(span->from, from);
	span->until = MIN(span->until, until);
}

bool timeline_allocate(struct timeline *timeline, size_t capacity);
struct timeline_entry *timeline_add(struct timeline *timeline, int32_t id, uint64_t time, uint32_t number);
void timeline_sort(struct timeline *timeline);
/* The id's last entry up to `time`, or NULL. Narrows *span to when that is the answer. */
const struct timeline_entry *timeline_find(const struct timeline *timeline, int32_t id, uint64_t time,
					   struct time_span *span);

/* What the kernel had at an address, in doubt or not; or NULL. */
const struct mapping *history_kernel_mapping(const struct history *history, uint64_t address, uint64_t time);

int history_index_bundles(struct history *history);
void history_bundles_done(struct history *history);
/* NULL if the placement is not sound. */
const struct bundle *history_placed_bundle(const struct history *history,
					   const struct journal_placement *placement);
/* The index of the first member that ends above the address, or their count. */
size_t history_member_from(const struct history *history, uint32_t change, uint64_t address);
/* Gives a member its process and address. NULL for want of memory. */
const struct mapping *history_place_member(const struct history *history, uint32_t change, size_t index);
/* Whether a layout has no change in the range, other than the room between a bundle's members. */
bool history_range_is_free(const struct history *history, const struct range_pool *pool,
			   struct range_map layout, struct range range);

int history_index_spans(struct history *history);
struct trust history_trust(const struct history *history, uint64_t time);
/* The time to ask about in place of `time`: before the horizon, its last instant. */
static inline uint64_t trusted_time(const struct history *history, const struct trust *trust, uint64_t time)
{
	return trust->lasting_only ? history->horizon - 1 : time;
}

/* Whether an answer that holds for `held` is the one at `time`. Narrows the trust's span to match. */
static inline bool trust_covers(struct trust *trust, struct time_span held, uint64_t time)
{
	bool covers = held.from <= time;

	span_narrow(&trust->span, covers ? held.from : 0, covers ? held.until : held.from);
	return covers;
}

/* The last loss that began by `time`, or NULL. */
const struct loss *history_last_loss(const struct history *history, uint64_t time);

int history_index_memberships(struct history *history);
/* The numbers of the entries that give a thread's ids and its cgroup, in doubt or not; or zeros. */
struct membership_source {
	uint32_t ids, cgroup;
};
struct membership_source history_membership_source(const struct history *history, int32_t tid, uint64_t time,
						   struct time_span *span);

int history_index_pokes(struct history *history);
/* Where the site that starts at this part ends. */
size_t history_site_end(const struct history *history, size_t part);
