#include "common/base/cgroup-owner.h"

#include "common/base/parse.h"

enum { ID_DIGITS = 64, SHORT_ID_DIGITS = 12 };

bool cgroup_is_within(const char *path, const char *ancestor)
{
	const char *rest = startswith(path, ancestor);

	return rest && (!*rest || *rest == '/' || streq(ancestor, "/"));
}

/* Where the suffix starts, or NULL. Something must come before it. */
static char *find_suffix(const char *text, const char *suffix)
{
	size_t length = strlen(text), own = strlen(suffix);

	return length > own && streq(text + length - own, suffix) ? (char *)text + length - own : NULL;
}

static bool cut_suffix(char *text, const char *suffix)
{
	char *start = find_suffix(text, suffix);

	if (start)
		*start = '\0';
	return start;
}

bool is_unit_name(const char *name)
{
	static const char *const types[] = {".service", ".scope", ".slice", ".socket", ".mount", ".swap"};

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (find_suffix(name, types[i]))
			return true;
	return false;
}

static bool is_id(const char *text)
{
	return strspn(text, "0123456789abcdef") == ID_DIGITS && !text[ID_DIGITS];
}

char *container_shorten(char *name)
{
	if (is_id(name))
		name[SHORT_ID_DIGITS] = '\0';
	return name;
}

/* Undoes systemd's \xNN, in place. */
static const char *unescaped(char *name)
{
	char *to = name;

	for (const char *at = name; *at; to++) {
		uint8_t byte = 0;
		bool escape = startswith(at, "\\x") && at[2] &&
			      parse_hex((char[]){at[2], at[3], 0}, &byte, 1) >= 0 && byte;

		*to = (char)(escape ? byte : *at);
		at += escape ? strlen("\\xNN") : 1;
	}
	*to = '\0';
	return name;
}

/*
 * Docker, containerd, CRI-O and podman end a folder's name in the id, with whatever cgroup driver: ID,
 * docker-ID.scope, crio-ID, a.slice:cri-containerd:ID. Their monitor, conmon, is not in the container.
 */
static const char *id_in(const char *folder)
{
	const char *id = folder + saturating_sub(strlen(folder), ID_DIGITS);

	return is_id(id) && (id == folder || strchr("-:", id[-1])) && !strstr(folder, "conmon-") ? id : NULL;
}

/* Changes the folder's name, and returns a part of it or NULL. `below` is the rest of the path. */
static const char *container_in(const char *parent, char *folder, const char *below)
{
	const char *name = startswith(folder, "lxc.payload.");
	bool is_scope = !name && cut_suffix(folder, ".scope");

	if (name || (name = id_in(folder)))
		return name;
	if (streq(parent, "lxc") || streq(parent, "lxc.payload"))
		return folder;
	/* systemd-nspawn keeps itself beside the container, in the same unit. */
	if (!cgroup_is_within(below, "/payload"))
		return NULL;
	if (startswith(folder, "systemd-nspawn@") && cut_suffix(folder, ".service"))
		return unescaped(strchr(folder, '@') + 1);
	if (is_scope && streq(parent, "machine.slice"))
		return unescaped(folder + (startswith(folder, "machine-") ? strlen("machine-") : 0));
	return NULL;
}

static const char *unit_in(const char *folder)
{
	/* systemd puts this before a name that could be taken for one of the kernel's files. */
	return is_unit_name(folder) ? folder + (*folder == '_') : NULL;
}

bool cgroup_next_owner(const char **path, enum cgroup_owner kind, char name[static OWNER_NAME_MAX])
{
	char parent[OWNER_NAME_MAX] = "", folder[OWNER_NAME_MAX], scratch[OWNER_NAME_MAX];

	while (*(*path += strspn(*path, "/"))) {
		size_t length = strcspn(*path, "/");

		/* A longer name is no folder's, and a part of it would be a false one. */
		snprintf(folder, sizeof(folder), "%.*s", length < sizeof(folder) ? (int)length : 0, *path);
		*path += length;

		const char *found =
			kind == OWNER_UNIT
				? unit_in(folder)
				: container_in(parent, memcpy(scratch, folder, sizeof(folder)), *path);

		if (found && *found) {
			snprintf(name, OWNER_NAME_MAX, "%s", found);
			return true;
		}
		memcpy(parent, folder, sizeof(folder));
	}
	return false;
}

const char *cgroup_owner(const char *path, enum cgroup_owner kind, char name[static OWNER_NAME_MAX])
{
	bool found = false;

	while (path && cgroup_next_owner(&path, kind, name))
		found = true;
	return found ? name : NULL;
}
