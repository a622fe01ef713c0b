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

/* Copies what the pattern's first group matches. */
static bool extract(const char *text, const char *pattern, char *out, size_t size)
{
	regmatch_t parts[2];
	regex_t compiled;

	if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE) != 0)
		return false;

	bool found = regexec(&compiled, text, ARRAY_SIZE(parts), parts, 0) == 0;

	if (found)
		snprintf(out, size, "%.*s", (int)(parts[1].rm_eo - parts[1].rm_so), text + parts[1].rm_so);
	regfree(&compiled);
	return found;
}

/* From the head of that CPU's stack dump. A report may have those of others too. */
static void find_running(const char *report, const char *cpu, struct task_identity *task)
{
	char pattern[96], rest[256], *end;

	snprintf(pattern, sizeof(pattern),
		 "^CPU: %s [UID: 0-9]*PID: ([0-9]+ Comm: .*) (Not tainted|Tainted:)", cpu);
	if (!extract(report, pattern, rest, sizeof(rest)))
		return;
	if ((end = strstr(rest, " Kdump: loaded")))
		*end = '\0';
	task->tid = (int)strtol(rest, &end, 10);
	snprintf(task->comm, sizeof(task->comm), "%s", startswith(end, " Comm: ") ?: "");
}

void victim_from_report(struct victim *victim, const char *report)
{
	bool is_stall = startswith(report, "rcu: INFO: ");
	const char *after = startswith(report, "watchdog: BUG: soft lockup - CPU#");
	char number[16];

	if (after)
		snprintf(number, sizeof(number), "%ld", strtol(after, NULL, 10));
	/* /dev/kmsg writes a tab as \x09. */
	if (after || (is_stall && extract(report, "^rcu: \\\\x09([0-9]+)-", number, sizeof(number))))
		find_running(report, number, &victim->task);
	else if (is_stall &&
		 extract(report, "^rcu: .*Tasks blocked on .*\\): P([0-9]+)", number, sizeof(number)))
		victim->task.tid = (int)strtol(number, NULL, 10);
	else
		return;
	/* The log has the ids of the first namespace. */
	if (in_pid_namespace())
		victim->task.tid = 0;
	task_identity_from_proc(&victim->task);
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
