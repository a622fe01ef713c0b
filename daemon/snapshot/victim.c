#include "daemon/snapshot/victim.h"

#include <fcntl.h>
#include <regex.h>

#include "common/base/io.h"
#include "common/base/pid-namespace.h"

/* Copies what follows the key, on the line that starts with it. Leaves `out` if that does not fit. */
static void read_proc_line(int tid, const char *file, const char *key, char *out, size_t size)
{
	CLEANUP(buffer_done) struct buffer text = {0};
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", tid, file);
	if (read_file_at(AT_FDCWD, path, MIB, &text) < 0)
		return;
	for (char *rest = (char *)text.data, *line; (line = strsep(&rest, "\n"));) {
		const char *value = startswith(line, key);

		if (value && strlen(value) < size)
			stpcpy(out, value);
	}
}

void task_identity_from_proc(struct task_identity *task)
{
	char comm[64], pid[16] = "0";

	if (task->tid <= 0 || read_line(comm, sizeof(comm), "/proc/%d/comm", task->tid) < 0 ||
	    strncmp(comm, task->comm, strlen(task->comm)) != 0)
		return;
	snprintf(task->comm, sizeof(task->comm), "%.15s", comm);
	if (!task->pid) {
		read_proc_line(task->tid, "status", "Tgid:\t", pid, sizeof(pid));
		task->pid = (int)strtol(pid, NULL, 10);
	}
	if (!*task->cgroup)
		read_proc_line(task->tid, "cgroup", "0::", task->cgroup, sizeof(task->cgroup));
}

const char *task_identity_text(char out[static 32], const struct task_identity *task)
{
	if (task->tid)
		snprintf(out, 32, "%.15s/%d", *task->comm ? task->comm : "?", task->tid);
	else
		snprintf(out, 32, "%.15s", *task->comm ? task->comm : "?");
	return out;
}

const char *victim_service(const struct victim *victim, char out[static OWNER_NAME_MAX])
{
	if (*victim->service)
		return memcpy(out, victim->service, OWNER_NAME_MAX);
	for (const char *path = victim->task.cgroup; cgroup_next_owner(&path, OWNER_UNIT, out);) {
		const char *type = strrchr(out, '.');

		if (!type || !streq(type, ".slice"))
			return type && streq(type, ".service") ? out : NULL;
	}
	return NULL;
}

void victim_from_report(struct victim *victim, const char *report)
{
	/* What follows either of the alternatives is about the thread that runs grace periods. */
	static const char pattern[] =
		"^CPU: [0-9]+ (UID: [0-9]+ )?PID: ([0-9]+) Comm: (.*) (Not tainted|Tainted:)|"
		"^rcu: .* kthread (starved|timer wakeup)";
	regmatch_t parts[4];
	regex_t compiled;

	if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE) != 0)
		return;
	if (regexec(&compiled, report, ARRAY_SIZE(parts), parts, 0) == 0 && parts[2].rm_so >= 0) {
		const char *comm = report + parts[3].rm_so, *end = report + parts[3].rm_eo;

		end = memmem(comm, (size_t)(end - comm), " Kdump: loaded", strlen(" Kdump: loaded")) ?: end;
		snprintf(victim->task.comm, sizeof(victim->task.comm), "%.*s", (int)(end - comm), comm);
		/* The log has the ids of the first namespace. */
		victim->task.tid = in_pid_namespace() ? 0 : (int)strtol(report + parts[2].rm_so, NULL, 10);
		task_identity_from_proc(&victim->task);
	}
	regfree(&compiled);
}

static bool copy_text(char **field, const char *text)
{
	return !text || !*text || (*field = strdup(text));
}

static bool name_task(const struct task_identity *task, const char *unit, struct named_task *named)
{
	char owner[OWNER_NAME_MAX];

	named->pid = task->pid;
	named->tid = task->tid;
	return copy_text(&named->comm, task->comm) && copy_text(&named->cgroup, task->cgroup) &&
	       copy_text(&named->unit, *unit ? unit : cgroup_owner(task->cgroup, OWNER_UNIT, owner));
}

int victim_describe(const struct victim *victim, struct manifest *manifest)
{
	manifest->victim.signal = victim->signal;
	manifest->victim.exit_status = victim->exit_status;
	manifest->sender.is_kernel = victim->sent_by_kernel;

	bool copied = name_task(&victim->task, victim->service, &manifest->victim.task) &&
		      name_task(&victim->sender, "", &manifest->sender.task) &&
		      copy_text(&manifest->victim.result, victim->result);

	return copied ? 0 : -ENOMEM;
}
