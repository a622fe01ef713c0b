/* The journal as it would have been a moment after the crash. */
#include <xxhash.h>

#include "common/format/journal/journal-area.h"
#include "lib/input/vmcore/recovery.h"
#include "lib/input/vmcore/sideband-records.h"

/* All or nothing: a journal without its end would give stale mappings as current. */
static int read_area(struct vmcore *core, uint64_t address, struct buffer *journal)
{
	CLEANUP(buffer_done) struct buffer records = {0};
	const struct journal_header *record;
	struct journal_area area;
	size_t offset = 0;
	int r = vmcore_read(core, address, &area, sizeof(area));

	if (r < 0)
		return r;
	if (journal_area_length(area.state) > MIN(area.half_size, GIB))
		return -EBADMSG;
	/* Not filled with zeros, so that it takes memory only as far as the dump has it. */
	records.size = records.capacity = journal_area_length(area.state);
	if (!(records.data = malloc(records.size + 1)))
		return -ENOMEM;
	r = vmcore_read(core, address + journal_area_offset(&area, journal_area_active(area.state)),
			records.data, records.size);
	while (r >= 0 && (r = journal_next(records.data, records.size, &offset, &record)) > 0)
		;
	return r < 0 ? r : buffer_append(journal, records.data, records.size);
}

static int read_sideband_rings(struct recovery *recovery, bool all, struct buffer *records, uint64_t *horizon)
{
	const struct found_recorder *recorder = recovery->recorder;
	const struct module_tracepoints *tracepoints = &recorder->description.facts.tracepoints;
	size_t read = 0;

	for (const struct found_ring *ring = recorder->rings; ring < recorder->rings + recorder->ring_count;
	     ring++) {
		CLEANUP(ring_image_done) struct ring_image image = {0};
		uint64_t since = 0;

		if (ring->identity.role != MARK_SIDEBAND)
			continue;

		int r = ring_image_read(recovery->kernel->core, ring, false, &image);

		if (r >= 0)
			r = all ? sideband_records_all(&image, tracepoints, records, &since)
				: sideband_records_undrained(&image, tracepoints, records);
		if (r == -ENOMEM)
			return r;
		read += r >= 0;
		*horizon = MAX(*horizon, MAX(since, ring->identity.started_at));
	}
	return read < recorder->description.facts.sideband_rings ? -ENODATA : 0;
}

/* The same for a record as the kernel gave it and as the recorder journalled it. */
static uint64_t fingerprint(const struct journal_header *record)
{
	struct journal_map map;

	if (record->type != JOURNAL_MAP)
		return XXH3_64bits(record, record->size);
	map = *(const struct journal_map *)record;
	map.code_id = 0;
	return XXH3_64bits(&map, sizeof(map));
}

/* The recorder journals a batch before it gives the ring's room back, so the crash may have left both. */
static int add_new_records(struct recovery *recovery, struct buffer *records)
{
	struct buffer *journal = &recovery->parts.journal;
	CLEANUP(hashmap_done) struct hashmap known = {0};
	const struct journal_header *record;
	uint64_t oldest = TIME_NEVER;
	int r = 0;

	for (size_t offset = 0; journal_next(records->data, records->size, &offset, &record) > 0;)
		oldest = MIN(oldest, record->time);
	for (size_t offset = 0; r >= 0 && journal_next(journal->data, journal->size, &offset, &record) > 0;) {
		if (record->type == JOURNAL_MAP || record->type == JOURNAL_TEMPLATE)
			recovery->last_code_id =
				MAX(recovery->last_code_id, ((const struct journal_map *)record)->code_id);
		if (record->type == JOURNAL_CODE)
			recovery->last_code_id =
				MAX(recovery->last_code_id, ((const struct journal_code *)record)->id);
		if (record->time >= oldest)
			r = hashmap_put(&known, fingerprint(record), recovery);
	}
	for (size_t offset = 0; r >= 0 && journal_next(records->data, records->size, &offset, &record) > 0;) {
		struct journal_map *map = (struct journal_map *)record;

		if (hashmap_get(&known, fingerprint(record)))
			continue;
		if (record->type == JOURNAL_MAP && !(map->flags & MAP_FLAG_MUTABLE))
			map->code_id = ++recovery->last_code_id;
		r = buffer_append(journal, record, record->size);
	}
	return r;
}

static int add_span(struct buffer *journal, enum journal_type type, int cpu, struct time_span span)
{
	struct journal_span record = {{type, sizeof(record), span.from}, .until = span.until, .cpu = cpu};

	return buffer_append(journal, &record, sizeof(record));
}

static int add_pauses(struct recovery *recovery)
{
	const struct found_recorder *recorder = recovery->recorder;
	int r = 0;

	for (const struct found_ring *ring = recorder->rings;
	     r >= 0 && ring < recorder->rings + recorder->ring_count; ring++)
		if (ring->identity.role == MARK_TRACE && ring->paused_until > ring->paused_from)
			r = add_span(&recovery->parts.journal, JOURNAL_PAUSE, ring->identity.cpu,
				     (struct time_span){ring->paused_from, ring->paused_until});
	return r;
}

/* The recorder drains each ring within milliseconds, so one that is missing hides only what came last. */
static int admit_missing_rings(struct recovery *recovery, uint64_t horizon)
{
	const struct buffer *journal = &recovery->parts.journal;
	const struct journal_header *record;
	uint64_t newest = 0;

	for (size_t offset = 0; journal_next(journal->data, journal->size, &offset, &record) > 0;)
		if (record->type != JOURNAL_CODE && record->type != JOURNAL_PAUSE)
			newest = MAX(newest, record->time);

	struct time_span lost = {MAX(horizon, saturating_sub(newest, 100 * NSEC_PER_MSEC)), TIME_NEVER};
	int r = add_span(&recovery->parts.journal, JOURNAL_LOST, -1, lost);

	return r < 0 ? r
		     : manifest_warn(recovery_manifest(recovery),
				     "the dump lacks the last records of tasks and code");
}

static int warn_of_no_journal(struct recovery *recovery)
{
	return manifest_warn(
		recovery_manifest(recovery),
		"the code of programs and the names of most tasks are unknown: %s",
		recovery->recorder->description.facts.journal_id
			? "the journal is missing from the dump, or damaged"
			: "the recorder had no BPF, so its journal was in memory that dumps leave out");
}

int recovery_add_journal(struct recovery *recovery)
{
	struct buffer *journal = &recovery->parts.journal;
	struct journal_header horizon = {JOURNAL_HORIZON, sizeof(horizon), 0};
	CLEANUP(buffer_done) struct buffer records = {0};
	int r = read_area(recovery->kernel->core, recovery->recorder->journal, journal);
	bool without = r < 0;

	if (r == -ENOMEM || (without && (r = warn_of_no_journal(recovery)) < 0))
		return r;
	r = read_sideband_rings(recovery, without, &records, &horizon.time);
	if (r == -ENODATA)
		r = admit_missing_rings(recovery, horizon.time);
	if (r >= 0 && without)
		r = buffer_append(journal, &horizon, sizeof(horizon));
	if (r >= 0)
		r = add_new_records(recovery, &records);
	return r < 0 ? r : add_pauses(recovery);
}
