#include "daemon/triggers/bpf/task-facts.h"

#include "common/base/pid-namespace.h"

__u32 task_facts_namespace(void)
{
	struct stat own;

	return in_pid_namespace() && stat("/proc/self/ns/pid", &own) == 0 ? (__u32)own.st_ino : 0;
}

struct task_identity task_facts_identity(const struct task_facts *facts)
{
	struct task_identity task = {.pid = (int)facts->pid, .tid = (int)facts->tid};
	/* The path has a slash for each folder's NUL, and the root's NUL ends it. */
	size_t size = facts->cgroup_size <= sizeof(task.cgroup) ? facts->cgroup_size : 0;

	snprintf(task.comm, sizeof(task.comm), "%.15s", facts->comm);
	for (size_t at = 0, length; at + 1 < size; at += length + 1) {
		length = strnlen(facts->cgroup + at, size - 2 - at);

		char *folder = task.cgroup + size - 2 - at - length;

		*folder = '/';
		memcpy(folder + 1, facts->cgroup + at, length);
	}
	if (size == 1)
		*task.cgroup = '/';
	return task;
}
