/* Whom an incident befell, and who sent the signal. */
#include "client/commands/json.h"
#include "client/commands/show/sections.h"
#include "client/tty/terminal.h"
#include "common/base/cgroup-owner.h"
#include "common/base/text.h"

const char *signal_text(char out[static 32], int signal)
{
	if (sigabbrev_np(signal))
		snprintf(out, 32, "SIG%s", sigabbrev_np(signal));
	else
		snprintf(out, 32, "signal %d", signal);
	return out;
}

/* "nginx/124 in nginx.service" */
static void print_task(const struct named_task *task)
{
	char container[OWNER_NAME_MAX];

	printf("%s", TEXT(task->comm ?: task->tid ? "?" : "a process"));
	if (task->tid)
		printf("/%d", task->tid);
	if (task->pid && task->pid != task->tid)
		printf(" of process %d", task->pid);
	if (cgroup_owner(task->cgroup, OWNER_CONTAINER, container))
		printf(" in the container %s", TEXT(container_shorten(container)));
	else if (task->unit)
		printf(" in %s", TEXT(task->unit));
	else if (task->cgroup && !streq(task->cgroup, "/"))
		printf(" in the cgroup %s", TEXT(task->cgroup));
}

void victim_print(const struct manifest *manifest)
{
	char signal[32];

	if (!task_is_named(&manifest->victim.task))
		return;
	printf("\n%s%s%s ", STYLED(STYLE_BOLD, "victim:"));
	print_task(&manifest->victim.task);
	if (manifest->victim.signal) {
		printf("\n  got %s from ", signal_text(signal, manifest->victim.signal));
		if (task_is_named(&manifest->sender.task))
			print_task(&manifest->sender.task);
		else
			printf("%s", manifest->sender.is_kernel ? "the kernel" : "an unknown sender");
	}
	if (manifest->victim.exit_status)
		printf("\n  exited with status %d", manifest->victim.exit_status);
	if (manifest->victim.result)
		printf("\n  its service failed with the result %s", TEXT(manifest->victim.result));
	putchar('\n');
}

static json_t *number_json(int number)
{
	return number ? json_integer(number) : json_null();
}

static json_t *named_task_json(const struct named_task *task)
{
	char container[OWNER_NAME_MAX];

	// clang-format off
	return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}",
		"pid", number_json(task->pid),
		"tid", number_json(task->tid),
		"comm", text_json(task->comm),
		"cgroup", text_json(task->cgroup),
		"unit", text_json(task->unit),
		"container", text_json(cgroup_owner(task->cgroup, OWNER_CONTAINER, container)));
	// clang-format on
}

json_t *victim_json(const struct manifest *manifest)
{
	char signal[32];

	if (!task_is_named(&manifest->victim.task))
		return json_null();
	// clang-format off
	return object_with(named_task_json(&manifest->victim.task), json_pack("{s:o, s:o, s:o}",
		"signal", text_json(manifest->victim.signal ? signal_text(signal, manifest->victim.signal) : NULL),
		"exit_status", number_json(manifest->victim.exit_status),
		"result", text_json(manifest->victim.result)));
	// clang-format on
}

json_t *sender_json(const struct manifest *manifest)
{
	if (!task_is_named(&manifest->sender.task) && !manifest->sender.is_kernel)
		return json_null();
	return object_with(named_task_json(&manifest->sender.task),
			   json_pack("{s:b}", "kernel", manifest->sender.is_kernel));
}
