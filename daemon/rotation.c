#include "daemon/rotation.h"

/* What a file is to one rotation. */
enum group {
	GROUP_OWN = 1,        /* of the automatic trigger that is writing */
	GROUP_SUPERSEDED = 2, /* of another trigger, which has a newer one */
	GROUP_LATEST = 4,     /* the newest of another trigger */
	GROUP_REQUESTED = 8,
	GROUP_CRASH = 16,
	GROUP_ANY = 31,
};

/* How much is to be deleted. */
struct excess {
	uint64_t files, bytes;
};

struct pass {
	const struct rotation *rotation;
	struct snapshot_list *list; /* a file that has gone has no name */
	uint64_t lacking;
	size_t removed;
};

static enum group group_of(const struct pass *pass, size_t index)
{
	const struct snapshot_list *list = pass->list;
	const char *reason = list->entries[index].name.reason;

	if (!startswith(reason, AUTOMATIC_PREFIX))
		return streq(reason, KERNEL_CRASH) ? GROUP_CRASH : GROUP_REQUESTED;
	if (streq(reason, pass->rotation->reason))
		return GROUP_OWN;
	while (++index < list->count)
		if (streq(list->entries[index].name.reason, reason))
			return GROUP_SUPERSEDED;
	return GROUP_LATEST;
}

static bool is_in(const struct pass *pass, size_t index, unsigned groups)
{
	return *pass->list->entries[index].file && (group_of(pass, index) & groups);
}

static struct excess excess_of(const struct pass *pass, unsigned groups, struct quota quota)
{
	uint64_t files = 0, bytes = pass->rotation->coming;

	for (size_t i = 0; i < pass->list->count; i++) {
		if (is_in(pass, i, groups)) {
			files++;
			bytes += pass->list->entries[i].size;
		}
	}
	return (struct excess){quota.max_files ? saturating_sub(files, quota.max_files) : 0,
			       quota.max_use ? saturating_sub(bytes, quota.max_use) : 0};
}

/* 0 if there is none. */
static size_t newest_in(const struct pass *pass, unsigned groups)
{
	size_t index = saturating_sub(pass->list->count, 1);

	while (index && !is_in(pass, index, groups))
		index--;
	return index;
}

/* Freed space is counted and not asked for again, since some file systems report it late. */
static struct excess remove_before(struct pass *pass, size_t end, unsigned groups, struct excess excess)
{
	const struct rotation *rotation = pass->rotation;

	for (size_t i = 0; i < end; i++) {
		struct snapshot_entry *entry = &pass->list->entries[i];

		if (!excess.files && !excess.bytes && !pass->lacking && (!rotation->forced || pass->removed))
			break;
		if (!is_in(pass, i, groups) || !rotation->remove(rotation->context, entry))
			continue;
		*entry->file = '\0';
		pass->removed++;
		pass->lacking = saturating_sub(pass->lacking, entry->allocated);
		excess.files = saturating_sub(excess.files, 1);
		excess.bytes = saturating_sub(excess.bytes, entry->size);
	}
	return excess;
}

size_t rotation_run(const struct rotation *rotation, struct snapshot_list *ours)
{
	const unsigned manual = GROUP_REQUESTED | GROUP_CRASH;
	struct pass pass = {.rotation = rotation, .list = ours, .lacking = rotation->lacking};
	struct excess all = excess_of(&pass, GROUP_ANY, rotation->store), own;

	if (startswith(rotation->reason, AUTOMATIC_PREFIX)) {
		own = excess_of(&pass, GROUP_OWN, rotation->share);
		remove_before(&pass, newest_in(&pass, GROUP_OWN), GROUP_OWN,
			      (struct excess){MAX(all.files, own.files), MAX(all.bytes, own.bytes)});
		return pass.removed;
	}

	/* The others go only as they would in a store without any automatic snapshot. */
	own = excess_of(&pass, manual, rotation->store);
	remove_before(
		&pass, ours->count, GROUP_SUPERSEDED,
		(struct excess){saturating_sub(all.files, own.files), saturating_sub(all.bytes, own.bytes)});
	remove_before(&pass, newest_in(&pass, GROUP_ANY), GROUP_LATEST, (struct excess){0});
	own = remove_before(&pass, newest_in(&pass, manual), GROUP_REQUESTED, own);
	remove_before(&pass, newest_in(&pass, manual), GROUP_CRASH, own);
	return pass.removed;
}
