/* Looks up mappings and names. */
#include "common/format/journal/history-internal.h"

/* How many changes to either side a lookup inspects to widen its span. */
enum { WIDENING_LIMIT = 64 };

/* A space at a time: its changes before `checkpoint` made `layout`, and those before `done` have happened. */
struct space_state {
	const struct timeline_entry *changes;
	size_t checkpoint, done, count;
	struct range_map layout;
};

static size_t entries_before(const struct timeline *timeline, int32_t id)
{
	return PARTITION_POINT(i, timeline->count, timeline->entries[i].id < id);
}

static size_t entries_up_to(const struct timeline *timeline, int32_t id, uint64_t time)
{
	const struct timeline_entry *entries = timeline->entries;

	return PARTITION_POINT(i, timeline->count,
			       entries[i].id < id || (entries[i].id == id && entries[i].time <= time));
}

const struct timeline_entry *timeline_find(const struct timeline *timeline, int32_t id, uint64_t time,
					   struct time_span *span)
{
	size_t next = entries_up_to(timeline, id, time);

	if (next < timeline->count && timeline->entries[next].id == id)
		span->until = MIN(span->until, timeline->entries[next].time);
	if (!next || timeline->entries[next - 1].id != id)
		return NULL;
	span->from = MAX(span->from, timeline->entries[next - 1].time);
	return &timeline->entries[next - 1];
}

static struct space_state state_at(const struct history *history, uint32_t space, uint64_t time)
{
	const struct timeline *timeline = &history->changes_by_space;
	size_t first = entries_before(timeline, space);
	struct space_state state = {
		.changes = timeline->entries + first,
		.done = entries_up_to(timeline, space, time) - first,
		.count = history->spaces[space].change_count,
		.layout = history->spaces[space].layout,
	};

	state.checkpoint = state.done;
	if (state.done < state.count) {
		state.checkpoint -= state.done % CHECKPOINT_INTERVAL;
		state.layout = history->changes[state.changes[state.checkpoint].number].before;
	}
	return state;
}

static struct range state_find(const struct history *history, const struct space_state *state,
			       uint64_t address)
{
	struct range found = range_map_find(&history->pool, state->layout, address);

	for (size_t i = state->checkpoint; i < state->done; i++) {
		struct range change = change_range(history, state->changes[i].number);

		if (change.start == change.end)
			continue;
		if (change.end <= address)
			found.start = MAX(found.start, change.end);
		else if (change.start > address)
			found.end = MIN(found.end, change.start);
		else
			found = change;
	}
	return found;
}

const struct mapping *history_kernel_mapping(const struct history *history, uint64_t address, uint64_t time)
{
	struct space_state state = state_at(history, KERNEL_SPACE, time);
	uint32_t number = state_find(history, &state, address).value;

	return number ? &history->changes[number].mapping : NULL;
}

static bool touches(const struct history *history, const struct timeline_entry *change, struct range range)
{
	struct range changed = change_range(history, change->number);

	return changed.start < range.end && range.start < changed.end;
}

static void narrow_to_changes(const struct history *history, const struct space_state *state,
			      struct range range, struct time_span *span)
{
	size_t before = state->done, after = state->done;

	while (before && state->done - before < WIDENING_LIMIT &&
	       !touches(history, &state->changes[before - 1], range))
		before--;
	while (after < state->count && after - state->done < WIDENING_LIMIT &&
	       !touches(history, &state->changes[after], range))
		after++;
	span_narrow(span, before ? state->changes[before - 1].time : 0,
		    after < state->count ? state->changes[after].time : TIME_NEVER);
}

static void find_in_space(const struct history *history, uint32_t space, uint64_t address, uint64_t time,
			  struct region *region)
{
	struct space_state state = state_at(history, space, time);
	struct range range = state_find(history, &state, address);

	region->start = range.start;
	region->end = range.end;
	region->mapping = range.value ? &history->changes[range.value].mapping : NULL;
	narrow_to_changes(history, &state, range, &region->span);
}

static void doubt_kernel(const struct trust *trust, struct region *region)
{
	const struct journal_map *map = region->mapping ? region->mapping->map : NULL;

	if (map && is_kernel_proper(map)) {
		if (trust->doubt == DOUBT_LOST_RECORDS || trust->loss_ahead)
			region->doubt = DOUBT_LOST_POKES;
	} else if (trust->doubt) {
		region->mapping = NULL;
	} else if ((map ? vouched_at(map->header.time) : 0) < trust->floor) {
		region->mapping = NULL;
		region->doubt = DOUBT_LOST_RECORDS;
	} else if (map && trust->loss_ahead) {
		region->doubt = DOUBT_LOST_POKES;
	}
}

void history_find(const struct history *history, int32_t pid, uint64_t address, uint64_t time,
		  struct region *region)
{
	struct trust trust = history_trust(history, time);
	const struct timeline_entry *space;

	*region = (struct region){.end = UINT64_MAX, .span = trust.span, .doubt = trust.doubt};
	if (pid == KERNEL_PID) {
		find_in_space(history, KERNEL_SPACE, address, time, region);
		doubt_kernel(&trust, region);
		return;
	}
	if (trust.doubt)
		return;
	space = timeline_find(&history->spaces_by_pid, pid, time, &region->span);
	if ((space ? history->spaces[space->number].vouched : 0) < trust.floor)
		region->doubt = DOUBT_LOST_RECORDS;
	else if (space)
		find_in_space(history, space->number, address, time, region);
}

static int visit_space(const struct history *history, uint32_t space, struct time_span span,
		       int (*visit)(void *context, const struct mapping *mapping), void *context)
{
	struct space_state state = state_at(history, space, span.from);
	int r = 0;

	for (uint64_t address = 0; address < UINT64_MAX && !r;) {
		struct range range = state_find(history, &state, address);

		if (range.value)
			r = visit(context, &history->changes[range.value].mapping);
		address = range.end;
	}
	for (size_t i = state.done; i < state.count && state.changes[i].time < span.until && !r; i++)
		if (change_range(history, state.changes[i].number).value)
			r = visit(context, &history->changes[state.changes[i].number].mapping);
	return r;
}

int history_mappings(const struct history *history, int32_t pid, struct time_span span,
		     int (*visit)(void *context, const struct mapping *mapping), void *context)
{
	int r = 0;

	while (span.from < span.until && !r) {
		struct time_span part = span;
		const struct timeline_entry *space =
			timeline_find(&history->spaces_by_pid, pid, span.from, &part);

		if (space)
			r = visit_space(history, space->number, part, visit, context);
		span.from = part.until;
	}
	return r;
}

struct time_span history_life(const struct history *history, int32_t pid, uint64_t time)
{
	struct time_span life = {0, TIME_NEVER};

	timeline_find(&history->spaces_by_pid, pid, time, &life);
	return life;
}

bool history_is_executable(const struct history *history, const struct journal_map *map)
{
	struct time_span unused = {0};
	const struct timeline_entry *space =
		timeline_find(&history->spaces_by_pid, map->pid, map->header.time, &unused);
	const struct journal_task *origin = space ? history->spaces[space->number].origin : NULL;

	if (!origin || origin->header.type != JOURNAL_EXEC)
		return false;

	struct space_state state = state_at(history, space->number, map->header.time);

	return state.count && history->changes[state.changes[0].number].mapping.map == map;
}

const char *history_comm(const struct history *history, int32_t tid, uint64_t time, struct time_span *span)
{
	struct trust trust = history_trust(history, time);
	const struct timeline_entry *name =
		trust.doubt ? NULL : timeline_find(&history->names_by_tid, tid, time, &trust.span);

	if (span)
		*span = trust.span;
	return name && vouched_at(name->time) >= trust.floor ? history->names[name->number] : NULL;
}
