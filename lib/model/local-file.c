#include "lib/model/local-file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "common/elf/image.h"

/* Merely opening a device or reading a file of the kernel's can do something, or never return. */
int local_file_open(int folder, const char *path, struct stat *status, struct error *error)
{
	CLEANUP(closep) int place = openat(folder, path, O_PATH | O_CLOEXEC);
	struct statfs filesystem;

	if (place < 0 || fstat(place, status) < 0 || fstatfs(place, &filesystem) < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG
			       ? -ENOENT
			       : error_set(error, negative_errno(), "%m");
	if (!S_ISREG(status->st_mode) || filesystem.f_type == PROC_SUPER_MAGIC ||
	    filesystem.f_type == SYSFS_MAGIC || filesystem.f_type == TRACEFS_MAGIC ||
	    filesystem.f_type == DEBUGFS_MAGIC)
		return error_set(error, -EINVAL, "it is not a regular file");

	CLEANUP(closep) int fd = openat(folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	if (fd < 0 || fstat(fd, status) < 0)
		return error_set(error, negative_errno(), "%m");
	return S_ISREG(status->st_mode) ? take_fd(&fd)
					: error_set(error, -EINVAL, "it is not a regular file");
}

int local_file_image(int fd, const struct stat *status, struct buffer *image)
{
	size_t size = (size_t)status->st_size;
	/* Privately and writable, because libelf writes to what it is given. */
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0);

	if (bytes == MAP_FAILED)
		return negative_errno();

	errno = 0;

	int r = elf_image_build(bytes, size, OBJECT_IMAGE_MAX, image);

	/* What libelf cannot read is left out of the image. */
	if (errno == ENOMEM) {
		buffer_done(image);
		r = -ENOMEM;
	}
	munmap(bytes, size);
	return r;
}
