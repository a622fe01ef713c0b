/* Finds what is intact in an archive that has no sound index, in one pass. */
#include <inttypes.h>

#include "common/base/io.h"
#include "common/format/archive/reader.h"

#define WINDOW_SIZE (4 * FRAME_STORED_MAX)
/* A file with no member this near its start is someone else's. */
#define FIRST_MEMBER_WITHIN MIB

static const uint32_t frame_magic = ZSTD_MAGICNUMBER;

struct scan {
	struct archive *archive;
	uint64_t position;
	uint64_t first_damage; /* UINT64_MAX if none */
	bool damage_inside;    /* something intact follows it, so it is not just where the file was cut */
	bool ended;            /* it met the end of the tar stream */
	int failure;
	uint64_t window_start;
	size_t window_size;
	uint8_t window[WINDOW_SIZE];
	uint8_t content[ARCHIVE_FRAME_SIZE];
};

/* The bytes at the scan's position: enough for a frame and the next one's magic, unless the file ends. */
static const uint8_t *peek(struct scan *scan, size_t *available)
{
	uint64_t left = scan->archive->size - scan->position;

	*available = MIN(left, FRAME_STORED_MAX + sizeof(frame_magic));
	if (!range_fits(scan->position - scan->window_start, *available, scan->window_size)) {
		int r;

		scan->window_start = scan->position;
		scan->window_size = MIN(left, WINDOW_SIZE);
		if ((r = pread_all(scan->archive->fd, scan->window, scan->window_size, scan->position)) < 0) {
			scan->failure = r;
			*available = scan->window_size = 0;
		}
	}
	return scan->window + (scan->position - scan->window_start);
}

/* How many bytes lie before the next magic number, or may be passed without missing one. */
static size_t distance_to_magic(const uint8_t *bytes, size_t available)
{
	const uint8_t *next;

	if (available <= sizeof(frame_magic))
		return available;
	next = memmem(bytes + 1, available - 1, &frame_magic, sizeof(frame_magic));
	return next ? (size_t)(next - bytes) : available - (sizeof(frame_magic) - 1);
}

static bool unpack(struct scan *scan, const uint8_t *bytes, size_t stored, size_t content)
{
	return frame_decompress(SLIST_FIRST(&scan->archive->unpackers)->context, bytes, stored, scan->content,
				content) == 0;
}

static void note_damage(struct scan *scan)
{
	scan->first_damage = MIN(scan->first_damage, scan->position);
}

static void take_frame(struct scan *scan, const uint8_t *bytes, size_t stored)
{
	struct index_frame frame = {.size = stored, .hash = frame_hash(bytes, stored)};

	if (scan->archive->frame_count >= ARCHIVE_FRAMES_MAX)
		scan->failure = -EFBIG;
	else if (archive_note_frame(scan->archive, scan->position, frame) < 0)
		scan->failure = -ENOMEM;
	scan->damage_inside = scan->first_damage != UINT64_MAX;
	scan->position += stored;
}

/* Data frames are not numbered: past damage they count only if it surely took no more than one frame. */
static void take_data(struct scan *scan, struct member *member)
{
	while (!scan->failure && member->data_frames < data_frame_count(member->entry.size)) {
		size_t available, stored, content;
		const uint8_t *bytes = peek(scan, &available);

		if (!frame_measure(bytes, available, &stored, &content) ||
		    content != data_frame_size(member->entry.size, member->data_frames)) {
			note_damage(scan);
			return;
		}
		if (!unpack(scan, bytes, stored, content)) {
			note_damage(scan);
			if (distance_to_magic(bytes, available) != stored)
				return;
		}
		take_frame(scan, bytes, stored);
		member->data_frames++;
	}
}

/* Takes the member or the end of the tar stream that starts here, if one does. */
static bool take_entry(struct scan *scan, const uint8_t *bytes, size_t available)
{
	static const uint8_t end[TAR_END_SIZE];
	struct archive *archive = scan->archive;
	struct index_member entry;
	size_t stored, content;

	/* The small bound keeps a file full of magic numbers from costing a frame's work for each. */
	if (!frame_measure(bytes, MIN(available, ZSTD_COMPRESSBOUND(TAR_END_SIZE)), &stored, &content) ||
	    content > TAR_END_SIZE || !unpack(scan, bytes, stored, content))
		return false;
	if (content == TAR_END_SIZE && memcmp(scan->content, end, sizeof(end)) == 0 &&
	    archive->member_count) {
		/* A member's last frame may look the same, but another frame follows that. */
		scan->ended = available < stored + sizeof(frame_magic) ||
			      memcmp(bytes + stored, &frame_magic, sizeof(frame_magic)) != 0;
		take_frame(scan, bytes, stored);
		return true;
	}
	if (content != ARCHIVE_BLOCK_SIZE || !tar_header_parse(scan->content, scan->position, &entry))
		return false;
	scan->failure = archive->member_count < ARCHIVE_MEMBERS_MAX ? archive_note_member(archive, &entry, 0)
								    : -EFBIG;
	if (!scan->failure) {
		take_frame(scan, bytes, stored);
		take_data(scan, &archive->members[archive->member_count - 1]);
	}
	return true;
}

static void describe_damage(const struct scan *scan)
{
	struct archive *archive = scan->archive;
	const struct member *last = &archive->members[archive->member_count - 1];
	size_t size = sizeof(archive->damage), used;
	char *text = archive->damage;

	if (!scan->ended)
		used = snprintf(text, size, "the file is cut off at byte %" PRIu64 ", %s %s", archive->size,
				last->data_frames < data_frame_count(last->entry.size) ? "inside" : "after",
				last->entry.name);
	else if (archive->size - scan->position < index_size(archive->member_count, archive->frame_count))
		used = snprintf(text, size, "the file is cut off at byte %" PRIu64 ", inside its index",
				archive->size);
	else
		used = snprintf(text, size, "the file's index is damaged");
	if (scan->damage_inside)
		snprintf(text + used, size - used, "; there is also damage at byte %" PRIu64,
			 scan->first_damage);
}

static int refuse(struct scan *scan, struct error *error)
{
	const uint8_t *bytes;
	size_t available;

	scan->position = scan->window_start = scan->window_size = 0;
	bytes = peek(scan, &available);
	if (memcmp(bytes, &frame_magic, MIN(available, sizeof(frame_magic))) != 0)
		return error_set(error, -EMEDIUMTYPE, "not a Lookback snapshot");
	if (available < ARCHIVE_BLOCK_SIZE && ZSTD_isError(ZSTD_findFrameCompressedSize(bytes, available)))
		return error_set(error, -EBADMSG, "the file is cut off at byte %zu, before its first member",
				 available);
	return error_set(error, -EMEDIUMTYPE, "a zstd file, but not a Lookback snapshot");
}

int archive_scan(struct archive *archive, struct error *error)
{
	CLEANUP(freep) struct scan *scan = calloc(1, sizeof(*scan));

	if (!scan)
		return error_set(error, -ENOMEM, "%m");
	scan->archive = archive;
	scan->first_damage = UINT64_MAX;
	while (!scan->failure && !scan->ended && scan->position < archive->size &&
	       (archive->member_count || scan->position < FIRST_MEMBER_WITHIN)) {
		size_t available;
		const uint8_t *bytes = peek(scan, &available);

		if (!take_entry(scan, bytes, available)) {
			note_damage(scan);
			scan->position += distance_to_magic(bytes, available);
		}
	}
	if (scan->failure == -EFBIG)
		return error_set(error, -EFBIG, "the file has more than %d members or %d frames",
				 ARCHIVE_MEMBERS_MAX, ARCHIVE_FRAMES_MAX);
	if (scan->failure == -ENOMEM || (scan->failure && !archive->member_count))
		return error_set(error, scan->failure, "cannot read the file: %m");
	if (!archive->member_count)
		return refuse(scan, error);
	if (scan->failure)
		snprintf(archive->damage, sizeof(archive->damage),
			 "the file cannot be read past byte %" PRIu64 ": %s", scan->position,
			 strerror(-scan->failure));
	else
		describe_damage(scan);
	return 0;
}
