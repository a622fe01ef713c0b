#include "common/format/archive/reader.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "common/base/io.h"
#include "common/base/parallel.h"
#include "common/base/search.h"

int archive_note_member(struct archive *archive, const struct index_member *entry, size_t data_frames)
{
	if (ARRAY_RESERVE(archive->members, archive->member_capacity, archive->member_count + 1) < 0)
		return -ENOMEM;
	archive->members[archive->member_count++] =
		(struct member){*entry, archive->frame_count, data_frames};
	return 0;
}

int archive_note_frame(struct archive *archive, uint64_t position, struct index_frame stored)
{
	if (ARRAY_RESERVE(archive->frames, archive->frame_capacity, archive->frame_count + 1) < 0)
		return -ENOMEM;
	archive->frames[archive->frame_count++] = (struct frame){position, stored};
	return 0;
}

static bool add_unpacker(struct archive *archive)
{
	CLEANUP(freep) struct unpacker *unpacker = malloc(sizeof(*unpacker));

	if (!unpacker || !(unpacker->context = ZSTD_createDCtx()))
		return false;
	SLIST_INSERT_HEAD(&archive->unpackers, unpacker, next);
	unpacker = NULL;
	return true;
}

/* Without memory for one each, threads take turns. */
static struct unpacker *take_unpacker(struct archive *archive)
{
	pthread_mutex_lock(&archive->lock);
	while (SLIST_EMPTY(&archive->unpackers) && !add_unpacker(archive))
		pthread_cond_wait(&archive->unpacker_returned, &archive->lock);

	struct unpacker *unpacker = SLIST_FIRST(&archive->unpackers);

	SLIST_REMOVE_HEAD(&archive->unpackers, next);
	pthread_mutex_unlock(&archive->lock);
	return unpacker;
}

static void return_unpacker(struct archive *archive, struct unpacker *unpacker)
{
	pthread_mutex_lock(&archive->lock);
	SLIST_INSERT_HEAD(&archive->unpackers, unpacker, next);
	pthread_cond_signal(&archive->unpacker_returned);
	pthread_mutex_unlock(&archive->lock);
}

int archive_read_frame(struct archive *archive, size_t frame, void *content, size_t content_size)
{
	const struct frame *place = &archive->frames[frame];
	struct unpacker *unpacker = take_unpacker(archive);
	int r = -EBADMSG;

	if (pread_all(archive->fd, unpacker->stored, place->stored.size, place->position) == 0 &&
	    frame_hash(unpacker->stored, place->stored.size) == place->stored.hash)
		r = frame_decompress(unpacker->context, unpacker->stored, place->stored.size, content,
				     content_size);
	return_unpacker(archive, unpacker);
	return r;
}

/* Reads the index, which the caller frees, if its checksum holds. */
static int read_index(const struct archive *archive, struct index_trailer *trailer, uint8_t **index)
{
	CLEANUP(freep) uint8_t *bytes = NULL;
	uint64_t size;

	if (archive->size < sizeof(*trailer) ||
	    pread_all(archive->fd, trailer, sizeof(*trailer), archive->size - sizeof(*trailer)) < 0 ||
	    memcmp(trailer->magic, INDEX_MAGIC, sizeof(trailer->magic)) != 0)
		return -EBADMSG;
	size = index_size(trailer->member_count, trailer->frame_count);
	if (trailer->member_count > ARCHIVE_MEMBERS_MAX || trailer->frame_count > ARCHIVE_FRAMES_MAX ||
	    size > archive->size)
		return -EBADMSG;
	if (!(bytes = malloc(size)))
		return -ENOMEM;
	if (pread_all(archive->fd, bytes, size, archive->size - size) < 0 ||
	    index_checksum(bytes, size) != trailer->checksum)
		return -EBADMSG;
	*index = TAKE_PTR(bytes);
	return 0;
}

/* Whether the members use up the frames, and the frames the file. */
static bool index_is_consistent(const struct index_trailer *trailer, const struct index_member *members,
				const struct index_frame *frames, uint64_t file_size)
{
	uint64_t frame_count = 1, size = index_size(trailer->member_count, trailer->frame_count);

	for (size_t i = 0; i < trailer->member_count; i++) {
		if (members[i].size > ARCHIVE_MEMBER_MAX || !member_name_is_valid(members[i].name))
			return false;
		frame_count += 1 + data_frame_count(members[i].size);
	}
	for (size_t i = 0; i < trailer->frame_count; i++) {
		if (!frames[i].size || frames[i].size > FRAME_STORED_MAX)
			return false;
		size += frames[i].size;
	}
	return frame_count == trailer->frame_count && size == file_size;
}

static int load_index(struct archive *archive)
{
	CLEANUP(freep) uint8_t *index = NULL;
	struct index_trailer trailer;
	int r = read_index(archive, &trailer, &index);

	if (r < 0)
		return r;

	const struct index_member *member = (const void *)(index + sizeof(struct index_header));
	const struct index_frame *frames = (const void *)(member + trailer.member_count);
	uint64_t position = 0, next_header = 0;

	if (!index_is_consistent(&trailer, member, frames, archive->size))
		return -EBADMSG;
	for (size_t i = 0; i < trailer.frame_count; position += frames[i++].size) {
		if (i == next_header && archive->member_count < trailer.member_count) {
			size_t data_frames = data_frame_count(member->size);

			if ((r = archive_note_member(archive, member++, data_frames)) < 0)
				return r;
			next_header += 1 + data_frames;
		}
		if ((r = archive_note_frame(archive, position, frames[i])) < 0)
			return r;
	}
	return 0;
}

static int compare_names(const void *a, const void *b)
{
	const struct member *x = *(const struct member *const *)a, *y = *(const struct member *const *)b;
	int order = strcmp(x->entry.name, y->entry.name);

	return order ? order : COMPARE(x, y);
}

static int sort_names(struct archive *archive)
{
	if (!(archive->by_name = calloc(archive->member_count + 1, sizeof(*archive->by_name))))
		return -ENOMEM;
	for (size_t i = 0; i < archive->member_count; i++)
		archive->by_name[i] = &archive->members[i];
	qsort(archive->by_name, archive->member_count, sizeof(*archive->by_name), compare_names);
	return 0;
}

int archive_open(int fd, struct archive **archive, struct error *error)
{
	CLEANUP(archive_freep) struct archive *made = NULL;
	struct stat status;
	int r;

	if (fstat(fd, &status) < 0)
		return error_set(error, negative_errno(), "%m");
	if (!S_ISREG(status.st_mode))
		return error_set(error, S_ISDIR(status.st_mode) ? -EISDIR : -ESPIPE, "not a regular file");
	if (!status.st_size)
		return error_set(error, -ENODATA, "the file is empty");
	if (!(made = malloc(sizeof(*made))))
		return error_set(error, -ENOMEM, "%m");
	*made = (struct archive){.fd = fd,
				 .size = status.st_size,
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .filled = PTHREAD_COND_INITIALIZER,
				 .unpacker_returned = PTHREAD_COND_INITIALIZER};
	TAILQ_INIT(&made->idle);

	r = add_unpacker(made) ? load_index(made) : -ENOMEM;
	if (r == -EBADMSG && (r = archive_scan(made, error)) < 0)
		return r;
	if (r < 0 || (r = sort_names(made)) < 0)
		return error_set(error, r, "%m");
	*archive = TAKE_PTR(made);
	return 0;
}

const char *archive_damage(const struct archive *archive)
{
	return archive->damage[0] ? archive->damage : NULL;
}

static bool header_is_sound(struct archive *archive, const struct member *member, uint8_t *scratch)
{
	struct index_member parsed;

	return archive_read_frame(archive, member->header_frame, scratch, ARCHIVE_BLOCK_SIZE) == 0 &&
	       tar_header_parse(scratch, archive->frames[member->header_frame].position, &parsed) &&
	       parsed.size == member->entry.size && streq(parsed.name, member->entry.name);
}

static int verify_member(struct archive *archive, const struct member *member, uint8_t *scratch,
			 struct error *finding)
{
	const char *name = member->entry.name;
	uint64_t size = member->entry.size, present = member_present_size(member);
	uint64_t lost = size - present;

	for (size_t i = 0; i < member->data_frames; i++) {
		int r = archive_read_frame(archive, member->header_frame + 1 + i, scratch,
					   data_frame_size(size, i));

		if (r < 0)
			lost += MIN(ARCHIVE_FRAME_SIZE, size - i * ARCHIVE_FRAME_SIZE);
	}
	if (lost)
		return error_set(finding, -EBADMSG, "%s is %s: %" PRIu64 " of its %" PRIu64 " bytes are lost",
				 name, present < size ? "cut off" : "damaged", lost, size);
	if (!header_is_sound(archive, member, scratch))
		return error_set(finding, -EBADMSG, "the tar header of %s is damaged", name);
	return 0;
}

void archive_set_threads(struct archive *archive, unsigned threads)
{
	archive->threads = threads;
}

void archive_expect_readers(struct archive *archive, size_t count)
{
	archive->readers = count;
}

struct screening {
	struct archive *archive;
	bool *sound; /* by member */
};

static int screen_member(void *context, size_t index)
{
	const struct screening *screening = context;
	CLEANUP(freep) uint8_t *scratch = malloc(ARCHIVE_FRAME_SIZE);
	struct archive *archive = screening->archive;

	screening->sound[index] =
		scratch && verify_member(archive, &archive->members[index], scratch, NULL) == 0;
	return 0;
}

int archive_verify(struct archive *archive, void (*report)(void *context, const char *what), void *context)
{
	CLEANUP(freep) uint8_t *scratch = malloc(ARCHIVE_FRAME_SIZE);
	CLEANUP(freep) bool *sound = calloc(archive->member_count + 1, sizeof(*sound));
	const char *whole = archive_damage(archive);
	struct error finding;
	int count = 0;

	if (!scratch || !sound)
		return -ENOMEM;
	/* What fails is read again, so that the findings come in order. */
	parallel_for(archive->threads, archive->member_count, screen_member,
		     &(struct screening){archive, sound});
	for (size_t i = 0; i < archive->member_count; i++) {
		if (!sound[i] && verify_member(archive, &archive->members[i], scratch, &finding) < 0) {
			report(context, finding.text);
			count++;
		}
	}
	if (!whole && archive_read_frame(archive, archive->frame_count - 1, scratch, TAR_END_SIZE) < 0)
		whole = "the end of the tar stream is damaged";
	if (whole)
		report(context, whole);
	return count + (whole != NULL);
}

uint64_t archive_size(const struct archive *archive)
{
	return archive->size;
}

bool archive_is_overinflated(const struct archive *archive)
{
	return archive->overinflated;
}

size_t archive_count(const struct archive *archive)
{
	return archive->member_count;
}

const char *archive_name(const struct archive *archive, size_t index)
{
	return archive->members[index].entry.name;
}

static const struct member *find_member(const struct archive *archive, const char *name)
{
	const struct member *const *members = archive->by_name;
	size_t at = PARTITION_POINT(i, archive->member_count, strcmp(members[i]->entry.name, name) < 0);

	return at < archive->member_count && streq(members[at]->entry.name, name) ? members[at] : NULL;
}

uint64_t archive_member_size(const struct archive *archive, const char *name)
{
	const struct member *member = find_member(archive, name);

	return member ? member_present_size(member) : 0;
}

int archive_member(struct archive *archive, const char *name, struct blob **blob)
{
	const struct member *member = find_member(archive, name);

	return member ? member_blob_new(archive, member, blob) : -ENOENT;
}

void archive_free(struct archive *archive)
{
	if (!archive)
		return;
	for (struct unpacker *unpacker = SLIST_FIRST(&archive->unpackers), *next; unpacker; unpacker = next) {
		next = SLIST_NEXT(unpacker, next);
		ZSTD_freeDCtx(unpacker->context);
		free(unpacker);
	}
	pthread_cond_destroy(&archive->unpacker_returned);
	pthread_cond_destroy(&archive->filled);
	pthread_mutex_destroy(&archive->lock);
	free(archive->by_name);
	free(archive->members);
	free(archive->frames);
	free(archive);
}
