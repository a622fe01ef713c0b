#include "daemon/sideband/exec-bell.h"

#include <bpf/bpf.h>
#include <daemon/sideband/exec-bell.skel.h>
#include <poll.h>
#include <sys/eventfd.h>

/* Its libraries follow within about a millisecond, so the rings are looked at again, ever less often. */
#define FIRST_PAUSE (125 * NSEC_PER_USEC)
#define LAST_PAUSE NSEC_PER_MSEC

struct exec_bell {
	struct sideband_rings *rings;
	struct ring_buffer *records;
	int link_fd, stop_fd;
	pthread_t thread;
	bool started;
};

static int ignore_record(void *context UNUSED, void *record UNUSED, size_t size UNUSED)
{
	return 0;
}

static void *answer(void *argument)
{
	struct exec_bell *bell = argument;
	struct pollfd fds[] = {{ring_buffer__epoll_fd(bell->records), POLLIN, 0}, {bell->stop_fd, POLLIN, 0}};

	for (uint64_t pause = TIME_NEVER;;) {
		const struct timespec timeout = {.tv_nsec = (long)pause};

		if (ppoll(fds, ARRAY_SIZE(fds), pause > LAST_PAUSE ? NULL : &timeout, NULL) < 0)
			continue;
		if (fds[1].revents)
			return NULL;
		pause = ring_buffer__consume(bell->records) > 0 ? FIRST_PAUSE : saturating_add(pause, pause);
		sideband_rings_drain(bell->rings);
	}
}

DEFINE_CLEANUP(struct exec_bell_bpf *, exec_bell_bpf__destroy)

/* The link and the ring's mapping keep all of the object that is needed, without its descriptors. */
static int attach(struct exec_bell *bell)
{
	CLEANUP(exec_bell_bpf__destroyp) struct exec_bell_bpf *object = exec_bell_bpf__open();
	int r = object ? bpf_map__set_max_entries(object->maps.bell, getpagesize()) : negative_errno();

	if (r < 0 || (r = exec_bell_bpf__load(object)) < 0)
		return r;
	bell->records = ring_buffer__new(bpf_map__fd(object->maps.bell), ignore_record, NULL, NULL);
	if (!bell->records)
		return negative_errno();
	bell->link_fd =
		bpf_raw_tracepoint_open("sched_process_exec", bpf_program__fd(object->progs.lookback_exec));
	return MIN(bell->link_fd, 0);
}

int exec_bell_new(struct sideband_rings *rings, struct exec_bell **result)
{
	CLEANUP(exec_bell_freep) struct exec_bell *bell = malloc(sizeof(*bell));

	if (!bell)
		return -ENOMEM;
	*bell = (struct exec_bell){.rings = rings, .link_fd = -1, .stop_fd = eventfd(0, EFD_CLOEXEC)};

	int r = bell->stop_fd < 0 ? negative_errno() : attach(bell);

	if (r >= 0)
		r = start_urgent_thread(&bell->thread, "lb-exec-bell", answer, bell);
	if (r < 0)
		return r;
	pthread_setschedprio(bell->thread, PRIORITY_PROMPT);
	bell->started = true;
	*result = TAKE_PTR(bell);
	return 0;
}

void exec_bell_free(struct exec_bell *bell)
{
	if (!bell)
		return;
	if (bell->started) {
		eventfd_write(bell->stop_fd, 1);
		pthread_join(bell->thread, NULL);
	}
	ring_buffer__free(bell->records);
	closep(&bell->link_fd);
	closep(&bell->stop_fd);
	free(bell);
}
