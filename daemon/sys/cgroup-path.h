/* A cgroup by its path, which it may leave and another may take, as at each restart of a service. */
#pragma once

#include <event2/event.h>
#include <limits.h>

#include "common/base/error.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

struct cgroup_path {
	char text[PATH_MAX];
	size_t root_length; /* of the part that leads to the hierarchy's mount */
};

/*
 * The name is as /proc/PID/cgroup and systemd give it, or else a full path. The cgroup need not exist, but
 * its hierarchy must.
 */
int cgroup_path_find(const char *name, struct cgroup_path *path, struct error *error);
/* Returns a descriptor of the cgroup that is there now, or -ENOENT and the id 0 if there is none. */
int cgroup_path_open(const char *path, uint64_t *id);
/* Whether that cgroup has been removed since. */
bool cgroup_is_gone(int fd);

/* Calls the handler, on the event loop, when a cgroup may have come to a path or left it. */
struct cgroup_path_watch;

int cgroup_path_watch_new(struct event_base *base, void (*handler)(void *context), void *context,
			  struct cgroup_path_watch **watch);
/* Call it before each look at the path, since the folders above come and go too. NULL watches nothing. */
int cgroup_path_watch_set(struct cgroup_path_watch *watch, const struct cgroup_path *path);
void cgroup_path_watch_free(struct cgroup_path_watch *watch);
