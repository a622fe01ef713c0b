/* Chooses the input that reads a path. */
#include <fcntl.h>
#include <sys/stat.h>

#include "client/input/snapshot.h"

int recording_open(const char *path, struct recording **recording, struct error *error)
{
	/* O_NONBLOCK, so that a FIFO is refused and not waited for. */
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;
	int r;

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_set(error, negative_errno(), "%s: %m", path);
	if (!S_ISREG(status.st_mode))
		return error_set(error, -EINVAL, "%s: not a regular file", path);

	r = snapshot_input_open(take_fd(&fd), recording, error);
	return r < 0 ? error_wrap(error, r, "%s", path) : 0;
}
