/* A member as a blob: an anonymous mapping, into which frames are decompressed while loads hold them. */
#include <sys/mman.h>

#include "common/format/archive/reader.h"

/* Decoders load small neighbouring ranges one after another: this is a few frames for each thread. */
enum { IDLE_FRAMES_MAX = 64 };
/* Beyond the one that each of many readers keeps at hand. */
enum { SPARE_FRAMES = 16 };

enum slot_state { SLOT_EMPTY, SLOT_FILLING, SLOT_FULL, SLOT_DAMAGED };

/* One that is full and has no holders is on the archive's idle list. */
struct frame_slot {
	struct member_blob *owner;
	enum slot_state state;
	unsigned holders;
	uint32_t cost; /* the memory that it takes when full */
	TAILQ_ENTRY(frame_slot) idle;
};

struct member_blob {
	struct blob blob;
	struct archive *archive;
	const struct member *member;
	uint8_t *mapping;
	size_t mapping_size;
	struct frame_slot slots[];
};

static void discard(struct member_blob *blob, size_t frame)
{
	madvise(blob->mapping + frame * ARCHIVE_FRAME_SIZE, data_frame_size(blob->blob.size, frame),
		MADV_DONTNEED);
}

static void leave_idle_list(struct archive *archive, struct frame_slot *slot)
{
	TAILQ_REMOVE(&archive->idle, slot, idle);
	archive->idle_count--;
}

static bool is_all_zeros(const uint8_t *bytes, size_t size)
{
	return !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* Drops the lock meanwhile. */
static int fill(struct member_blob *blob, size_t frame)
{
	struct archive *archive = blob->archive;
	struct frame_slot *slot = &blob->slots[frame];
	uint8_t *content = blob->mapping + frame * ARCHIVE_FRAME_SIZE;
	size_t size = data_frame_size(blob->blob.size, frame);

	slot->owner = blob;
	slot->state = SLOT_FILLING;
	pthread_mutex_unlock(&archive->lock);

	int r = archive_read_frame(archive, blob->member->header_frame + 1 + frame, content, size);

	/* Rings and programs can have long runs of zeros, and discarded pages read the same. */
	if (r < 0 || is_all_zeros(content, size)) {
		discard(blob, frame);
		size = 0;
	}
	pthread_mutex_lock(&archive->lock);
	slot->cost = size;
	slot->state = r == 0 ? SLOT_FULL : SLOT_DAMAGED;
	pthread_cond_broadcast(&archive->filled);
	return r;
}

static int hold(struct member_blob *blob, size_t frame)
{
	struct frame_slot *slot = &blob->slots[frame];
	int r = 0;

	while (slot->state == SLOT_FILLING)
		pthread_cond_wait(&blob->archive->filled, &blob->archive->lock);
	if (slot->state == SLOT_DAMAGED)
		return -EBADMSG;
	if (slot->state == SLOT_EMPTY)
		r = fill(blob, frame);
	else if (!slot->holders)
		leave_idle_list(blob->archive, slot);
	if (r == 0 && slot->holders++ == 0)
		blob->archive->held_size += slot->cost;
	return r;
}

static void release(struct member_blob *blob, size_t first, size_t end)
{
	struct archive *archive = blob->archive;

	for (struct frame_slot *slot = blob->slots + first; slot < blob->slots + end; slot++) {
		if (--slot->holders == 0) {
			archive->held_size -= slot->cost;
			TAILQ_INSERT_TAIL(&archive->idle, slot, idle);
			archive->idle_count++;
		}
	}
	while (archive->idle_count > MAX((size_t)IDLE_FRAMES_MAX, archive->readers + SPARE_FRAMES)) {
		struct frame_slot *oldest = TAILQ_FIRST(&archive->idle);

		leave_idle_list(archive, oldest);
		discard(oldest->owner, oldest - oldest->owner->slots);
		oldest->state = SLOT_EMPTY;
	}
}

static int check_room(struct archive *archive)
{
	if (archive->held_size <= ARCHIVE_INFLATION_SLACK + ARCHIVE_INFLATION_MAX * archive->size)
		return 0;
	archive->overinflated = true;
	return -EFBIG;
}

static int member_load(struct blob *base, uint64_t offset, uint64_t size)
{
	struct member_blob *blob = (struct member_blob *)base;
	size_t first = offset / ARCHIVE_FRAME_SIZE, end = data_frame_count(offset + size), frame = first;
	int r = 0;

	if (end > blob->member->data_frames)
		return -EBADMSG;
	pthread_mutex_lock(&blob->archive->lock);
	while (frame < end && (r = check_room(blob->archive)) == 0 && (r = hold(blob, frame)) == 0)
		frame++;
	if (r < 0)
		release(blob, first, frame);
	pthread_mutex_unlock(&blob->archive->lock);
	return r;
}

/* Large members are read forwards, so one that is well into a frame is done with the frame before. */
static void pass_frame(struct member_blob *blob, uint64_t offset)
{
	size_t frame = offset / ARCHIVE_FRAME_SIZE;

	if (!frame || offset % ARCHIVE_FRAME_SIZE < ARCHIVE_FRAME_SIZE / 8)
		return;

	struct frame_slot *before = &blob->slots[frame - 1];

	if (before->state == SLOT_FULL && !before->holders) {
		TAILQ_REMOVE(&blob->archive->idle, before, idle);
		TAILQ_INSERT_HEAD(&blob->archive->idle, before, idle);
	}
}

static void member_unload(struct blob *base, uint64_t offset, uint64_t size)
{
	struct member_blob *blob = (struct member_blob *)base;

	pthread_mutex_lock(&blob->archive->lock);
	pass_frame(blob, offset);
	release(blob, offset / ARCHIVE_FRAME_SIZE, data_frame_count(offset + size));
	pthread_mutex_unlock(&blob->archive->lock);
}

static void member_free(struct blob *base)
{
	struct member_blob *blob = (struct member_blob *)base;

	pthread_mutex_lock(&blob->archive->lock);
	for (size_t i = 0; i < blob->member->data_frames; i++)
		if (blob->slots[i].holders)
			blob->archive->held_size -= blob->slots[i].cost;
		else if (blob->slots[i].state == SLOT_FULL)
			leave_idle_list(blob->archive, &blob->slots[i]);
	pthread_mutex_unlock(&blob->archive->lock);
	munmap(blob->mapping, blob->mapping_size);
	free(blob);
}

int member_blob_new(struct archive *archive, const struct member *member, struct blob **blob)
{
	static const struct blob_ops ops = {
		.load = member_load, .unload = member_unload, .free = member_free};
	CLEANUP(freep)
	struct member_blob *made = calloc(1, sizeof(*made) + member->data_frames * sizeof(made->slots[0]));
	/* No load reaches past the frames that are there, whatever size the member claims. */
	uint64_t present = member_present_size(member);

	if (!made)
		return -ENOMEM;
	made->mapping_size = align_up(MAX(present, 1), ARCHIVE_BLOCK_SIZE);
	made->mapping = mmap(NULL, made->mapping_size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (made->mapping == MAP_FAILED)
		return negative_errno();
	/* A huge page would bring back the frames that were discarded around a loaded one. */
	madvise(made->mapping, made->mapping_size, MADV_NOHUGEPAGE);
	made->blob = (struct blob){.data = made->mapping, .size = member->entry.size, .ops = &ops};
	made->archive = archive;
	made->member = member;
	*blob = &TAKE_PTR(made)->blob;
	return 0;
}
