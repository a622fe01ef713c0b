#include "common/base/temp-file.h"

#include <assert.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <sys/random.h>
#include <sys/stat.h>

#define OWN_FILES "/proc/self/fd"

enum { NAME_ATTEMPTS = 100 };

static int create_as(struct temp_file *file, const char *name)
{
	file->fd = openat(file->folder_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return file->fd < 0 ? negative_errno() : 0;
}

static int link_unnamed(const struct temp_file *file, int folder_fd, const char *path)
{
	char self[32];

	snprintf(self, sizeof(self), OWN_FILES "/%d", file->fd);
	return linkat(AT_FDCWD, self, folder_fd, path, AT_SYMLINK_FOLLOW) < 0 ? negative_errno() : 0;
}

/* Creates the file under a hidden name, or gives it one. Others may write in the folder, so it is random. */
static int take_hidden_name(struct temp_file *file)
{
	char name[sizeof(file->name)];
	int r = -EEXIST;

	for (unsigned attempt = 0; r == -EEXIST && attempt < NAME_ATTEMPTS; attempt++) {
		unsigned number;

		/* Early in a boot there may be none yet. */
		if (getrandom(&number, sizeof(number), GRND_NONBLOCK) < 0)
			number = attempt;
		snprintf(name, sizeof(name), ".lookback-%d-%u.partial", getpid(), number);
		r = file->fd < 0 ? create_as(file, name) : link_unnamed(file, file->folder_fd, name);
	}
	if (r == 0)
		memcpy(file->name, name, sizeof(name));
	return r;
}

static int create(struct temp_file *file)
{
	/* Without /proc, as in a chroot, an unnamed file could never be named. */
	if (access(OWN_FILES, X_OK) < 0)
		return take_hidden_name(file);
	file->fd = openat(file->folder_fd, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
	if (file->fd >= 0)
		return 0;
	return errno == EOPNOTSUPP || errno == EISDIR ? take_hidden_name(file) : negative_errno();
}

/* Takes over the descriptor, which is the result of a call that has just returned. */
static int open_in(struct temp_file *file, int folder_fd, mode_t mode)
{
	assert(file->fd < 0 && file->folder_fd < 0);
	file->folder_fd = folder_fd;

	int r = folder_fd < 0 ? negative_errno() : create(file);

	/* Some file systems have no modes, which is no reason to lose the file. */
	if (r == 0)
		fchmod(file->fd, mode);
	return r;
}

int temp_file_open(struct temp_file *file, int folder_fd, mode_t mode)
{
	return open_in(file, fcntl(folder_fd, F_DUPFD_CLOEXEC, 0), mode);
}

int temp_file_open_for(struct temp_file *file, const char *path, mode_t mode)
{
	CLEANUP(freep) char *copy = strdup(path);

	return copy ? open_in(file, open(dirname(copy), O_PATH | O_DIRECTORY | O_CLOEXEC), mode) : -ENOMEM;
}

static int rename_to(struct temp_file *file, int folder_fd, const char *path, unsigned flags)
{
	if (renameat2(file->folder_fd, file->name, folder_fd, path, flags) < 0)
		return negative_errno();
	*file->name = '\0';
	return 0;
}

int temp_file_publish(struct temp_file *file, int folder_fd, const char *path)
{
	assert(file->fd >= 0);
	if (!*file->name)
		return link_unnamed(file, folder_fd, path);

	int r = rename_to(file, folder_fd, path, RENAME_NOREPLACE);

	/* NFS lacks the flag, but a link replaces nothing either. */
	if (r == -EINVAL)
		r = linkat(file->folder_fd, file->name, folder_fd, path, 0) < 0 ? negative_errno() : 0;
	return r;
}

int temp_file_replace(struct temp_file *file, int folder_fd, const char *path)
{
	assert(file->fd >= 0);
	if (!*file->name) {
		int r = link_unnamed(file, folder_fd, path);

		/* A link cannot replace a file, and only a name can be renamed. */
		if (r != -EEXIST || (r = take_hidden_name(file)) < 0)
			return r;
	}
	return rename_to(file, folder_fd, path, 0);
}

void temp_file_done(struct temp_file *file)
{
	closep(&file->fd);
	if (*file->name)
		unlinkat(file->folder_fd, file->name, 0);
	closep(&file->folder_fd);
	*file = TEMP_FILE_INIT;
}

void temp_file_sweep(const char *folder)
{
	CLEANUP(closedirp) DIR *items = opendir(folder);
	struct stat status;

	for (const struct dirent *item; items && (item = readdir(items));)
		if (fnmatch(".lookback-[0-9]*-[0-9]*.partial", item->d_name, 0) == 0 &&
		    fstatat(dirfd(items), item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(status.st_mode) && status.st_uid == geteuid())
			unlinkat(dirfd(items), item->d_name, 0);
}
