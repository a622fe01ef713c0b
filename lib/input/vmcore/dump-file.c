#include "lib/input/vmcore/dump-file.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/disk-space.h"
#include "common/base/io.h"
#include "common/base/text.h"
#include "lib/input/vmcore/dump-cut.h"

/* A flattened dump is a header, and then the writes that would have made the plain one. */
#define FLAT_SIGNATURE "makedumpfile"
#define CHUNK_SIZE (1 * MIB)
/* The least that a copy leaves free for the rest of the machine. */
#define SPARE_ROOM (64 * MIB)

enum { FLAT_HEADER_SIZE = 4096 };

struct flat_write {
	uint64_t offset, size; /* big-endian; all ones after the last */
};

struct copy {
	int from, to;
	uint64_t from_size;
	const char *folder;
	uint8_t *chunk;
};

static void copy_done(struct copy *copy)
{
	closep(&copy->to);
	free(copy->chunk);
}

static int copy_start(struct copy *copy, uint64_t keep_free, struct error *error)
{
	struct statvfs disk;

	copy->folder = scratch_folder();
	if (statvfs(copy->folder, &disk) < 0)
		disk = (struct statvfs){0};
	keep_free = MAX(disk_keep_free(&disk, keep_free), SPARE_ROOM);
	if (disk_shortfall(&disk, keep_free, copy->from_size))
		return error_set(
			error, -ENOSPC,
			"reading it needs a copy of %s, and %s has only %s free, of which %s must stay so; "
			"TMPDIR names another folder",
			TEXT_SIZE(copy->from_size), copy->folder, TEXT_SIZE(disk.f_bavail * disk.f_frsize),
			TEXT_SIZE(keep_free));
	if (!(copy->chunk = malloc(CHUNK_SIZE)))
		return error_set(error, -ENOMEM, "%m");
	copy->to = open_scratch_file();
	/* Whatever the cause, it is not the dump's. */
	if (copy->to < 0)
		return error_set(error, -EAGAIN, "cannot make a copy in %s: %s", copy->folder,
				 strerror(-copy->to));
	return 0;
}

static int copy_bytes(struct copy *copy, uint64_t from, uint64_t to, uint64_t size, struct error *error)
{
	if (to > INT64_MAX || lseek(copy->to, (off_t)to, SEEK_SET) < 0)
		return error_set(error, -EBADMSG, "it is damaged near byte %ju", (uintmax_t)from);
	for (uint64_t done = 0; done < size; done += CHUNK_SIZE) {
		size_t length = MIN(size - done, CHUNK_SIZE);
		int r = pread_all(copy->from, copy->chunk, length, from + done);

		if (r < 0)
			return error_set(error, r, "%m");
		r = write_all(copy->to, copy->chunk, length);
		if (r < 0)
			return error_set(error, r, "cannot make a copy in %s: %m", copy->folder);
	}
	return 0;
}

/* Returns 1 if the end is missing. */
static int unflatten(struct copy *copy, struct error *error)
{
	struct flat_write write;

	for (uint64_t at = FLAT_HEADER_SIZE; range_fits(at, sizeof(write), copy->from_size);) {
		int r = pread_all(copy->from, &write, sizeof(write), at);

		if (r < 0)
			return error_set(error, r, "%m");
		if (write.offset == UINT64_MAX)
			return 0;
		/* A file system may give zeros for what never reached the disk. */
		if (!write.size)
			break;
		at += sizeof(write);

		uint64_t size = MIN(be64toh(write.size), copy->from_size - at);

		r = copy_bytes(copy, at, be64toh(write.offset), size, error);
		if (r < 0)
			return r;
		at += size;
	}
	return 1;
}

static const char *packer_of(const char *start)
{
	static const struct {
		const char *magic, *name;
	} packers[] = {{"\x1f\x8b", "gzip"},
		       {"\3757zXZ", "xz"},
		       {"BZh", "bzip2"},
		       {"\x04\x22\x4d\x18", "lz4"},
		       {"\x28\xb5\x2f\xfd", "zstd"}};

	for (size_t i = 0; i < ARRAY_SIZE(packers); i++)
		if (startswith(start, packers[i].magic))
			return packers[i].name;
	return NULL;
}

static int check_kind(int fd, char start[static 17], uint64_t *size, struct error *error)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return error_set(error, negative_errno(), "%m");
	if (!S_ISREG(status.st_mode))
		return error_set(error, -EINVAL, "not a crash dump: it is not a regular file");
	if (pread(fd, start, 16, 0) < 0)
		return error_set(error, negative_errno(), "%m");
	if (!status.st_size)
		return error_set(error, -EBADMSG, "not a crash dump: it is empty");
	if (packer_of(start))
		return error_set(error, -EBADMSG,
				 "it is compressed with %s; if it is a crash dump, unpack it first",
				 packer_of(start));
	*size = (uint64_t)status.st_size;
	return 0;
}

int dump_file_open(const char *path, uint64_t keep_free, struct dump_file *file, struct error *error)
{
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	CLEANUP(copy_done) struct copy copy = {.from = fd, .to = -1};
	char start[17] = "";
	int r = fd < 0 ? error_set(error, negative_errno(), "%m")
		       : check_kind(fd, start, &copy.from_size, error);
	bool flat = streq(start, FLAT_SIGNATURE);

	if (r >= 0 && !flat && (r = dump_cut_find(fd, error)) == 0) {
		*file = (struct dump_file){take_fd(&fd), false};
		return 0;
	}
	if (r < 0 || (r = copy_start(&copy, keep_free, error)) < 0)
		return r;
	r = flat ? unflatten(&copy, error) : copy_bytes(&copy, 0, 0, copy.from_size, error);

	bool cut = r == 1;

	if (r < 0 || (r = dump_cut_mend(copy.to, error)) < 0)
		return r;
	*file = (struct dump_file){take_fd(&copy.to), cut || r == 1};
	return 0;
}
