/* A journal: replayed, asked about all that its records name, and compacted. */
#include "tests/fuzz/fuzz.h"

enum { PATCH_SIZE = 32 };

static int touch_mapping(void *context UNUSED, const struct mapping *mapping)
{
	assert(strlen(mapping->map->name) < mapping->map->header.size);
	history_is_executable(context, mapping->map);
	return 0;
}

static void ask_about_address(const struct history *history, int32_t pid, uint64_t address, uint64_t time)
{
	uint8_t bytes[PATCH_SIZE] = {0};
	bool known[PATCH_SIZE] = {0};
	struct region region;

	if (time == TIME_NEVER || address > UINT64_MAX - PATCH_SIZE)
		return;
	history_find(history, pid, address, time, &region);
	/* Callers step from one region to the next, and would spin on one that does not hold the question. */
	assert(region.start <= address && address < region.end);
	assert(region.span.from <= time && time < region.span.until);
	if (region.mapping && pid == KERNEL_PID)
		history_patch(history, region.mapping, time, address, bytes, known, PATCH_SIZE, &region.span);
}

static void ask(const struct history *history, const struct journal_header *record, uint64_t time)
{
	const struct journal_task *task = (const void *)record;
	const struct journal_map *map = (const void *)record;
	struct time_span span;
	size_t count;

	if (record->type >= JOURNAL_PROCESS && record->type <= JOURNAL_EXIT) {
		const char *comm = history_comm(history, task->tid, time, &span);

		assert(!comm || strlen(comm) < COMM_SIZE);
		history_mappings(history, task->pid, history_life(history, task->pid, time), touch_mapping,
				 (void *)history);
	} else if (record->type == JOURNAL_MAP || record->type == JOURNAL_UNMAP) {
		ask_about_address(history, map->pid, map->start, time);
		ask_about_address(history, map->pid, map->start + map->size, time);
	} else if (record->type == JOURNAL_PLACEMENT) {
		const struct journal_placement *placement = (const void *)record;

		ask_about_address(history, placement->pid, placement->start, time);
		ask_about_address(history, placement->pid, history_placement_end(history, placement) - 1,
				  time);
	} else if (record->type == JOURNAL_POKE) {
		ask_about_address(history, KERNEL_PID, ((const struct journal_poke *)record)->address, time);
	} else if (record->type == JOURNAL_MEMBERSHIP && time != TIME_NEVER) {
		struct membership found = history_membership(
			history, ((const struct journal_membership *)record)->tid, time, &span);

		assert(!found.cgroup || strlen(found.cgroup) < JOURNAL_RECORD_MAX);
		assert(span.from <= time && time < span.until);
	} else if (record->type == JOURNAL_PAUSE) {
		history_pauses(history, ((const struct journal_span *)record)->cpu, &count);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(buffer_done) struct buffer compacted = {0};
	CLEANUP(history_freep) struct history *history = NULL, *again = NULL;
	const struct journal_header *record;
	uint64_t last_time = 0;
	int r = history_new(data, size, &history);

	for (size_t offset = 0; r >= 0 && journal_next(data, size, &offset, &record) > 0;
	     last_time = record->time) {
		ask(history, record, record->time);
		ask(history, record, last_time);
	}
	if (r >= 0)
		r = history_compact(history, last_time, &compacted);
	if (r >= 0)
		r = history_new(compacted.data, compacted.size, &again);
	assert(r == 0 && !history_damaged(again));
	return 0;
}
