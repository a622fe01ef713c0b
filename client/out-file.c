#include "client/out-file.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

static int create_partial(struct out_file *file)
{
	CLEANUP(freep) char *name = NULL;

	if (asprintf(&name, "%s.partial-XXXXXX", file->path) < 0) {
		name = NULL;
		return -ENOMEM;
	}

	int fd = mkostemp(name, O_CLOEXEC);

	if (fd < 0)
		return negative_errno();
	file->partial = TAKE_PTR(name);
	return fd;
}

/* Without a name where that is possible, so that an interrupted command leaves nothing behind. */
static int create(struct out_file *file)
{
	CLEANUP(freep) char *copy = strdup(file->path);
	int fd = -1;

	if (copy && access("/proc/self/fd", X_OK) == 0)
		fd = open(dirname(copy), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	return fd >= 0 ? fd : create_partial(file);
}

/* A link cannot replace a file, so it goes by way of a name that was just seen to be free. */
static int name_partial(struct out_file *file)
{
	CLEANUP(closep) int placeholder = create_partial(file);
	char source[32];

	if (placeholder < 0)
		return placeholder;
	snprintf(source, sizeof(source), "/proc/self/fd/%d", file->fd);
	if (unlink(file->partial) < 0 ||
	    linkat(AT_FDCWD, source, AT_FDCWD, file->partial, AT_SYMLINK_FOLLOW) < 0)
		return negative_errno();
	return 0;
}

int out_file_open(const char *path, struct out_file *file, struct error *error)
{
	struct stat status;

	if (is_stdout(path)) {
		*file = (struct out_file){.stream = stdout, .fd = STDOUT_FILENO, .path = path};
		return 0;
	}

	struct out_file opened = {.path = path,
				  .replaces = lstat(path, &status) < 0 || S_ISREG(status.st_mode)};

	if (opened.replaces)
		opened.fd = create(&opened);
	else if ((opened.fd = open(path, O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC)) < 0)
		opened.fd = negative_errno();
	if (opened.fd < 0)
		return error_set(error, opened.fd, "cannot %s %s: %m", opened.replaces ? "create" : "open",
				 path);
	opened.stream = fdopen(opened.fd, "w");
	if (!opened.stream) {
		close(opened.fd);
		out_file_done(&opened);
		return error_set(error, -ENOMEM, "cannot open %s: %m", path);
	}
	*file = opened;
	return 0;
}

static int commit(struct out_file *file)
{
	if (fflush(file->stream) != 0)
		return negative_errno();
	if (ferror(file->stream))
		return -EIO;
	if (!file->replaces)
		return 0;
	if (fsync(file->fd) < 0)
		return negative_errno();

	int r = file->partial ? 0 : name_partial(file);

	if (r < 0)
		return r;
	if (rename(file->partial, file->path) < 0)
		return negative_errno();
	free(TAKE_PTR(file->partial));
	return 0;
}

int out_file_commit(struct out_file *file, struct error *error)
{
	/* main() flushes standard output, and knows that a closed pipe is no failure. */
	int r = file->stream == stdout ? 0 : commit(file);

	return r < 0 ? error_set(error, r, "cannot write %s: %m", file->path) : 0;
}

void out_file_done(struct out_file *file)
{
	if (file->stream && file->stream != stdout)
		fclose(file->stream);
	if (file->partial)
		unlink(file->partial);
	free(file->partial);
	*file = (struct out_file){0};
}

int out_file_spare_input(const char *path, const char *input, struct error *error)
{
	struct stat out, in;

	if (!is_stdout(path) && stat(path, &out) == 0 && stat(input, &in) == 0 && out.st_dev == in.st_dev &&
	    out.st_ino == in.st_ino)
		return error_set(error, -EEXIST, "%s is the file being read; choose another output", path);
	return 0;
}
