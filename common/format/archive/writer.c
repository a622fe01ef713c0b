#include "common/base/io.h"
#include "common/format/archive/format.h"

#define FLUSH_SIZE (256 * KIB)

struct archive_writer {
	int fd;
	int failure;
	uint64_t mtime, written; /* written counts what is pending too */
	ZSTD_CCtx *context;
	struct buffer pending;
	struct buffer members, frames; /* the tables of the index */
};

DEFINE_CLEANUP(ZSTD_CCtx *, ZSTD_freeCCtx)

static ZSTD_CCtx *context_new(int level)
{
	ZSTD_CCtx *context = ZSTD_createCCtx();

	if (context) {
		ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level);
		ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
	}
	return context;
}

/* Appends the first frame of data. */
static int compress_frame(ZSTD_CCtx *context, const uint8_t *data, size_t size, struct buffer *out)
{
	size_t padded_size = data_frame_size(size, 0), bound = ZSTD_compressBound(padded_size), stored;
	CLEANUP(freep) uint8_t *padded = NULL;

	if (size < padded_size) {
		if (!(padded = calloc(1, padded_size)))
			return -ENOMEM;
		data = memcpy(padded, data, size);
	}
	if (ARRAY_RESERVE(out->data, out->capacity, out->size + bound) < 0)
		return -ENOMEM;
	stored = ZSTD_compress2(context, out->data + out->size, bound, data, padded_size);
	if (ZSTD_isError(stored))
		return -ENOMEM;
	out->size += stored;
	return 0;
}

int archive_compress(const void *data, size_t size, int level, struct buffer *frames)
{
	CLEANUP(ZSTD_freeCCtxp) ZSTD_CCtx *context = context_new(level);
	size_t before = frames->size;

	if (!context)
		return -ENOMEM;
	for (size_t done = 0; done < size; done += ARCHIVE_FRAME_SIZE) {
		int r = compress_frame(context, (const uint8_t *)data + done, size - done, frames);

		if (r < 0) {
			frames->size = before;
			return r;
		}
	}
	return 0;
}

int archive_writer_new(int fd, uint64_t mtime, struct archive_writer **writer)
{
	CLEANUP(archive_writer_freep) struct archive_writer *made = calloc(1, sizeof(*made));

	if (!made || !(made->context = context_new(ARCHIVE_FAST_LEVEL)))
		return -ENOMEM;
	made->fd = fd;
	made->mtime = mtime;
	*writer = TAKE_PTR(made);
	return 0;
}

static int flush(struct archive_writer *writer)
{
	size_t size = writer->pending.size;

	writer->pending.size = 0;
	return write_all(writer->fd, writer->pending.data, size);
}

/* Enters the frame that the pending bytes hold from start on into the index. */
static int commit_frame(struct archive_writer *writer, size_t start)
{
	struct index_frame frame = {.size = writer->pending.size - start};

	frame.hash = frame_hash(writer->pending.data + start, frame.size);
	if (buffer_append(&writer->frames, &frame, sizeof(frame)) < 0)
		return -ENOMEM;
	writer->written += frame.size;
	return writer->pending.size >= FLUSH_SIZE ? flush(writer) : 0;
}

static int put_data(struct archive_writer *writer, const uint8_t *data, size_t size)
{
	for (size_t done = 0; done < size; done += ARCHIVE_FRAME_SIZE) {
		size_t start = writer->pending.size;
		int r = compress_frame(writer->context, data + done, size - done, &writer->pending);

		if (r < 0 || (r = commit_frame(writer, start)) < 0)
			return r;
	}
	return 0;
}

static int put_frames(struct archive_writer *writer, const uint8_t *frames, size_t size)
{
	for (size_t done = 0, stored; done < size; done += stored) {
		size_t start = writer->pending.size;
		int r;

		stored = ZSTD_findFrameCompressedSize(frames + done, size - done);
		if ((r = buffer_append(&writer->pending, frames + done, stored)) < 0 ||
		    (r = commit_frame(writer, start)) < 0)
			return r;
	}
	return 0;
}

static size_t member_count(const struct archive_writer *writer)
{
	return writer->members.size / sizeof(struct index_member);
}

static size_t frame_count(const struct archive_writer *writer)
{
	return writer->frames.size / sizeof(struct index_frame);
}

static int begin_member(struct archive_writer *writer, const char *name, uint64_t size)
{
	struct index_member member = {.size = size};
	uint8_t header[ARCHIVE_BLOCK_SIZE];

	if (writer->failure)
		return writer->failure;
	if (!member_name_is_valid(name))
		return -EINVAL;
	/* Two more frames: this header, and the end of the tar stream. */
	if (size > ARCHIVE_MEMBER_MAX || member_count(writer) >= ARCHIVE_MEMBERS_MAX ||
	    frame_count(writer) + data_frame_count(size) + 2 > ARCHIVE_FRAMES_MAX)
		return -EFBIG;
	snprintf(member.name, sizeof(member.name), "%s", name);
	if (buffer_append(&writer->members, &member, sizeof(member)) < 0)
		return writer->failure = -ENOMEM;
	tar_header_make(header, &member, writer->mtime, writer->written);
	return writer->failure = put_data(writer, header, sizeof(header));
}

int archive_add(struct archive_writer *writer, const char *name, const void *data, size_t size)
{
	int r = begin_member(writer, name, size);

	return r < 0 ? r : (writer->failure = put_data(writer, data, size));
}

static int measure_frames(const uint8_t *frames, size_t size, uint64_t *member_size)
{
	uint64_t total = 0;

	for (size_t done = 0, stored, content; done < size; done += stored) {
		if (total % ARCHIVE_FRAME_SIZE ||
		    !frame_measure(frames + done, size - done, &stored, &content))
			return -EBADMSG;
		if ((total += content) > ARCHIVE_MEMBER_MAX)
			return -EFBIG;
	}
	*member_size = total;
	return 0;
}

int archive_add_frames(struct archive_writer *writer, const char *name, const void *frames, size_t size)
{
	uint64_t member_size;
	int r = measure_frames(frames, size, &member_size);

	if (r < 0 || (r = begin_member(writer, name, member_size)) < 0)
		return r;
	return writer->failure = put_frames(writer, frames, size);
}

uint64_t archive_written(const struct archive_writer *writer)
{
	return writer->written;
}

static int put_index(struct archive_writer *writer)
{
	struct index_trailer trailer = {.member_count = member_count(writer),
					.frame_count = frame_count(writer)};
	size_t size = index_size(trailer.member_count, trailer.frame_count), start = writer->pending.size;
	struct index_header header = {.magic = INDEX_FRAME_MAGIC, .size = size - sizeof(header)};
	struct buffer *out = &writer->pending;

	memcpy(trailer.magic, INDEX_MAGIC, sizeof(trailer.magic));
	if (buffer_append(out, &header, sizeof(header)) < 0 ||
	    buffer_append(out, writer->members.data, writer->members.size) < 0 ||
	    buffer_append(out, writer->frames.data, writer->frames.size) < 0 ||
	    buffer_append(out, &trailer, sizeof(trailer)) < 0)
		return -ENOMEM;
	trailer.checksum = index_checksum(out->data + start, size);
	memcpy(out->data + out->size - sizeof(trailer), &trailer, sizeof(trailer));
	writer->written += size;
	return flush(writer);
}

int archive_finish(struct archive_writer *writer)
{
	static const uint8_t end[TAR_END_SIZE];
	int r = writer->failure;

	if (r == 0 && (r = put_data(writer, end, sizeof(end))) == 0)
		r = put_index(writer);
	writer->failure = r < 0 ? r : -EALREADY;
	return r;
}

void archive_writer_free(struct archive_writer *writer)
{
	if (!writer)
		return;
	ZSTD_freeCCtx(writer->context);
	buffer_done(&writer->pending);
	buffer_done(&writer->members);
	buffer_done(&writer->frames);
	free(writer);
}
