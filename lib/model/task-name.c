#include "lib/model/task-name.h"

#include "common/base/text.h"

void task_name_at(const struct recording *recording, struct task_id task, uint64_t time,
		  struct task_name *name)
{
	*name = (struct task_name){.task = task, .span = {0, TIME_NEVER}};
	if (task.tid == 0)
		name->comm = "idle";
	else if (task.tid > 0)
		name->comm = history_comm(recording->history, task.tid, time, &name->span);

	name->length = text_escape(name->text, 4 * (size_t)COMM_SIZE, name->comm ? name->comm : "?");
	if (task.tid >= 0)
		name->length += snprintf(name->text + name->length, sizeof(name->text) - name->length, "/%d",
					 task.tid);
}
