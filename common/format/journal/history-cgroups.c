/* Each thread's cgroup and namespace ids. */
#include "common/format/journal/history-internal.h"

static int add_entry(struct history *history, struct hashmap *latest, int32_t tid, uint64_t time,
		     const struct journal_membership *record)
{
	struct memberships *all = &history->memberships;
	uint32_t number = ++all->count;

	all->entries[number] = (struct membership_entry){time, record};
	timeline_add(&all->by_tid, tid, time, number);
	if (record && record->change == MEMBERSHIP_PROCESS)
		timeline_add(&all->moves_by_pid, record->pid, time, number);
	return hashmap_put(latest, history_key(history, tid), &all->entries[number]);
}

static int replay_membership(struct history *history, struct hashmap *latest,
			     const struct journal_membership *record)
{
	struct membership_entry *entry = hashmap_get(latest, history_key(history, record->tid));

	/* The cgroup was read after the fork's record, so a move of the process since then must come on top.
	 */
	if (record->change == MEMBERSHIP_FORK && entry && !entry->record) {
		entry->record = record;
		return 0;
	}
	return add_entry(history, latest, record->tid, record->header.time, record);
}

int history_index_memberships(struct history *history)
{
	const struct record_list *events = &history->events;
	struct memberships *all = &history->memberships;
	CLEANUP(hashmap_done) struct hashmap latest = {0};
	size_t records = 0, forks = 0;
	int r = 0;

	for (size_t i = 0; i < events->count; i++) {
		records += events->records[i]->type == JOURNAL_MEMBERSHIP;
		forks += events->records[i]->type == JOURNAL_FORK;
	}
	if (!records)
		return 0;
	all->entries = calloc(records + forks + 1, sizeof(*all->entries));
	if (!all->entries || !timeline_allocate(&all->by_tid, records + forks) ||
	    !timeline_allocate(&all->moves_by_pid, records))
		return -ENOMEM;
	for (size_t i = 0; i < events->count && r >= 0; i++) {
		const struct journal_header *record = events->records[i];

		if (record->type == JOURNAL_MEMBERSHIP)
			r = replay_membership(history, &latest, (const void *)record);
		else if (record->type == JOURNAL_FORK)
			r = add_entry(history, &latest, ((const struct journal_task *)record)->tid,
				      record->time, NULL);
	}
	timeline_sort(&all->by_tid);
	timeline_sort(&all->moves_by_pid);
	return r;
}

struct membership_source history_membership_source(const struct history *history, int32_t tid, uint64_t time,
						   struct time_span *span)
{
	const struct memberships *all = &history->memberships;
	const struct timeline_entry *own = timeline_find(&all->by_tid, tid, time, span);
	const struct journal_membership *record = own ? all->entries[own->number].record : NULL;

	if (!record)
		return (struct membership_source){0};

	const struct timeline_entry *move = timeline_find(&all->moves_by_pid, record->pid, time, span);

	return (struct membership_source){own->number, move ? MAX(own->number, move->number) : own->number};
}

struct membership history_membership(const struct history *history, int32_t tid, uint64_t time,
				     struct time_span *span)
{
	const struct membership_entry *entries = history->memberships.entries;
	struct trust trust = history_trust(history, time);
	struct membership_source source = {0};
	struct time_span held = {0, TIME_NEVER};

	if (!trust.doubt)
		source = history_membership_source(history, tid, trusted_time(history, &trust, time), &held);
	if (!trust_covers(&trust, held, time))
		source.ids = 0;
	if (span)
		*span = trust.span;
	if (!source.ids || vouched_at(entries[source.ids].time) < trust.floor)
		return (struct membership){0};

	const struct journal_membership *own = entries[source.ids].record;
	uint64_t id = entries[source.cgroup].record->cgroup_id;
	const struct journal_cgroup *cgroup = hashmap_get(&history->cgroups_by_id, history_key(history, id));

	return (struct membership){cgroup ? cgroup->path : NULL, id, own->ns_pid, own->ns_tid};
}

const char *history_cgroup_path(const struct history *history, size_t index)
{
	const struct record_list *cgroups = &history->cgroups;

	return index < cgroups->count ? ((const struct journal_cgroup *)cgroups->records[index])->path : NULL;
}
