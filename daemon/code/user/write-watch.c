#include "daemon/code/user/write-watch.h"

#include <linux/magic.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"

/* All of root's programs share the kernel's limit, which can be as low as 8192. */
enum { WATCHES_MAX = 2048 };

struct watched_file {
	int number; /* 0 once the kernel has ended the watch */
	struct file_identity file;
	struct digest image;
	struct first_write write;
};

struct write_watch {
	int fd, stop_fd;
	struct background_job reader;

	pthread_mutex_t lock;
	struct watched_file files[WATCHES_MAX]; /* the latest, in a ring */
	size_t count;
};

static struct watched_file *file_with(struct write_watch *watch, int number)
{
	for (size_t i = 0; number > 0 && i < MIN(watch->count, WATCHES_MAX); i++)
		if (watch->files[i].number == number)
			return &watch->files[i];
	return NULL;
}

/* A watch ends with its first event. Events of files have no name. */
static void read_events(struct write_watch *watch)
{
	for (struct inotify_event event; read(watch->fd, &event, sizeof(event)) == sizeof(event);) {
		struct watched_file *file = file_with(watch, event.wd);

		if (!file)
			continue;
		file->number = 0;
		file->write = (struct first_write){event.mask & IN_MODIFY ? WRITE_NOTICED : WRITE_NEVER,
						   perf_clock_now()};
	}
}

static void read_until_stopped(void *context)
{
	struct write_watch *watch = context;
	struct pollfd fds[] = {{watch->fd, POLLIN, 0}, {watch->stop_fd, POLLIN, 0}};

	while (poll(fds, ARRAY_SIZE(fds), -1) < 0 || !fds[1].revents) {
		LOCKED(&watch->lock);

		read_events(watch);
	}
}

int write_watch_add(int watch_fd, int path_fd)
{
	struct statfs filesystem;
	char path[32];

	/* There a watch would keep a deleted subvolume from being freed. */
	if (fstatfs(path_fd, &filesystem) < 0 || filesystem.f_type == BTRFS_SUPER_MAGIC)
		return 0;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);

	int number = inotify_add_watch(watch_fd, path, IN_MODIFY | IN_ONESHOT);

	return MAX(number, 0);
}

void write_watch_note(struct write_watch *watch, int number, const struct file_identity *file,
		      const struct digest *image)
{
	LOCKED(&watch->lock);
	struct watched_file *slot = file_with(watch, number);

	if (number <= 0)
		return;
	if (!slot) {
		slot = &watch->files[watch->count++ % WATCHES_MAX];
		if (slot->number)
			inotify_rm_watch(watch->fd, slot->number);
	} else if (!digest_is_set(image)) {
		return;
	}
	*slot = (struct watched_file){.number = number, .file = *file, .image = *image};
}

struct first_write write_watch_find(struct write_watch *watch, const struct file_identity *file,
				    const struct digest *image, uint64_t since)
{
	LOCKED(&watch->lock);

	read_events(watch);
	for (size_t i = saturating_sub(watch->count, WATCHES_MAX); i < watch->count; i++) {
		const struct watched_file *found = &watch->files[i % WATCHES_MAX];

		/* A scan gives no generation. */
		if (found->file.device == file->device && found->file.inode == file->inode &&
		    digest_equal(&found->image, image) && (found->number || found->write.noticed_at > since))
			return found->write;
	}
	return (struct first_write){WRITE_NOT_NOTICED, 0};
}

int write_watch_fd(const struct write_watch *watch)
{
	return watch->fd;
}

int write_watch_new(struct write_watch **result)
{
	struct write_watch *watch = calloc(1, sizeof(*watch));

	if (!watch)
		return -ENOMEM;
	pthread_mutex_init(&watch->lock, NULL);
	watch->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	watch->stop_fd = watch->fd < 0 ? -1 : eventfd(0, EFD_CLOEXEC);
	if (watch->stop_fd >= 0 &&
	    background_job_start(&watch->reader, "lb-write-watch", read_until_stopped, watch) >= 0)
		background_job_wake(&watch->reader);
	else
		closep(&watch->fd);
	*result = watch;
	return 0;
}

void write_watch_free(struct write_watch *watch)
{
	if (!watch)
		return;
	if (watch->stop_fd >= 0)
		eventfd_write(watch->stop_fd, 1);
	background_job_stop(&watch->reader);
	closep(&watch->fd);
	closep(&watch->stop_fd);
	free(watch);
}
