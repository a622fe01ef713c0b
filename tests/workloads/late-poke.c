/*
 * Preloaded into the daemon. If the file $POKE_IF_EXISTS is there when it reads /proc/kcore, this removes the
 * file and first switches a static key off, so that the text that is read is no longer what was traced.
 */
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_kcore(int fd)
{
	char link[32], target[32] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return readlink(link, target, sizeof(target) - 1) > 0 && strcmp(target, "/proc/kcore") == 0;
}

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
	const char *flag = getenv("POKE_IF_EXISTS");

	if (flag && is_kcore(fd) && unlink(flag) == 0) {
		int key = open("/proc/sys/kernel/sched_schedstats", O_WRONLY | O_CLOEXEC);

		if (write(key, "0", 1) != 1)
			abort();
		close(key);
	}
	return syscall(SYS_pread64, fd, buf, nbytes, offset);
}
