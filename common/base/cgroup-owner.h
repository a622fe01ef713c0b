/* What the path of a v2 cgroup says: the systemd units and the containers that it lies in. */
#pragma once

#include <limits.h>

#include "common/base/util.h"

enum cgroup_owner { OWNER_UNIT, OWNER_CONTAINER };

enum { OWNER_NAME_MAX = NAME_MAX + 1 };

/* Whether it is that cgroup, or lies below it. Both start with a slash, and only the root ends in one. */
bool cgroup_is_within(const char *path, const char *ancestor);

/*
 * Steps through the units or the containers, outermost first, and moves *path past each. A container goes
 * by its id, or by its name if the layout has that instead. Returns false, and leaves `name`, at the end.
 */
bool cgroup_next_owner(const char **path, enum cgroup_owner kind, char name[static OWNER_NAME_MAX]);
/* The innermost one. Returns name, or NULL if there is none, or no path. */
const char *cgroup_owner(const char *path, enum cgroup_owner kind, char name[static OWNER_NAME_MAX]);

/* Whether it ends in the type of a unit that has processes, such as ".service". */
bool is_unit_name(const char *name);
/* Cuts an id to the digits that container tools print, and leaves a name as it is. Returns name. */
char *container_shorten(char *name);
