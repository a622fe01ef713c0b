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

/* Narrows a piece of a placement to the member, or the room between two, that has the address. */
static const struct mapping *find_member(const struct history *history, struct range *piece, uint64_t address)
{
	const struct bundle *bundle = history->changes[piece->value].bundle;
	uint64_t start = change_range(history, piece->value).start;
	size_t index = history_member_from(history, piece->value, address);
	struct range member = member_range(bundle, start, index);

	if (address < member.start) {
		piece->start = MAX(piece->start, member_range(bundle, start, index - 1).end);
		piece->end = MIN(piece->end, member.start);
		return NULL;
	}
	piece->start = MAX(piece->start, member.start);
	piece->end = MIN(piece->end, member.end);
	return history_place_member(history, piece->value, index);
}

/* Sets the region's addresses and mapping, and returns its range. */
static struct range find_in_state(const struct history *history, const struct space_state *state,
				  uint64_t address, struct region *region)
{
	struct range range = state_find(history, state, address);
	const struct change *change = &history->changes[range.value];

	region->mapping = !range.value          ? NULL
			  : change->mapping.map ? &change->mapping
						: find_member(history, &range, address);
	region->start = range.start;
	region->end = range.end;
	return range;
}

static void find_in_space(const struct history *history, uint32_t space, uint64_t address, uint64_t time,
			  struct region *region)
{
	struct space_state state = state_at(history, space, time);

	narrow_to_changes(history, &state, find_in_state(history, &state, address, region), &region->span);
}

/* What is on top at a horizon has been there ever since it came, whatever else the journal has forgotten. */
static void find_lasting(const struct history *history, uint32_t space, uint64_t address, uint64_t time,
			 uint64_t horizon, struct region *region)
{
	struct space_state state = state_at(history, space, horizon - 1);

	find_in_state(history, &state, address, region);

	uint64_t came = region->mapping ? replay_time(region->mapping->record) : horizon;

	if (came <= time) {
		span_narrow(&region->span, came, horizon);
	} else {
		span_narrow(&region->span, 0, came);
		region->mapping = NULL;
		region->doubt = DOUBT_BEFORE_HORIZON;
	}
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

static void find_in_kernel(const struct history *history, const struct trust *trust, uint64_t address,
			   uint64_t time, struct region *region)
{
	if (trust->lasting_only)
		find_lasting(history, KERNEL_SPACE, address, time, history->horizon, region);
	else
		find_in_space(history, KERNEL_SPACE, address, time, region);
	doubt_kernel(trust, region);
	/* The pokes of that time are gone. */
	if (trust->lasting_only)
		region->doubt = DOUBT_BEFORE_HORIZON;
}

static void find_in_process(const struct history *history, const struct trust *trust, int32_t pid,
			    uint64_t address, uint64_t time, struct region *region)
{
	const struct timeline_entry *entry = timeline_find(&history->spaces_by_pid, pid, time, &region->span);
	const struct space *space = &history->spaces[entry ? entry->number : 0];
	uint64_t horizon = MAX(history->horizon, space->horizon);

	if (trust->lasting_only && space->life.until < history->horizon) {
		region->doubt = DOUBT_BEFORE_HORIZON;
	} else if (space->vouched < trust->floor) {
		region->doubt = DOUBT_LOST_RECORDS;
	} else if (entry && time < horizon) {
		find_lasting(history, entry->number, address, time, horizon, region);
	} else if (entry) {
		span_narrow(&region->span, horizon, TIME_NEVER);
		find_in_space(history, entry->number, address, time, region);
		if (!region->mapping && space->shed)
			region->doubt = DOUBT_LOST_RECORDS;
	}
}

void history_find(const struct history *history, int32_t pid, uint64_t address, uint64_t time,
		  struct region *region)
{
	struct trust trust = history_trust(history, time);

	*region = (struct region){.end = UINT64_MAX, .span = trust.span, .doubt = trust.doubt};
	if (pid == KERNEL_PID)
		find_in_kernel(history, &trust, address, time, region);
	else if (!trust.doubt)
		find_in_process(history, &trust, pid, address, time, region);
}

struct mapping_visit {
	const struct history *history;
	mapping_filter *wanted;
	int (*visit)(void *context, const struct mapping *mapping);
	void *context;
};

static int visit_members(const struct mapping_visit *v, struct range piece)
{
	const struct change *change = &v->history->changes[piece.value];
	const struct bundle *bundle = change->bundle;
	uint64_t start = change_range(v->history, piece.value).start;
	int r = 0;

	for (size_t i = history_member_from(v->history, piece.value, piece.start);
	     i < bundle->record->count && member_range(bundle, start, i).start < piece.end && !r; i++) {
		struct mapping template = history_template(v->history, bundle->templates[i]);

		template.record = change->mapping.record;
		if (v->wanted && !v->wanted(v->context, &template))
			continue;

		const struct mapping *mapping = history_place_member(v->history, piece.value, i);

		r = mapping ? v->visit(v->context, mapping) : -ENOMEM;
	}
	return r;
}

static int visit_piece(const struct mapping_visit *v, struct range piece)
{
	const struct mapping *mapping = &v->history->changes[piece.value].mapping;

	if (!piece.value)
		return 0;
	if (!mapping->map)
		return visit_members(v, piece);
	return !v->wanted || v->wanted(v->context, mapping) ? v->visit(v->context, mapping) : 0;
}

static int visit_space(const struct mapping_visit *v, uint32_t space, struct time_span span)
{
	struct space_state state = state_at(v->history, space, span.from);
	int r = 0;

	for (uint64_t address = 0; address < UINT64_MAX && !r;) {
		struct range range = state_find(v->history, &state, address);

		r = visit_piece(v, range);
		address = range.end;
	}
	for (size_t i = state.done; i < state.count && state.changes[i].time < span.until && !r; i++)
		r = visit_piece(v, change_range(v->history, state.changes[i].number));
	return r;
}

int history_mappings_if(const struct history *history, int32_t pid, struct time_span span,
			mapping_filter *wanted, int (*visit)(void *context, const struct mapping *mapping),
			void *context)
{
	const struct mapping_visit v = {history, wanted, visit, context};
	int r = 0;

	while (span.from < span.until && !r) {
		struct time_span part = span;
		const struct timeline_entry *space =
			timeline_find(&history->spaces_by_pid, pid, span.from, &part);

		if (space)
			r = visit_space(&v, space->number, part);
		span.from = part.until;
	}
	return r;
}

int history_mappings(const struct history *history, int32_t pid, struct time_span span,
		     int (*visit)(void *context, const struct mapping *mapping), void *context)
{
	return history_mappings_if(history, pid, span, NULL, visit, context);
}

int mapping_compare_order(const struct mapping *a, const struct mapping *b)
{
	if (replay_time(a->record) != replay_time(b->record))
		return COMPARE(replay_time(a->record), replay_time(b->record));
	return a->record != b->record ? COMPARE(a->record, b->record) : COMPARE(a->map->start, b->map->start);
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

	if (map->flags & MAP_FLAG_PROGRAM)
		return true;
	if (!origin || origin->header.type != JOURNAL_EXEC)
		return false;

	struct space_state state = state_at(history, space->number, map->header.time);

	return state.count && history->changes[state.changes[0].number].mapping.map == map;
}

const char *history_comm(const struct history *history, int32_t tid, uint64_t time, struct time_span *span)
{
	struct trust trust = history_trust(history, time);
	struct time_span held = {0, TIME_NEVER};
	const struct timeline_entry *name =
		trust.doubt ? NULL
			    : timeline_find(&history->names_by_tid, tid, trusted_time(history, &trust, time),
					    &held);

	if (!trust_covers(&trust, held, time))
		name = NULL;
	if (span)
		*span = trust.span;
	return name && vouched_at(name->time) >= trust.floor ? history->names[name->number] : NULL;
}
