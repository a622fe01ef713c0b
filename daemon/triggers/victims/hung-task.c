/* Type=hung-task: the kernel finds a task that has been blocked for kernel.hung_task_timeout_secs. */
#include "daemon/triggers/bpf/hung-task.h"

#include <inttypes.h>

#include "common/base/io.h"
#include "daemon/triggers/event-rings.h"

#include <daemon/triggers/bpf/hung-task.skel.h>

#define TIMEOUT_PATH "/proc/sys/kernel/hung_task_timeout_secs"

struct hung_watcher {
	struct watcher base;
	struct hung_task_bpf *object;
	struct event_rings rings;
};

static int open_hung(struct watcher *base, struct error *error)
{
	struct hung_watcher *watcher = (struct hung_watcher *)base;

	if (access("/proc/sys/kernel", F_OK) == 0 && access(TIMEOUT_PATH, F_OK) < 0)
		return error_set(error, -ENOMEDIUM, "the kernel does not look for hung tasks");

	struct hung_task_bpf *object = watcher->object = hung_task_bpf__open();

	if (!object)
		return error_set(error, negative_errno(), "%m");
	object->rodata->facts_namespace = task_facts_namespace();

	int r = hung_task_bpf__load(object) ?: hung_task_bpf__attach(object);

	if (r < 0)
		return error_set(error, r, "it takes BPF and the kernel's BTF: %m");
	return event_rings_open_reports(&watcher->rings, base, bpf_map__fd(object->maps.reports), error);
}

static void close_hung(struct watcher *base)
{
	struct hung_watcher *watcher = (struct hung_watcher *)base;

	event_rings_close(&watcher->rings, base);
	hung_task_bpf__destroy(watcher->object);
}

/* In place of khungtaskd's. */
static struct trigger_cause blocked_stack(const struct hung_task *hung)
{
	struct trigger_cause cause = {.has_task = true,
				      .pid = (int)hung->task.pid,
				      .tid = (int)hung->task.tid,
				      .cpu = (int)hung->cpu};
	size_t size = MIN((size_t)MAX(hung->stack_size, 0), sizeof(hung->stack));

	_Static_assert(sizeof(hung->stack) < sizeof(cause.chain), "room for the stack");
	if (size) {
		cause.chain[0] = PERF_CONTEXT_KERNEL;
		memcpy(cause.chain + 1, hung->stack, size);
		cause.chain_count = 1 + size / sizeof(*hung->stack);
	}
	return cause;
}

static int next_hung(struct watcher *base, struct trigger *hit, struct error *error UNUSED)
{
	struct hung_watcher *watcher = (struct hung_watcher *)base;
	struct perf_sample sample;
	struct hung_task hung;
	uint64_t timeout = 0;

	if (!event_rings_next(&watcher->rings, &sample, hit) || sample.raw_size < sizeof(hung))
		return 0;
	memcpy(&hung, sample.raw, sizeof(hung));
	hit->cause = blocked_stack(&hung);
	hit->victim.task = task_facts_identity(&hung.task);
	read_u64(&timeout, TIMEOUT_PATH);
	snprintf(hit->detail, sizeof(hit->detail), "%s is hung: blocked for more than %" PRIu64 " s",
		 IDENTITY_TEXT(&hit->victim.task), timeout);
	snprintf(hit->log_pattern, sizeof(hit->log_pattern), "^INFO: task .*:%u blocked",
		 hung.task.kernel_tid);
	return 1;
}

const struct watcher_ops hung_task_watcher = {
	.size = sizeof(struct hung_watcher),
	.open = open_hung,
	.close = close_hung,
	.next = next_hung,
	.per_cpu = true,
};
