/* Bundles, and the mappings that their members stand for in each process. Those are made when first asked
 * for. */
#include "common/format/journal/history-internal.h"

#include <pthread.h>

/* A server's journal gives about 100 bytes for each of its own, if every member is asked for. */
enum { PLACED_BYTES_PER_JOURNAL_BYTE = 256 };

struct placed_mapping {
	struct placed_mapping *next;
	size_t index;
	struct mapping mapping;
	uint64_t map[];
};

struct placed_mappings {
	pthread_mutex_t lock;
	struct hashmap lists; /* by the address of the placement */
	uint64_t room;
	_Atomic bool ran_short;
};

static bool resolve_members(const struct history *history, struct bundle *bundle)
{
	const struct journal_bundle *record = bundle->record;

	for (size_t i = 0; i < record->count; i++) {
		const struct bundle_member *member = &record->members[i];
		const struct journal_map *template =
			hashmap_get(&history->templates, history_key(history, member->template_id));

		if (!template || !template->size || template->size > UINT64_MAX - member->distance ||
		    member->distance < bundle->size)
			return false;
		bundle->templates[i] = template;
		bundle->size = member->distance + template->size;
	}
	return record->count && !record->members[0].distance;
}

static int index_bundle(struct history *history, const struct journal_bundle *record)
{
	uint64_t key = history_key(history, record->id);
	CLEANUP(freep)
	struct bundle *bundle =
		calloc(1, sizeof(*bundle) + record->count * sizeof(const struct journal_map *));

	if (!bundle)
		return -ENOMEM;
	bundle->record = record;
	if (hashmap_get(&history->bundles, key) || !resolve_members(history, bundle))
		return 0;
	if (hashmap_put(&history->bundles, key, bundle) < 0)
		return -ENOMEM;
	bundle = NULL;
	return 0;
}

int history_index_bundles(struct history *history)
{
	int r = 0;

	history->placed = calloc(1, sizeof(*history->placed));
	if (!history->placed)
		return -ENOMEM;
	pthread_mutex_init(&history->placed->lock, NULL);
	history->placed->room =
		MIN(GIB, MIB + PLACED_BYTES_PER_JOURNAL_BYTE * (uint64_t)history->journal_size);
	for (size_t i = 0; i < history->bundle_records.count && r >= 0; i++)
		r = index_bundle(history, (const void *)history->bundle_records.records[i]);
	return r;
}

void history_bundles_done(struct history *history)
{
	struct placed_mappings *placed = history->placed;
	struct hashmap_entry *entry;

	hashmap_done_free(&history->bundles);
	if (!placed)
		return;
	for (size_t position = 0; (entry = hashmap_next(&placed->lists, &position));)
		for (struct placed_mapping *item = entry->value, *next; item; item = next) {
			next = item->next;
			free(item);
		}
	hashmap_done(&placed->lists);
	pthread_mutex_destroy(&placed->lock);
	free(placed);
}

bool history_ran_short(const struct history *history)
{
	return history->placed->ran_short;
}

const struct bundle *history_placed_bundle(const struct history *history,
					   const struct journal_placement *placement)
{
	const struct bundle *bundle =
		hashmap_get(&history->bundles, history_key(history, placement->bundle_id));

	if (!bundle || placement->pid == KERNEL_PID ||
	    !range_fits(placement->start, bundle->size, UINT64_MAX))
		return NULL;
	return bundle;
}

uint64_t history_placement_end(const struct history *history, const struct journal_placement *placement)
{
	const struct bundle *bundle = history_placed_bundle(history, placement);

	return placement->start + (bundle ? bundle->size : 0);
}

size_t history_member_from(const struct history *history, uint32_t change, uint64_t address)
{
	const struct bundle *bundle = history->changes[change].bundle;
	uint64_t start = change_range(history, change).start;

	return PARTITION_POINT(i, bundle->record->count, member_range(bundle, start, i).end <= address);
}

bool history_range_is_free(const struct history *history, const struct range_pool *pool,
			   struct range_map layout, struct range range)
{
	for (uint64_t address = range.start; address < range.end;) {
		struct range piece = range_map_find(pool, layout, address);

		if (piece.value) {
			const struct bundle *bundle = bundle_of(&history->changes[piece.value]);

			if (!bundle || member_range(bundle, change_range(history, piece.value).start,
						    history_member_from(history, piece.value, address))
						       .start < MIN(piece.end, range.end))
				return false;
		}
		address = piece.end;
	}
	return true;
}

struct mapping history_template(const struct history *history, const struct journal_map *template)
{
	return (struct mapping){
		.map = template,
		.code = hashmap_get(&history->codes, history_key(history, template->code_id)),
		.until = TIME_NEVER,
		.record = &template->header,
	};
}

static struct placed_mapping *make_member(const struct history *history, const struct change *change,
					  size_t index)
{
	const struct journal_placement *placement = (const void *)change->mapping.record;
	const struct journal_map *template = change->bundle->templates[index];
	size_t size = sizeof(struct placed_mapping) + template->header.size;
	struct placed_mapping *made = size <= history->placed->room ? malloc(size) : NULL;

	if (!made)
		return NULL;
	history->placed->room -= size;

	struct journal_map *map = memcpy(made->map, template, template->header.size);

	map->header.type = JOURNAL_MAP;
	map->header.time = placement->header.time;
	map->pid = placement->pid;
	map->start = member_range(change->bundle, placement->start, index).start;
	if (map->kind == MAP_KIND_ANONYMOUS)
		map->offset += map->start - template->start;
	made->index = index;
	made->mapping = history_template(history, map);
	made->mapping.record = &placement->header;
	return made;
}

static struct placed_mapping *find_or_make_member(const struct history *history, const struct change *change,
						  size_t index)
{
	struct hashmap *lists = &history->placed->lists;
	uintptr_t key = (uintptr_t)change->mapping.record;
	struct placed_mapping *first = hashmap_get(lists, key);

	for (struct placed_mapping *item = first; item; item = item->next)
		if (item->index == index)
			return item;

	CLEANUP(freep) struct placed_mapping *made = make_member(history, change, index);

	if (!made || hashmap_put(lists, key, made) < 0)
		return NULL;
	made->next = first;
	return TAKE_PTR(made);
}

const struct mapping *history_place_member(const struct history *history, uint32_t change, size_t index)
{
	pthread_mutex_lock(&history->placed->lock);

	const struct placed_mapping *item = find_or_make_member(history, &history->changes[change], index);

	pthread_mutex_unlock(&history->placed->lock);
	if (!item)
		history->placed->ran_short = true;
	return item ? &item->mapping : NULL;
}

int history_placed_mappings(const struct history *history, const struct journal_header *placement,
			    int (*visit)(void *context, const struct mapping *mapping), void *context)
{
	const struct mapping *members[BUNDLE_MEMBERS_MAX] = {0};
	int r = 0;

	pthread_mutex_lock(&history->placed->lock);
	for (const struct placed_mapping *item = hashmap_get(&history->placed->lists, (uintptr_t)placement);
	     item; item = item->next)
		members[item->index] = &item->mapping;
	pthread_mutex_unlock(&history->placed->lock);
	/* In an order that does not depend on that of the lookups. */
	for (size_t i = 0; i < BUNDLE_MEMBERS_MAX && !r; i++)
		r = members[i] ? visit(context, members[i]) : 0;
	return r;
}
