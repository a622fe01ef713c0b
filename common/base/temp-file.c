#include "common/base/temp-file.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

enum { NAME_ATTEMPTS = 100 };

static int open_named(struct draft *draft, mode_t mode)
{
	char name[sizeof(draft->temporary)];

	for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
		snprintf(name, sizeof(name), ".lookback-%d-%d.partial", getpid(), attempt);
		draft->fd = openat(draft->folder_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
		if (draft->fd >= 0) {
			memcpy(draft->temporary, name, sizeof(name));
			return 0;
		}
		if (errno != EEXIST)
			break;
	}
	return negative_errno();
}

int draft_open(struct draft *draft, int folder_fd, mode_t mode)
{
	int r = 0;

	draft->folder_fd = fcntl(folder_fd, F_DUPFD_CLOEXEC, 0);
	if (draft->folder_fd < 0)
		return negative_errno();
	draft->fd = openat(folder_fd, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
	if (draft->fd < 0)
		r = errno == EOPNOTSUPP || errno == EISDIR ? open_named(draft, mode) : negative_errno();
	/* Overrides the umask. Some file systems have no modes, which is no reason to lose the file. */
	if (r == 0)
		fchmod(draft->fd, mode);
	return r;
}

int draft_publish(struct draft *draft, int folder_fd, const char *name)
{
	char self[32];

	if (!*draft->temporary) {
		snprintf(self, sizeof(self), "/proc/self/fd/%d", draft->fd);
		return linkat(AT_FDCWD, self, folder_fd, name, AT_SYMLINK_FOLLOW) < 0 ? negative_errno() : 0;
	}
	if (renameat2(draft->folder_fd, draft->temporary, folder_fd, name, RENAME_NOREPLACE) == 0) {
		*draft->temporary = '\0';
		return 0;
	}
	/* NFS lacks the flag, but a link replaces nothing either. */
	if (errno == EINVAL && linkat(draft->folder_fd, draft->temporary, folder_fd, name, 0) == 0)
		return 0;
	return negative_errno();
}

void draft_done(struct draft *draft)
{
	closep(&draft->fd);
	if (*draft->temporary)
		unlinkat(draft->folder_fd, draft->temporary, 0);
	closep(&draft->folder_fd);
	*draft = DRAFT_INIT;
}

void draft_sweep(const char *folder)
{
	CLEANUP(closedirp) DIR *items = opendir(folder);
	struct stat status;

	for (const struct dirent *item; items && (item = readdir(items));)
		if (fnmatch(".lookback-[0-9]*-[0-9]*.partial", item->d_name, 0) == 0 &&
		    fstatat(dirfd(items), item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(status.st_mode) && status.st_uid == geteuid())
			unlinkat(dirfd(items), item->d_name, 0);
}
