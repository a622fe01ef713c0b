#include "daemon/rings/monitor.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

/* However fast the rings fill. */
#define REST_AFTER_WAKING (2 * NSEC_PER_MSEC)

static uint64_t tend_once(const struct tender *tender)
{
	uint64_t rest = 3600 * NSEC_PER_SEC;

	for (size_t i = 0; i < tender->cpu_count; i++) {
		uint64_t wanted = tender->ops->tend(tender->source, &tender->cpus[i]);

		rest = MIN(rest, wanted);
	}
	return rest;
}

static void tend_until_stopped(void *context)
{
	struct tender *tender = context;
	struct epoll_event events[64];

	while (!tender->stopping) {
		uint64_t rest = tend_once(tender);
		int rest_ms = (int)((rest + NSEC_PER_MSEC - 1) / NSEC_PER_MSEC);

		if (!tender->source->attr.wakeup_watermark)
			chore_rest(&tender->chore, rest);
		else if (epoll_wait(tender->epoll_fd, events, ARRAY_SIZE(events), rest_ms) != 0)
			chore_rest(&tender->chore, REST_AFTER_WAKING);
	}
}

static int watch(const struct tender *tender, int fd)
{
	/* By edge, since nobody reads these rings. */
	struct epoll_event event = {.events = EPOLLIN | EPOLLET};

	return epoll_ctl(tender->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? negative_errno() : 0;
}

int tender_start(struct tender *tender, const struct source_ops *ops, const struct source *source,
		 struct source_cpu *cpus, size_t cpu_count)
{
	if (!ops->tend)
		return 0;
	*tender = (struct tender){.ops = ops, .source = source, .cpus = cpus, .cpu_count = cpu_count};
	tender->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	tender->stop_fd = eventfd(0, EFD_CLOEXEC);

	int r = tender->epoll_fd < 0 || tender->stop_fd < 0 ? negative_errno()
							    : watch(tender, tender->stop_fd);

	for (size_t i = 0; r >= 0 && source->attr.wakeup_watermark && i < cpu_count; i++)
		r = watch(tender, cpus[i].ring.fd);
	if (r >= 0)
		r = chore_start(&tender->chore, "lb-tend", tend_until_stopped, tender);
	if (r < 0)
		tender_stop(tender);
	else
		chore_wake(&tender->chore);
	return r;
}

void tender_stop(struct tender *tender)
{
	if (!tender->ops)
		return;
	tender->stopping = true;
	if (tender->stop_fd >= 0)
		eventfd_write(tender->stop_fd, 1);
	chore_stop(&tender->chore);
	closep(&tender->epoll_fd);
	closep(&tender->stop_fd);
	*tender = (struct tender){0};
}
