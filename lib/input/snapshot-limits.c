#include "lib/input/snapshot-limits.h"

#include <inttypes.h>

#include "common/base/text.h"
#include "common/format/journal/journal.h"

/* The manifest of 8,192 CPUs with CoreSight has about 350,000. Each costs jansson up to 250 bytes. */
enum { MANIFEST_VALUES_MAX = 500000 };
enum { RECORDS_INFLATION_MAX = 1000 };
/* Samples of a thread that spins on an unchanging stack of 60 KiB were measured to shrink 1,600 times. */
enum { STACK_BYTES_DISCOUNT = ARCHIVE_INFLATION_MAX / RECORDS_INFLATION_MAX };
/* Every real record has a time of its own, which no compression takes away. */
enum { RECORDS_PER_BYTE_MAX = 2, RECORDS_SLACK = 500000, RECORD_SIZE_MIN = 8 };

int snapshot_check_manifest(const struct buffer *text, struct error *error)
{
	size_t values = 0;
	bool quoted = false;

	for (size_t i = 0; i < text->size; i++) {
		uint8_t c = text->data[i];

		if (c == '\\')
			i++;
		else if (c == '"')
			quoted = !quoted;
		else if (!quoted)
			values += c == ',' || c == '[' || c == '{';
	}
	if (values <= MANIFEST_VALUES_MAX)
		return 0;
	return error_set(error, -EFBIG, MANIFEST_MEMBER " is over the limit of %d values",
			 MANIFEST_VALUES_MAX);
}

struct tally {
	uint64_t bytes, weighted_bytes;
	uint64_t records, records_max;
};

/* `layout` is NULL for the journal. */
typedef int member_visitor(struct archive *archive, const char *name, const struct perf_layout *layout,
			   struct tally *tally);

static int add_size(struct archive *archive, const char *name, const struct perf_layout *layout,
		    struct tally *tally)
{
	bool has_stacks = layout && layout->sample_type & PERF_SAMPLE_STACK_USER;
	uint64_t size = archive_member_size(archive, name);

	tally->bytes += size;
	tally->weighted_bytes += size / (has_stacks ? STACK_BYTES_DISCOUNT : 1);
	return 0;
}

/* Ends where the reading of the member will: at the first damage. Records are aligned, so no size is split.
 */
static int count_records(struct archive *archive, const char *name, const struct perf_layout *layout,
			 struct tally *tally)
{
	CLEANUP(blob_freep) struct blob *member = NULL;
	int r = archive_member(archive, name, &member);

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	for (uint64_t at = 0; range_fits(at, RECORD_SIZE_MIN, member->size);) {
		uint64_t start = at, end = MIN(align_up(at + 1, ARCHIVE_FRAME_SIZE), member->size);

		if (tally->records > tally->records_max || blob_load(member, start, end - start) < 0)
			break;
		for (; range_fits(at, RECORD_SIZE_MIN, end); tally->records++) {
			const void *record = member->data + at;
			uint32_t size = layout ? ((const struct perf_event_header *)record)->size
					       : ((const uint32_t *)record)[1];

			at = size && size % RECORD_SIZE_MIN == 0 ? at + size : member->size;
		}
		blob_unload(member, start, end - start);
	}
	return 0;
}

static int visit_members(struct archive *archive, const struct manifest *manifest, member_visitor *visit,
			 struct tally *tally)
{
	int r = visit(archive, JOURNAL_MEMBER, NULL, tally);
	char name[32];

	for (const struct cpu_info *cpu = manifest->cpus; cpu < manifest->cpus + manifest->cpu_count; cpu++)
		for (enum stream_kind kind = STREAM_EVENTS; kind < STREAM_KINDS && r >= 0; kind++)
			if (cpu->streams[kind].present)
				r = visit(archive, stream_member(name, cpu->cpu, kind),
					  &manifest->layouts[kind], tally);
	return r;
}

int snapshot_check_records(struct archive *archive, const struct manifest *manifest, struct error *error)
{
	uint64_t file_size = archive_size(archive);
	struct tally tally = {.records_max = RECORDS_SLACK + RECORDS_PER_BYTE_MAX * file_size};
	int r = visit_members(archive, manifest, add_size, &tally);

	if (tally.weighted_bytes > ARCHIVE_INFLATION_SLACK + RECORDS_INFLATION_MAX * file_size)
		return error_set(error, -EFBIG,
				 "its records unpack to %s, over the limit of %d times its size",
				 TEXT_SIZE(tally.bytes), RECORDS_INFLATION_MAX);
	if (r >= 0 && tally.bytes / RECORD_SIZE_MIN > tally.records_max)
		r = visit_members(archive, manifest, count_records, &tally);
	if (tally.records > tally.records_max)
		return error_set(error, -EFBIG,
				 "it is over the limit of %" PRIu64 " records for a file of %s",
				 tally.records_max, TEXT_SIZE(file_size));
	return r < 0 ? error_set(error, r, "%m") : 0;
}
