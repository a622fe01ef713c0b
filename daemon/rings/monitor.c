#include "daemon/rings/monitor.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

/* However fast the rings fill. */
#define REST_AFTER_WAKING (2 * NSEC_PER_MSEC)

static uint64_t check_cpus(const struct ring_monitor *monitor)
{
	uint64_t rest = 3600 * NSEC_PER_SEC;

	for (size_t i = 0; i < monitor->cpu_count; i++) {
		uint64_t wanted = monitor->ops->monitor(monitor->source, &monitor->cpus[i]);

		rest = MIN(rest, wanted);
	}
	return rest;
}

static void check_until_stopped(void *context)
{
	struct ring_monitor *monitor = context;
	struct epoll_event events[64];

	while (!monitor->stopping) {
		uint64_t rest = check_cpus(monitor);
		int rest_ms = (int)((rest + NSEC_PER_MSEC - 1) / NSEC_PER_MSEC);

		if (!monitor->source->attr.wakeup_watermark)
			background_job_rest(&monitor->job, rest);
		else if (epoll_wait(monitor->epoll_fd, events, ARRAY_SIZE(events), rest_ms) != 0)
			background_job_rest(&monitor->job, REST_AFTER_WAKING);
	}
}

static int watch(const struct ring_monitor *monitor, int fd)
{
	/* By edge, since nobody reads these rings. */
	struct epoll_event event = {.events = EPOLLIN | EPOLLET};

	return epoll_ctl(monitor->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? negative_errno() : 0;
}

int ring_monitor_start(struct ring_monitor *monitor, const struct source_ops *ops,
		       const struct source *source, struct source_cpu *cpus, size_t cpu_count)
{
	if (!ops->monitor)
		return 0;
	*monitor = (struct ring_monitor){.ops = ops, .source = source, .cpus = cpus, .cpu_count = cpu_count};
	monitor->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	monitor->stop_fd = eventfd(0, EFD_CLOEXEC);

	int r = monitor->epoll_fd < 0 || monitor->stop_fd < 0 ? negative_errno()
							      : watch(monitor, monitor->stop_fd);

	for (size_t i = 0; r >= 0 && source->attr.wakeup_watermark && i < cpu_count; i++)
		r = watch(monitor, cpus[i].ring.fd);
	if (r >= 0)
		r = background_job_start(&monitor->job, "lb-monitor", check_until_stopped, monitor);
	if (r < 0)
		ring_monitor_stop(monitor);
	else
		background_job_wake(&monitor->job);
	return r;
}

void ring_monitor_stop(struct ring_monitor *monitor)
{
	if (!monitor->ops)
		return;
	monitor->stopping = true;
	if (monitor->stop_fd >= 0)
		eventfd_write(monitor->stop_fd, 1);
	background_job_stop(&monitor->job);
	closep(&monitor->epoll_fd);
	closep(&monitor->stop_fd);
	*monitor = (struct ring_monitor){0};
}
