#include "lib/input/perf/file.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "common/base/io.h"
#include "common/base/text.h"

#define MAGIC "PERFILE2"
#define SWAPPED_MAGIC "2ELIFREP"

enum { MAGIC_SIZE = 8, PIPE_HEADER_SIZE = 16, RECORD_MAX = 65536, ATTR_SIZE_MAX = 4096 };

struct section {
	uint64_t offset, size;
};

struct file_header {
	char magic[MAGIC_SIZE];
	uint64_t size, attr_size;
	struct section attrs, data, event_types;
	uint64_t features[4]; /* the oldest files end before this */
};

struct reader {
	struct perf_file *file;
	const struct perf_visitor *visitor;
	int fd;
	uint64_t size;

	uint64_t window_start, window_size;
	uint8_t window[4 * RECORD_MAX];
	ZSTD_DCtx *zstd;
	size_t inflated_size; /* the start of a record that the next compressed one goes on with */
	uint8_t inflated[4 * RECORD_MAX];
	uint64_t record[RECORD_MAX / sizeof(uint64_t)];
};

static void reader_free(struct reader *reader)
{
	ZSTD_freeDCtx(reader->zstd);
	free(reader);
}
DEFINE_CLEANUP(struct reader *, reader_free)

static int reader_new(struct perf_file *file, int fd, const struct perf_visitor *visitor,
		      struct reader **reader)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return negative_errno();
	if (!(*reader = calloc(1, sizeof(**reader))))
		return -ENOMEM;
	(*reader)->file = file;
	(*reader)->visitor = visitor;
	(*reader)->fd = fd;
	(*reader)->size = (uint64_t)status.st_size;
	return 0;
}

/* The first cause is the one to tell. */
static int stop(struct reader *reader, const char *why, uint64_t position)
{
	if (!reader->file->cut.text[0])
		error_set(&reader->file->cut, -EBADMSG, "%s at byte %" PRIu64 ": what follows is lost", why,
			  position);
	return 0;
}

static int skip_if_malformed(struct reader *reader, int result)
{
	reader->file->malformed += result == -EBADMSG;
	return result == -EBADMSG ? 0 : result;
}

static int add_attr_record(struct perf_header *header, const uint8_t *body, size_t size)
{
	if (size < PERF_ATTR_SIZE_VER0)
		return -EBADMSG;

	size_t attr_size = MAX(((const uint32_t *)body)[1], (uint32_t)PERF_ATTR_SIZE_VER0);

	if (attr_size > size)
		return -EBADMSG;
	return perf_header_add_event(header, body, attr_size, body + attr_size,
				     (size - attr_size) / sizeof(uint64_t));
}

static int take_record(struct reader *reader)
{
	const struct perf_event_header *record = (const void *)reader->record;
	struct perf_header *header = &reader->file->header;
	const uint8_t *body = (const uint8_t *)(record + 1);
	size_t size = record->size - sizeof(*record);

	switch (record->type) {
	case TOOL_RECORD_ATTR:
		return add_attr_record(header, body, size);
	case TOOL_RECORD_BUILD_ID:
		return perf_header_add_build_ids(header, (const uint8_t *)record, record->size);
	case TOOL_RECORD_ID_INDEX:
		return perf_header_add_id_index(header, body, size);
	case TOOL_RECORD_FEATURE:
		return size < 8 ? -EBADMSG
				: perf_header_add_feature(header, reader->record[1], body + 8, size - 8);
	default:
		return reader->visitor->record(reader->visitor->context, record);
	}
}

/* Returns -EILSEQ if the records cannot be told apart. */
static int take_inflated(struct reader *reader)
{
	struct perf_event_header header;
	size_t at = 0;

	for (; reader->inflated_size - at >= sizeof(header); at += header.size) {
		memcpy(&header, reader->inflated + at, sizeof(header));
		if (header.size < sizeof(header))
			return -EILSEQ;
		if (header.size > reader->inflated_size - at)
			break;
		if (++reader->file->inflated_records >
		    PERF_RECORDS_SLACK + PERF_RECORDS_PER_BYTE * reader->file->deflated)
			return -E2BIG;
		memcpy(reader->record, reader->inflated + at, header.size);

		int r = skip_if_malformed(reader, take_record(reader));

		if (r < 0)
			return r;
	}
	reader->inflated_size -= at;
	memmove(reader->inflated, reader->inflated + at, reader->inflated_size);
	return 0;
}

/* All the compressed records of a file make up one zstd stream. */
static int inflate(struct reader *reader, const uint8_t *bytes, size_t size)
{
	struct perf_file *file = reader->file;
	ZSTD_inBuffer in = {bytes, size, 0};
	int r = 0;

	if (!reader->zstd && !(reader->zstd = ZSTD_createDCtx()))
		return -ENOMEM;
	file->deflated += size;
	for (bool full = false; r >= 0 && (in.pos < in.size || full);) {
		ZSTD_outBuffer out = {reader->inflated, sizeof(reader->inflated), reader->inflated_size};
		size_t result = ZSTD_decompressStream(reader->zstd, &out, &in);

		if (ZSTD_isError(result))
			return ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation ? -ENOMEM : -EILSEQ;
		file->inflated += out.pos - reader->inflated_size;
		if (file->inflated >
		    MIN(PERF_INFLATED_MAX, PERF_INFLATION_SLACK + PERF_INFLATION_MAX * file->deflated))
			return -EOVERFLOW;
		reader->inflated_size = out.pos;
		full = out.pos == out.size;
		r = take_inflated(reader);
	}
	return r;
}

static int take_compressed(struct reader *reader, uint32_t type, const uint8_t *body, size_t size)
{
	uint64_t used;

	if (type == TOOL_RECORD_COMPRESSED)
		return inflate(reader, body, size);
	if (size < sizeof(used))
		return -EILSEQ;
	memcpy(&used, body, sizeof(used));
	return used > size - sizeof(used) ? -EILSEQ : inflate(reader, body + sizeof(used), used);
}

/* Two kinds of record are followed by bytes that their size leaves out. Sets *extra to how many. */
static int take_with_payload(struct reader *reader, struct section rest, uint64_t *extra)
{
	const struct {
		struct perf_event_header header;
		uint64_t size, offset, tsc;
		int32_t ring, tid, cpu, reserved;
	} *aux = (const void *)reader->record;

	if (aux->header.type == TOOL_RECORD_TRACING_DATA) {
		*extra = align_up((uint32_t)aux->size, 8);
		return aux->header.size < sizeof(aux->header) + sizeof(uint32_t) ? -EILSEQ : 0;
	}
	if (aux->header.size < sizeof(*aux))
		return -EILSEQ;
	*extra = aux->size;

	const struct perf_aux_piece piece = {
		reader->fd, rest.offset, MIN(aux->size, rest.size), aux->offset, aux->tsc, aux->tid, aux->cpu,
	};

	return reader->visitor->aux(reader->visitor->context, &piece);
}

static int take_stored(struct reader *reader, const struct perf_event_header *header, const uint8_t *bytes,
		       struct section rest, uint64_t *extra)
{
	if (header->type == TOOL_RECORD_COMPRESSED || header->type == TOOL_RECORD_COMPRESSED2)
		return take_compressed(reader, header->type, bytes + sizeof(*header),
				       header->size - sizeof(*header));
	memcpy(reader->record, bytes, header->size);
	if (header->type == TOOL_RECORD_AUXTRACE || header->type == TOOL_RECORD_TRACING_DATA)
		return take_with_payload(reader, rest, extra);
	return take_record(reader);
}

/* Makes the window hold as much of the file from `position` as a record can take. */
static int slide_window(struct reader *reader, uint64_t position)
{
	if (position >= reader->window_start &&
	    MIN(position + RECORD_MAX, reader->size) <= reader->window_start + reader->window_size)
		return 0;
	reader->window_start = position;
	reader->window_size = MIN(sizeof(reader->window), reader->size - position);
	return pread_all(reader->fd, reader->window, reader->window_size, position);
}

/* With 2>&1, perf's last words follow its records down the pipe. */
static bool is_farewell(const uint8_t *bytes, uint64_t size)
{
	static const char words[] = "[ perf record: ";

	return size >= strlen(words) && size < KIB && memcmp(bytes, words, strlen(words)) == 0;
}

static int read_records(struct reader *reader, uint64_t position, uint64_t stated_end)
{
	const char *overrun = stated_end >= reader->size ? "the file is cut off" : "a record is malformed";
	uint64_t end = MIN(stated_end, reader->size);

	while (position < end) {
		struct perf_event_header header = {.size = sizeof(header)};
		uint64_t extra = 0;
		int r = slide_window(reader, position);

		if (r < 0)
			return r;

		const uint8_t *bytes = reader->window + (position - reader->window_start);

		if (is_farewell(bytes, end - position))
			break;
		if (end - position >= sizeof(header))
			memcpy(&header, bytes, sizeof(header));
		if (header.size > end - position)
			return stop(reader, overrun, position);

		struct section rest = {position + header.size, end - position - header.size};

		r = header.size < sizeof(header) ? -EILSEQ
						 : take_stored(reader, &header, bytes, rest, &extra);
		if (r == -EILSEQ)
			return stop(reader, "a record is malformed", position);
		if ((r = skip_if_malformed(reader, r)) < 0)
			return r;
		if (extra > rest.size)
			return stop(reader, overrun, end);
		position = rest.offset + extra;
	}
	return reader->inflated_size || stated_end > end ? stop(reader, "the file is cut off", end) : 0;
}

/* -ENODATA if the file ends first. */
static int read_section(const struct reader *reader, struct section section, struct buffer *content)
{
	if (!section.size)
		return 0;
	if (!range_fits(section.offset, section.size, reader->size))
		return -ENODATA;
	if (section.size > PERF_SECTION_MAX)
		return -EFBIG;

	int r = buffer_append(content, NULL, section.size);

	return r < 0 ? r : pread_all(reader->fd, content->data, section.size, section.offset);
}

static int read_events(struct reader *reader, const struct file_header *header)
{
	CLEANUP(buffer_done) struct buffer attrs = {0};
	uint64_t id_bytes = 0;
	struct section place;

	if (header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(place) || header->attr_size > ATTR_SIZE_MAX)
		return -EBADMSG;

	size_t attr_size = header->attr_size - sizeof(place);
	int r = read_section(reader, header->attrs, &attrs);

	for (size_t at = 0; r >= 0 && attrs.size - at >= header->attr_size; at += header->attr_size) {
		CLEANUP(buffer_done) struct buffer ids = {0};

		memcpy(&place, attrs.data + at + attr_size, sizeof(place));
		r = read_section(reader, place, &ids);
		id_bytes += ids.size;
		if (r >= 0 && id_bytes > PERF_IDS_MAX * sizeof(uint64_t))
			r = -EFBIG;
		if (r >= 0)
			r = perf_header_add_event(&reader->file->header, attrs.data + at, attr_size, ids.data,
						  ids.size / sizeof(uint64_t));
	}
	return r;
}

/* After the records comes a table with the place of each feature that the header has a bit for. */
static int read_features(struct reader *reader, const struct file_header *header)
{
	uint64_t entry = saturating_add(header->data.offset, header->data.size);

	for (unsigned feature = 0; feature < 8 * sizeof(header->features); feature++) {
		CLEANUP(buffer_done) struct buffer content = {0};
		struct section place;

		if (!(header->features[feature / 64] >> feature % 64 & 1))
			continue;
		if (!range_fits(entry, sizeof(place), reader->size))
			return stop(reader, "the file is cut off", reader->size);

		int r = pread_all(reader->fd, &place, sizeof(place), entry);

		entry += sizeof(place);
		if (r >= 0 && !range_fits(place.offset, place.size, reader->size))
			return stop(reader, "the file is cut off", reader->size);
		if (r >= 0 && perf_feature_is_used(feature) &&
		    (r = read_section(reader, place, &content)) >= 0)
			r = perf_header_add_feature(&reader->file->header, feature, content.data,
						    content.size);
		if ((r = skip_if_malformed(reader, r)) < 0)
			return r;
	}
	return 0;
}

static int read_file_mode(struct reader *reader, const struct file_header *header)
{
	int r = read_events(reader, header);

	if (r < 0)
		return r;
	if (header->data.size) {
		r = read_records(reader, header->data.offset,
				 saturating_add(header->data.offset, header->data.size));
		return r < 0 ? r : read_features(reader, header);
	}
	error_set(&reader->file->cut, -EBADMSG,
		  "perf did not finish the file: its newest records and its build ids are lost");
	return read_records(reader, header->data.offset, reader->size);
}

static int read_all(struct reader *reader)
{
	struct file_header header = {0};
	int r = pread_all(reader->fd, &header, PIPE_HEADER_SIZE, 0);

	if (r < 0)
		return r;
	if (memcmp(header.magic, MAGIC, MAGIC_SIZE) != 0)
		return -EPROTONOSUPPORT;
	if (header.size == PIPE_HEADER_SIZE)
		return read_records(reader, PIPE_HEADER_SIZE, reader->size);
	if (header.size < offsetof(struct file_header, features))
		return -EBADMSG;
	r = pread_all(reader->fd, &header, MIN(header.size, sizeof(header)), 0);
	return r < 0 ? r : read_file_mode(reader, &header);
}

static int explain(int code, struct error *error)
{
	switch (code) {
	case 0:
		return 0;
	case -EPROTONOSUPPORT:
		return error_set(error, code, "perf.data from a big-endian machine cannot be read");
	case -ENODATA:
		return error_set(error, code, "the file is cut off before the end of its perf.data header");
	case -EBADMSG:
		return error_set(error, code, "the perf.data header is malformed");
	case -EFBIG:
		return error_set(
			error, code,
			"the perf.data header is over a limit: %d events, %d ids, or %s in a section",
			PERF_EVENTS_MAX, PERF_IDS_MAX, TEXT_SIZE(PERF_SECTION_MAX));
	case -EOVERFLOW:
		return error_set(error, -EFBIG,
				 "its compressed records grow past the limit of %d times their size, or %s",
				 PERF_INFLATION_MAX, TEXT_SIZE(PERF_INFLATED_MAX));
	case -E2BIG:
		return error_set(error, -EFBIG,
				 "its compressed records are over the limit of %d for each byte",
				 PERF_RECORDS_PER_BYTE);
	default:
		return error_set(error, code, "%m");
	}
}

bool perf_file_has_magic(int fd)
{
	char magic[MAGIC_SIZE];

	return pread_all(fd, magic, sizeof(magic), 0) >= 0 &&
	       (memcmp(magic, MAGIC, MAGIC_SIZE) == 0 || memcmp(magic, SWAPPED_MAGIC, MAGIC_SIZE) == 0);
}

int perf_file_read(struct perf_file *file, int fd, const struct perf_visitor *visitor, struct error *error)
{
	CLEANUP(reader_freep) struct reader *reader = NULL;
	int r = reader_new(file, fd, visitor, &reader);

	if (r >= 0)
		r = read_all(reader);
	if (r >= 0 && !file->header.event_count)
		r = file->cut.text[0] ? -ENODATA : -EBADMSG;
	return explain(r, error);
}

int perf_file_read_more(struct perf_file *file, int fd, const struct perf_visitor *visitor,
			struct error *error)
{
	CLEANUP(reader_freep) struct reader *reader = NULL;
	int r = reader_new(file, fd, visitor, &reader);

	return explain(r < 0 ? r : read_records(reader, 0, reader->size), error);
}
