#include "common/format/cache-file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <xxhash.h>
#include <zstd.h>

#include "common/base/io.h"
#include "common/base/text.h"
#include "common/format/archive/archive.h"

struct cache_seal cache_seal_of(uint64_t frames_checksum, const struct digest *digest)
{
	return (struct cache_seal){ZSTD_MAGIC_SKIPPABLE_START, sizeof(uint64_t),
				   XXH3_64bits_withSeed(digest, sizeof(*digest), frames_checksum)};
}

int cache_seal_check(int fd, uint64_t frames_size, uint64_t frames_checksum, const struct digest *digest)
{
	struct cache_seal found, expected = cache_seal_of(frames_checksum, digest);
	int r = pread_all(fd, &found, sizeof(found), frames_size);

	return r < 0 ? r : memcmp(&found, &expected, sizeof(found)) == 0 ? 0 : -EBADMSG;
}

const char *cache_file_path(char out[static PATH_MAX], const char *folder, const struct digest *digest)
{
	char hex[2 * DIGEST_SIZE + 1];

	snprintf(out, PATH_MAX, "%s/%s" CACHE_FILE_SUFFIX, folder, text_hex(hex, digest->bytes, DIGEST_SIZE));
	return out;
}

int cache_file_open(const char *folder, const struct digest *digest)
{
	char path[PATH_MAX];
	int fd = open(cache_file_path(path, folder, digest), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

	return fd < 0 ? negative_errno() : fd;
}

static int measure_frames(int fd, size_t *size)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return negative_errno();
	if ((uint64_t)status.st_size <= sizeof(struct cache_seal) ||
	    (uint64_t)status.st_size > ARCHIVE_MEMBER_MAX)
		return -EBADMSG;
	*size = (size_t)status.st_size - sizeof(struct cache_seal);
	return 0;
}

int cache_file_read(const char *folder, const struct digest *digest, struct buffer *frames)
{
	CLEANUP(closep) int fd = cache_file_open(folder, digest);
	size_t size = 0;
	int r = fd < 0 ? fd : measure_frames(fd, &size);

	if (r < 0)
		return r;

	CLEANUP(freep) uint8_t *data = malloc(size);

	r = data ? pread_all(fd, data, size, 0) : -ENOMEM;
	if (r >= 0)
		r = cache_seal_check(fd, size, XXH3_64bits(data, size), digest);
	if (r < 0)
		return r;
	*frames = (struct buffer){TAKE_PTR(data), size, size};
	return 0;
}

DEFINE_CLEANUP(XXH3_state_t *, XXH3_freeState)

/* By reads, since a bad block in a mapping would be a SIGBUS. */
static int check_in_pieces(int fd, size_t size, const struct digest *digest)
{
	CLEANUP(XXH3_freeStatep) XXH3_state_t *state = XXH3_createState();
	uint8_t piece[64 * KIB];

	if (!state)
		return -ENOMEM;
	XXH3_64bits_reset(state);
	for (size_t done = 0; done < size; done += sizeof(piece)) {
		size_t length = MIN(size - done, sizeof(piece));
		int r = pread_all(fd, piece, length, done);

		if (r < 0)
			return r;
		XXH3_64bits_update(state, piece, length);
	}
	return cache_seal_check(fd, size, XXH3_64bits_digest(state), digest);
}

int cache_file_map(const char *folder, const struct digest *digest, struct buffer *frames)
{
	CLEANUP(closep) int fd = cache_file_open(folder, digest);
	size_t size = 0;
	int r = fd < 0 ? fd : measure_frames(fd, &size);

	if (r < 0 || (r = check_in_pieces(fd, size, digest)) < 0)
		return r;

	uint8_t *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (data == MAP_FAILED)
		return negative_errno();
	*frames = (struct buffer){data, size, 0};
	return 0;
}

void cache_file_unmap(struct buffer *frames)
{
	if (frames->data)
		munmap(frames->data, frames->size);
	*frames = (struct buffer){0};
}
