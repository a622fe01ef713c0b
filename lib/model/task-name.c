#include "lib/model/task-name.h"

#include "common/base/text.h"
#include "common/format/helper-name.h"

/* Any program can take the helper's name, but a service's cgroup holds only its own processes. */
static bool is_recorder(const struct recording *recording, const struct task_name *name, uint64_t time)
{
	int32_t recorder = recording->manifest.recorder.pid;

	if (recorder <= 0 || name->task.pid == recorder)
		return recorder > 0;
	if (!name->comm || (!streq(name->comm, HELPER_NAME) && !streq(name->comm, HOLDER_NAME)) ||
	    !name->membership.cgroup)
		return false;

	struct time_span span;

	return streq(history_membership(recording->history, recorder, time, &span).cgroup ?: "",
		     name->membership.cgroup);
}

void task_name_at(const struct recording *recording, struct task_id task, uint64_t time,
		  struct task_name *name)
{
	*name = (struct task_name){.task = task, .span = {0, TIME_NEVER}};
	if (task.tid == 0) {
		name->comm = "idle";
	} else if (task.tid == TASK_OUTSIDE) {
		name->comm = OUTSIDE_COMM;
	} else if (task.tid > 0) {
		struct time_span stay;

		name->comm = history_comm(recording->history, task.tid, time, &name->span);
		name->membership = history_membership(recording->history, task.tid, time, &stay);
		name->span = (struct time_span){MAX(name->span.from, stay.from),
						MIN(name->span.until, stay.until)};
		name->is_recorder = is_recorder(recording, name, time);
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

	if (stpcpy(out, recorder_mark(name)) > out)
		return out;
	if (cgroup_owner(path, OWNER_CONTAINER, owner))
		container_shorten(owner);
	else if (!cgroup_owner(path, OWNER_UNIT, owner) || !is_telling_service(owner, name->comm))
		return out;
	at = stpcpy(at, " [");
	stpcpy(at + text_escape(at, 4 * (size_t)OWNER_NAME_MAX, owner), "]");
	return out;
}
