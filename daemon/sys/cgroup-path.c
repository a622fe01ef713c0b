#include "daemon/sys/cgroup-path.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum { DEPTH_MAX = 64 };

struct cgroup_path_watch {
	void (*handler)(void *context);
	void *context;
	struct event_base *base;
	struct event *event;
	int fd;
	int folders[DEPTH_MAX]; /* inotify's numbers, from the root down */
	size_t count;
};

static bool is_cgroup_fs(const struct statfs *fs)
{
	return fs->f_type == CGROUP2_SUPER_MAGIC || fs->f_type == CGROUP_SUPER_MAGIC;
}

/* Without empty parts and dots, so that it ends as the kernel's own name for it does. */
static bool make_path(const char *root, const char *name, struct cgroup_path *path)
{
	char joined[PATH_MAX], *rest = joined;
	size_t length = 0, depth = 0;
	struct statfs fs;

	*path = (struct cgroup_path){0};
	if ((size_t)snprintf(joined, sizeof(joined), "%s/%s", root, name) >= sizeof(joined))
		return false;
	for (const char *part; (part = strsep(&rest, "/"));) {
		if (!*part || streq(part, "."))
			continue;
		length += (size_t)sprintf(path->text + length, "/%s", part);
		if (!path->root_length && statfs(path->text, &fs) == 0 && is_cgroup_fs(&fs))
			path->root_length = length;
		depth++;
	}
	return path->root_length && depth <= DEPTH_MAX;
}

int cgroup_path_find(const char *name, struct cgroup_path *path, struct error *error)
{
	/* The last is where systemd keeps the v2 hierarchy on a machine that has those of v1 too. */
	static const char *const roots[] = {"", CGROUP_ROOT, CGROUP_ROOT "/unified"};
	struct cgroup_path found;
	struct stat folder;

	for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
		if (!make_path(roots[i], name, &found))
			continue;
		if (stat(found.text, &folder) == 0 ? !S_ISDIR(folder.st_mode) : errno != ENOENT)
			break;
		*path = found;
		return 0;
	}
	return error_set(error, -EINVAL, "there can be no cgroup %s under " CGROUP_ROOT, name);
}

int cgroup_path_open(const char *path, uint64_t *id)
{
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat folder;

	if (fd < 0 && errno != ENOENT && errno != ENODEV)
		return negative_errno();
	*id = fd >= 0 && fstat(fd, &folder) == 0 ? folder.st_ino : 0;
	return *id ? take_fd(&fd) : -ENOENT;
}

bool cgroup_is_gone(int fd)
{
	CLEANUP(closep) int file = openat(fd, "cgroup.procs", O_RDONLY | O_CLOEXEC);

	return file < 0 && (errno == ENOENT || errno == ENODEV);
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *context)
{
	struct cgroup_path_watch *watch = context;
	char events[16 * KIB];

	if (read(fd, events, sizeof(events)) > 0)
		watch->handler(watch->context);
}

int cgroup_path_watch_new(struct event_base *base, void (*handler)(void *context), void *context,
			  struct cgroup_path_watch **watch)
{
	struct cgroup_path_watch *made = malloc(sizeof(*made));

	if (!made)
		return -ENOMEM;
	*made = (struct cgroup_path_watch){handler, context, base, .fd = -1};
	*watch = made;
	return 0;
}

static int start_watching(struct cgroup_path_watch *watch)
{
	if (watch->fd < 0 && (watch->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) < 0)
		return negative_errno();
	if (!watch->event)
		watch->event = event_new(watch->base, watch->fd, EV_READ | EV_PERSIST, on_readable, watch);
	return watch->event && event_add(watch->event, NULL) == 0 ? 0 : -ENOMEM;
}

/* From the top, so that a folder which is made meanwhile is either found or reported. */
static int watch_folders(struct cgroup_path_watch *watch, const struct cgroup_path *path)
{
	int r = start_watching(watch);
	char folder[PATH_MAX];

	for (const char *end = path->text + path->root_length; r >= 0 && *end;
	     end = strchrnul(end + 1, '/')) {
		snprintf(folder, sizeof(folder), "%.*s", (int)(end - path->text), path->text);
		r = inotify_add_watch(watch->fd, folder, IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR);
		if (r < 0)
			return errno == ENOENT ? 0 : negative_errno();
		watch->folders[watch->count++] = r;
	}
	return MIN(r, 0);
}

int cgroup_path_watch_set(struct cgroup_path_watch *watch, const struct cgroup_path *path)
{
	const struct cgroup_path_watch before = *watch;

	watch->count = 0;

	int r = path ? watch_folders(watch, path) : 0;

	for (size_t old = 0; old < before.count; old++) {
		size_t at = 0;

		while (at < watch->count && watch->folders[at] != before.folders[old])
			at++;
		if (at == watch->count)
			inotify_rm_watch(watch->fd, before.folders[old]);
	}
	return r;
}

void cgroup_path_watch_free(struct cgroup_path_watch *watch)
{
	if (!watch)
		return;
	if (watch->event)
		event_free(watch->event);
	closep(&watch->fd);
	free(watch);
}
