/* Type=pressure: tasks stall for too much of a window. The kernel does the measuring. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "common/base/text.h"
#include "daemon/sys/cgroup-path.h"
#include "daemon/sys/clock.h"
#include "daemon/triggers/watcher.h"

/*
 * systemd gives a service's memory.pressure to its User=, and we have no CAP_DAC_OVERRIDE. So this thread
 * alone is the file's owner, for one call.
 */
static int open_as_owner(const char *path, int flags)
{
	int fd = open(path, flags);

	if (fd >= 0 || errno != EACCES)
		return fd;

	/* The owner may not be able to follow the path. */
	CLEANUP(closep) int found = open(path, O_PATH | O_CLOEXEC);
	struct stat file;
	char link[32];

	if (found < 0 || fstat(found, &file) < 0)
		return -1;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", found);

	int dumpable = prctl(PR_GET_DUMPABLE), own = setfsuid(file.st_uid);

	fd = open(link, flags);

	int code = errno;

	setfsuid((uid_t)own);
	/* A change of user resets it. */
	prctl(PR_SET_DUMPABLE, dumpable);
	errno = code;
	return fd;
}

static int open_pressure(struct watcher *watcher, struct error *error)
{
	const struct trigger_config *config = watcher->config;
	const char *resource = pressure_resource_name(config->resource);
	char path[PATH_MAX], request[64];
	int length = snprintf(request, sizeof(request), "%s %" PRIu64 " %" PRIu64,
			      pressure_stall_name(config->stall),
			      (uint64_t)MAX(config->threshold / NSEC_PER_USEC, 1),
			      (uint64_t)(config->window / NSEC_PER_USEC));

	if (*config->cgroup)
		snprintf(path, sizeof(path), "%s/%s/%s.pressure",
			 startswith(config->cgroup, CGROUP_ROOT "/") ? "" : CGROUP_ROOT, config->cgroup,
			 resource);
	else
		snprintf(path, sizeof(path), "/proc/pressure/%s", resource);
	watcher->poll = (struct pollfd){.fd = open_as_owner(path, O_RDWR | O_NONBLOCK | O_CLOEXEC),
					.events = POLLPRI};
	if (watcher->poll.fd < 0)
		return error_set(error, negative_errno(), "cannot open %s: %m", path);
	if (write(watcher->poll.fd, request, (size_t)length + 1) < 0)
		return error_set(error, negative_errno(), "%s refuses \"%s\": %m%s", path, request,
				 errno == EINVAL ? "; without CAP_SYS_RESOURCE, Window= is a multiple of 2s"
						 : "");
	return 0;
}

static void close_pressure(struct watcher *watcher)
{
	closep(&watcher->poll.fd);
}

static int next_stall(struct watcher *watcher, struct trigger *hit, struct error *error)
{
	const struct trigger_config *config = watcher->config;
	short events = watcher->poll.revents;

	watcher->poll.revents = 0;
	if (events & POLLERR)
		return error_set(error, -ENODEV, "the cgroup has gone");
	if (!(events & POLLPRI))
		return 0;
	hit->time = perf_clock_now();
	snprintf(hit->detail, sizeof(hit->detail), "%s pressure: %s tasks%s%.128s stalled for %s within %s",
		 pressure_resource_name(config->resource), config->stall == STALL_FULL ? "all" : "some",
		 *config->cgroup ? " of " : "", config->cgroup, TEXT_DURATION((int64_t)config->threshold),
		 TEXT_DURATION((int64_t)config->window));
	return 1;
}

const struct watcher_ops pressure_watcher = {
	.size = sizeof(struct watcher),
	.open = open_pressure,
	.close = close_pressure,
	.next = next_stall,
};
