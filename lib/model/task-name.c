#include "lib/model/task-name.h"

#include "common/base/text.h"

void task_name_at(const struct recording *recording, struct task_id task, uint64_t time,
		  struct task_name *name)
{
	*name = (struct task_name){.task = task, .span = {0, TIME_NEVER}};
	if (task.tid == 0) {
		name->comm = "idle";
	} else if (task.tid > 0) {
		struct time_span stay;

		name->comm = history_comm(recording->history, task.tid, time, &name->span);
		name->membership = history_membership(recording->history, task.tid, time, &stay);
		name->span = (struct time_span){MAX(name->span.from, stay.from),
						MIN(name->span.until, stay.until)};
	}

	name->length = text_escape(name->text, 4 * (size_t)COMM_SIZE, name->comm ? name->comm : "?");
	if (task.tid >= 0)
		name->length += snprintf(name->text + name->length, sizeof(name->text) - name->length, "/%d",
					 task.tid);
}

static bool is_telling_service(const char *unit, const char *comm)
{
	const char *type = strrchr(unit, '.');

	return streq(type, ".service") && (!comm || startswith(unit, comm) != type);
}

const char *task_tag(const struct task_name *name, char out[static TASK_TAG_MAX])
{
	const char *path = name->membership.cgroup;
	char owner[OWNER_NAME_MAX], *at = out;

	*out = '\0';
	if (cgroup_owner(path, OWNER_CONTAINER, owner))
		container_shorten(owner);
	else if (!cgroup_owner(path, OWNER_UNIT, owner) || !is_telling_service(owner, name->comm))
		return out;
	at = stpcpy(at, " [");
	stpcpy(at + text_escape(at, 4 * (size_t)OWNER_NAME_MAX, owner), "]");
	return out;
}
