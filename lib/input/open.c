#include "lib/input/open.h"

#include <fcntl.h>

#include "lib/input/perf/file.h"
#include "lib/input/perf/perf.h"
#include "lib/input/snapshot.h"
#include "lib/model/local-file.h"

static int open_directory(int folder, const struct recording_options *options, struct recording **recording,
			  struct error *error)
{
	struct stat status;
	CLEANUP(closep) int fd = local_file_open(folder, "data", &status, error);

	if (fd < 0 && fd != -ENOENT && fd != -EINVAL)
		return error_wrap(error, fd, "data");
	if (fd < 0 || !perf_file_has_magic(fd))
		return error_set(error, -EINVAL, "not a regular file, nor a directory that perf wrote");
	return perf_input_open(fd, folder, options, recording, error);
}

int recording_open_with(const char *path, const struct recording_options *options,
			struct recording **recording, struct error *error)
{
	shortage_begin();

	/* O_NONBLOCK, so that a FIFO is refused and not waited for. */
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;
	int r;

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_set(error, negative_errno(), "%s: %m", path);
	if (S_ISDIR(status.st_mode))
		r = open_directory(fd, options, recording, error);
	else if (!S_ISREG(status.st_mode))
		r = error_set(error, -EINVAL, "not a regular file");
	else if (perf_file_has_magic(fd))
		r = perf_input_open(fd, -1, options, recording, error);
	else
		r = snapshot_input_open(take_fd(&fd), options, recording, error);
	return r < 0 ? error_wrap(error, r, "%s", path) : 0;
}

int recording_open(const char *path, struct recording **recording, struct error *error)
{
	return recording_open_with(path, &(struct recording_options){0}, recording, error);
}
