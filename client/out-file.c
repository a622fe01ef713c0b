#include "client/out-file.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/io.h"
#include "common/format/archive/archive.h"
#include "lib/input/snapshot.h"
#include "lib/model/local-file.h"

/* Returns 0 for a file that may be replaced, or else -EEXIST, or why that cannot be told. */
static int check_content(int fd, const char *path, bool for_import, struct error *error)
{
	static const struct {
		const char *magic, *what;
	} kinds[] = {
		{"PERFILE2", "a perf.data file"},   {"2ELIFREP", "a perf.data file"},
		{"KDUMP   ", "a crash dump"},       {"makedumpfile", "a crash dump"},
		{"\177ELF", "a program or a dump"},
	};
	CLEANUP(archive_freep) struct archive *archive = NULL;
	const char *suffix = strrchr(path, '.'), *what = NULL;
	char start[16] = "";
	int r = pread(fd, start, sizeof(start) - 1, 0) < 0 ? negative_errno()
							   : archive_open(fd, &archive, NULL);

	if (r >= 0 && for_import && snapshot_is_import(archive))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (startswith(start, kinds[i].magic))
			what = kinds[i].what;
	/* The name counts too: one that is damaged past recognition may still be the only copy. */
	if (r >= 0 || (suffix && streq(suffix, ".lbk")))
		what = "a snapshot";
	if (what)
		return error_set(error, -EEXIST, "%s is %s; choose another output, or remove it first", path,
				 what);
	return r == -EMEDIUMTYPE ? 0 : error_set(error, r, "cannot tell whether %s is a snapshot: %m", path);
}

static bool have_same_bytes(int a, int b, uint64_t size)
{
	uint8_t left[16 * KIB], right[sizeof(left)];
	struct stat status;

	if (fstat(b, &status) < 0 || (uint64_t)status.st_size != size)
		return false;
	for (uint64_t at = 0; at < size; at += sizeof(left)) {
		size_t part = MIN(size - at, sizeof(left));

		if (pread_all(a, left, part, at) < 0 || pread_all(b, right, part, at) < 0 ||
		    memcmp(left, right, part) != 0)
			return false;
	}
	return true;
}

/* As check_content(), for whatever is at `path`. Returns 1 if that equals `successor`, which may be -1. */
static int spare_evidence(const char *path, int successor, bool for_import, struct error *error)
{
	struct stat status;

	if (stat(path, &status) < 0 || !status.st_size)
		return 0;

	CLEANUP(closep) int fd = local_file_open(AT_FDCWD, path, &status, NULL);

	if (fd == -EINVAL)
		return 0;
	if (fd < 0)
		return error_set(error, fd, "cannot tell whether %s is a snapshot: %m", path);
	if (successor >= 0 && have_same_bytes(fd, successor, status.st_size))
		return 1;
	return check_content(fd, path, for_import, error);
}

int out_file_open_text(const char *path, struct out_file *file, struct error *error)
{
	struct stat status;
	int r;

	if (is_stdout(path)) {
		*file = (struct out_file){.stream = stdout, .fd = STDOUT_FILENO, .path = path};
		return 0;
	}

	struct out_file opened = {.path = path,
				  .temporary = TEMP_FILE_INIT,
				  .replaces = lstat(path, &status) < 0 || S_ISREG(status.st_mode)};

	if (opened.replaces) {
		r = temp_file_open_for(&opened.temporary, path, 0600);
		opened.fd = opened.temporary.fd;
	} else {
		if ((r = spare_evidence(path, -1, false, error)) < 0)
			return r;
		opened.fd = open(path, O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC);
		r = opened.fd < 0 ? negative_errno() : 0;
	}
	if (r >= 0 && !(opened.stream = fdopen(opened.fd, "w"))) {
		r = -ENOMEM;
		if (!opened.replaces)
			close(opened.fd);
	}
	if (r < 0) {
		temp_file_done(&opened.temporary);
		return error_set(error, r, "cannot %s %s: %m", opened.replaces ? "create" : "open", path);
	}
	*file = opened;
	return 0;
}

int out_file_open(const char *path, struct out_file *file, struct error *error)
{
	int r = out_file_open_text(path, file, error);

	if (r < 0 || !isatty(file->fd))
		return r;
	out_file_done(file);
	return error_set(error, -EINVAL, "%s is a terminal, and the output is not text", path);
}

static int flush(struct out_file *file)
{
	if (fflush(file->stream) != 0)
		return negative_errno();
	if (ferror(file->stream))
		return -EIO;
	return file->replaces && fsync(file->fd) < 0 ? negative_errno() : 0;
}

int out_file_commit(struct out_file *file, struct error *error)
{
	assert(file->stream);
	/* main() flushes standard output, and knows that a closed pipe is no failure. */
	if (file->stream == stdout)
		return 0;

	int r = flush(file);

	if (r >= 0 && file->replaces) {
		r = spare_evidence(file->path, file->fd, file->is_import, error);
		if (r != 0)
			return MIN(r, 0);
		r = temp_file_replace(&file->temporary, AT_FDCWD, file->path);
	}
	return r < 0 ? error_set(error, r, "cannot write %s: %m", file->path) : 0;
}

void out_file_done(struct out_file *file)
{
	if (file->stream && file->stream != stdout)
		fclose(file->stream);
	if (file->replaces) {
		file->temporary.fd = -1; /* closed with the stream */
		temp_file_done(&file->temporary);
	}
	*file = (struct out_file){0};
}

static bool lies_in(const char *path, const char *folder)
{
	CLEANUP(freep) char *inner = realpath(path, NULL);
	CLEANUP(freep) char *outer = realpath(folder, NULL);
	const char *rest = inner && outer ? startswith(inner, outer) : NULL;

	return rest && *rest == '/';
}

static int spare_input(const char *path, const char *input, bool for_import, struct error *error)
{
	struct stat out, in;

	if ((is_stdout(path) ? fstat(STDOUT_FILENO, &out) : stat(path, &out)) < 0)
		return 0;
	if (stat(input, &in) == 0 && out.st_dev == in.st_dev && out.st_ino == in.st_ino)
		return error_set(error, -EEXIST, "%s is the file being read; choose another output",
				 is_stdout(path) ? "standard output" : path);
	if (is_stdout(path))
		return 0;
	if (S_ISREG(out.st_mode) && lies_in(path, input))
		return error_set(error, -EEXIST, "%s is in the folder being read; choose another output",
				 path);
	return spare_evidence(path, -1, for_import, error);
}

int out_file_spare_input(const char *path, const char *input, struct error *error)
{
	return spare_input(path, input, false, error);
}

int out_file_spare_import_input(const char *path, const char *input, struct error *error)
{
	return spare_input(path, input, true, error);
}
