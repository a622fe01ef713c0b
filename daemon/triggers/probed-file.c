#include "daemon/triggers/probed-file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mount.h>
#include <sys/signalfd.h>
#include <sys/vfs.h>

#include "daemon/code/user/mapped-file.h"

#define LEASE_SIGNAL SIGURG

/* Through a mount of our own, which is in the way of no umount. Another namespace's cannot be cloned. */
static int open_apart(const char *path, struct stat *status)
{
	CLEANUP(closep) int place = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

	if (place < 0)
		place = open(path, O_PATH | O_CLOEXEC);
	if (place < 0 || fstat(place, status) < 0)
		return negative_errno();
	return S_ISREG(status->st_mode) && status->st_size ? mapped_file_open(place) : -ENOEXEC;
}

/* These refuse a lease that their server has not granted, as if there were a writer. */
static bool is_remote(int fd)
{
	struct statfs filesystem;

	return fstatfs(fd, &filesystem) == 0 &&
	       (filesystem.f_type == NFS_SUPER_MAGIC || filesystem.f_type == SMB2_SUPER_MAGIC ||
		filesystem.f_type == CIFS_SUPER_MAGIC);
}

/* A lease holds up whoever opens the file for writing, and signals this thread. */
static int take_lease(struct probed_file *file, struct error *error)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, LEASE_SIGNAL);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	file->signals_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (file->signals_fd < 0 || fcntl(file->fd, F_SETSIG, LEASE_SIGNAL) < 0 ||
	    fcntl(file->fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()}) < 0)
		return error_set(error, negative_errno(), "%m");
	file->has_lease = fcntl(file->fd, F_SETLEASE, F_RDLCK) == 0;
	if (!file->has_lease && errno == EAGAIN && !is_remote(file->fd))
		return error_set(error, -ETXTBSY, "it is being written to");
	return 0;
}

int probed_file_open(struct probed_file *file, const char *path, struct error *error)
{
	/* First, so that no umount falls between the two. */
	file->mounts_fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
	if (file->mounts_fd < 0)
		return error_set(error, negative_errno(), "cannot watch the mounts: %m");
	file->fd = open_apart(path, &file->status);
	if (file->fd == -ENOEXEC)
		return error_set(error, -ENOEXEC, "not an ELF program or library");
	if (file->fd < 0)
		return error_set(error, file->fd, "%m");
	snprintf(file->link, sizeof(file->link), "/proc/%d/fd/%d", getpid(), file->fd);
	return take_lease(file, error);
}

void probed_file_done(struct probed_file *file)
{
	closep(&file->fd);
	closep(&file->signals_fd);
	closep(&file->mounts_fd);
}

int probed_file_watch(const struct probed_file *file, int epoll_fd)
{
	if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, file->signals_fd, &(struct epoll_event){.events = EPOLLIN}) <
		    0 ||
	    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, file->mounts_fd, &(struct epoll_event){.events = EPOLLPRI}) <
		    0)
		return negative_errno();
	return 0;
}

int probed_file_check(const struct probed_file *file, const char *path, struct error *error)
{
	struct signalfd_siginfo signal;
	struct stat now;

	while (read(file->signals_fd, &signal, sizeof(signal)) > 0)
		;
	if (file->has_lease && fcntl(file->fd, F_GETLEASE) != F_RDLCK)
		return error_set(error, -ETXTBSY, "it is being written to");
	if (stat(path, &now) < 0)
		return error_set(error, negative_errno(), "%m");
	return now.st_dev == file->status.st_dev ? 0 : error_set(error, -ESTALE, "its mount has changed");
}

bool probed_file_is_replaced(const struct probed_file *file, const char *path)
{
	const struct stat *then = &file->status;
	struct stat now;

	return stat(path, &now) < 0 || now.st_dev != then->st_dev || now.st_ino != then->st_ino ||
	       now.st_mtim.tv_sec != then->st_mtim.tv_sec || now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}
