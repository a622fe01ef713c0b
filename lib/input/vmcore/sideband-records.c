#include "lib/input/vmcore/sideband-records.h"

#include "common/elf/filter-event.h"
#include "common/format/journal/cgroup-event.h"
#include "common/format/journal/perf-journal.h"

static const struct perf_layout layout = {.sample_type = MODULE_SAMPLE_TYPE & ~PERF_SAMPLE_RAW,
					  .sample_id_all = true};

static int note_loss(struct buffer *journal, uint64_t since)
{
	struct journal_span lost = {{JOURNAL_LOST, sizeof(lost), since}, .until = TIME_NEVER, .cpu = -1};

	return buffer_append(journal, &lost, sizeof(lost));
}

static int convert_record(const struct perf_event_header *record,
			  const struct module_tracepoints *tracepoints, struct buffer *journal)
{
	struct journal_module module;

	if (record->type == PERF_RECORD_LOST)
		return -EBADMSG;
	if (record->type != PERF_RECORD_SAMPLE)
		return perf_record_to_journal(&layout, record, journal);

	int r = cgroup_event_to_journal(record, journal);

	if (r == 0)
		r = filter_event_to_journal(record, journal);
	if (r != 0)
		return r;
	return module_tracepoints_parse(tracepoints, record, &module) < 0
		       ? -EBADMSG
		       : buffer_append(journal, &module, sizeof(module));
}

static uint64_t time_of(const struct perf_event_header *record)
{
	struct perf_origin origin;

	return perf_parse_origin(&layout, record, &origin) < 0 ? 0 : origin.time;
}

/* No rescan follows a loss here, so the first lasts to the end. */
static int convert(const struct ring_image *ring, const struct buffer *records, size_t offset,
		   const struct module_tracepoints *tracepoints, struct buffer *journal)
{
	const struct perf_event_header *record;
	bool full = ring->header.data_head - ring->header.data_tail + SIDEBAND_RECORD_ROOM > ring->size;
	uint64_t previous = 0, lost_since = TIME_NEVER;
	int r;

	while ((r = perf_record_next(records->data, records->size, &offset, &record)) > 0) {
		r = convert_record(record, tracepoints, journal);
		if (r == -ENOMEM)
			return r;
		/* A loss before the first record is one that the recorder knew of. */
		if (r < 0 && previous)
			lost_since = MIN(lost_since, previous);
		if (!full || records->size - offset >= SIDEBAND_RECORD_ROOM || !previous)
			previous = time_of(record);
	}
	if (r < 0 || full)
		lost_since = MIN(lost_since, previous);
	return lost_since == TIME_NEVER ? 0 : note_loss(journal, lost_since);
}

static int read_newest(const struct ring_image *ring, uint64_t size, struct buffer *records)
{
	size_t start = (ring->header.data_head - size) % ring->size;

	if (size > ring->size || ring_image_run(ring, start) < size)
		return -ENODATA;
	return ring_image_append(ring, start, size, records);
}

int sideband_records_undrained(const struct ring_image *ring, const struct module_tracepoints *tracepoints,
			       struct buffer *journal)
{
	CLEANUP(buffer_done) struct buffer records = {0};
	int r = read_newest(ring, ring->header.data_head - ring->header.data_tail, &records);

	return r < 0 ? r : convert(ring, &records, 0, tracepoints, journal);
}

/*
 * The oldest bytes are the rest of some record, and nothing marks where the next begins. Returns the first
 * offset from which records lead exactly to the end.
 */
static int find_boundary(const struct buffer *records, size_t *boundary)
{
	size_t slots = records->size / 8, first = slots;
	CLEANUP(freep) bool *leads_to_end = calloc(slots + 1, sizeof(*leads_to_end));

	if (!leads_to_end)
		return -ENOMEM;
	leads_to_end[slots] = true;
	for (size_t slot = slots; slot-- > 0;) {
		const struct perf_event_header *record;
		size_t next = 8 * slot;

		leads_to_end[slot] = perf_record_next(records->data, records->size, &next, &record) > 0 &&
				     record->type >= PERF_RECORD_MMAP &&
				     record->type <= PERF_RECORD_TEXT_POKE && leads_to_end[next / 8];
		first = leads_to_end[slot] ? slot : first;
	}
	*boundary = 8 * first;
	return 0;
}

int sideband_records_all(const struct ring_image *ring, const struct module_tracepoints *tracepoints,
			 struct buffer *journal, uint64_t *since)
{
	CLEANUP(buffer_done) struct buffer records = {0};
	const struct perf_event_header *record;
	/* A record in the making overwrites the oldest bytes before the head moves. */
	uint64_t sound = saturating_sub(ring->size, 2 * (uint64_t)SIDEBAND_RECORD_ROOM) & ~7ULL;
	uint64_t undrained = ring->header.data_head - ring->header.data_tail;
	size_t offset = 0;
	int r = read_newest(ring, MIN(ring->header.data_head, MAX(sound, undrained)), &records);

	*since = 0;
	if (r >= 0 && records.size < ring->header.data_head) {
		r = find_boundary(&records, &offset);
		/* The first may only look like a record. */
		if (r >= 0 && perf_record_next(records.data, records.size, &offset, &record) <= 0)
			r = -ENODATA;

		size_t next = offset;

		if (r >= 0 && (perf_record_next(records.data, records.size, &next, &record) <= 0 ||
			       !(*since = time_of(record))))
			r = -ENODATA;
	}
	return r < 0 ? r : convert(ring, &records, offset, tracepoints, journal);
}
