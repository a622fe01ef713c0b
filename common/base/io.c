#include "common/base/io.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "common/base/parse.h"

#define READ_STEP (16 * KIB)
#define SMALL_FILE_MAX MIB

int write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = write(fd, (const uint8_t *)data + done, size - done);

		if (n < 0 && errno == EINTR)
			continue;
		if (n <= 0)
			return n < 0 ? negative_errno() : -EIO;
		done += n;
	}
	return 0;
}

int pread_all(int fd, void *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = pread(fd, (uint8_t *)data + done, size - done, (off_t)(offset + done));

		if (n < 0 && errno == EINTR)
			continue;
		if (n <= 0)
			return n < 0 ? negative_errno() : -ENODATA;
		done += n;
	}
	return 0;
}

int read_file_at(int dir_fd, const char *path, size_t limit, struct buffer *content)
{
	CLEANUP(closep) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	CLEANUP(buffer_done) struct buffer text = {0};

	if (fd < 0)
		return negative_errno();
	for (;;) {
		ssize_t n;

		if (ARRAY_RESERVE(text.data, text.capacity, text.size + READ_STEP) < 0)
			return -ENOMEM;
		n = read(fd, text.data + text.size, text.capacity - text.size);
		if (n < 0 && errno == EINTR)
			continue;
		if (n < 0)
			return negative_errno();
		if (n == 0)
			break;
		text.size += n;
		if (text.size > limit)
			return -EFBIG;
	}
	text.data[text.size] = '\0';
	*content = text;
	text = (struct buffer){0};
	return 0;
}

PRINTF_LIKE(3, 0) static int read_line_va(char *line, size_t size, const char *path_format, va_list arguments)
{
	CLEANUP(buffer_done) struct buffer content = {0};
	char path[PATH_MAX];
	size_t length;
	int r;

	if ((size_t)vsnprintf(path, sizeof(path), path_format, arguments) >= sizeof(path))
		return -ENAMETOOLONG;
	if ((r = read_file_at(AT_FDCWD, path, SMALL_FILE_MAX, &content)) < 0)
		return r;
	length = strcspn((const char *)content.data, "\n");
	if (length >= size)
		return -ENOBUFS;
	memcpy(line, content.data, length);
	line[length] = '\0';
	return 0;
}

int read_line(char *line, size_t size, const char *path_format, ...)
{
	va_list arguments;
	int r;

	va_start(arguments, path_format);
	r = read_line_va(line, size, path_format, arguments);
	va_end(arguments);
	return r;
}

int read_u64(uint64_t *value, const char *path_format, ...)
{
	va_list arguments;
	char line[64];
	int r;

	va_start(arguments, path_format);
	r = read_line_va(line, sizeof(line), path_format, arguments);
	va_end(arguments);
	return r < 0 ? r : parse_u64(line, value);
}

static int make_directory(const char *path, mode_t mode)
{
	struct stat status;
	int r;

	if (mkdir(path, mode) == 0)
		return 0;
	r = negative_errno();
	if (stat(path, &status) < 0)
		return r;
	return S_ISDIR(status.st_mode) ? 0 : -ENOTDIR;
}

#define SCRATCH_SPARE_ROOM (64 * MIB)

const char *scratch_folder(void)
{
	const char *folder = secure_getenv("TMPDIR");

	return folder && *folder ? folder : "/var/tmp";
}

int open_scratch_file(void)
{
	CLEANUP(freep) char *path = NULL;

	if (asprintf(&path, "%s/lookback-XXXXXX", scratch_folder()) < 0)
		return -ENOMEM;

	int fd = mkostemp(path, O_CLOEXEC), r = fd < 0 || unlink(path) < 0 ? negative_errno() : fd;

	if (r < 0)
		closep(&fd);
	return r;
}

int write_scratch_file(int fd, const void *data, size_t size)
{
	struct statvfs disk;

	if (fstatvfs(fd, &disk) == 0 && disk.f_blocks &&
	    disk.f_bavail * disk.f_frsize < SCRATCH_SPARE_ROOM + size)
		return -ENOSPC;
	return write_all(fd, data, size);
}

void raise_file_limit(void)
{
	struct rlimit limit;

	/* If this fails and descriptors then run out, that error names the limit. */
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

int make_directories(const char *path, mode_t mode)
{
	CLEANUP(freep) char *parent = strdup(path);

	if (!parent)
		return -ENOMEM;
	for (char *end = parent + strspn(parent, "/"); (end = strchr(end, '/'));) {
		size_t slashes = strspn(end, "/");
		int r;

		if (!end[slashes])
			break;
		*end = '\0';
		if ((r = make_directory(parent, 0755)) < 0)
			return r;
		*end = '/';
		end += slashes;
	}
	return make_directory(path, mode);
}
