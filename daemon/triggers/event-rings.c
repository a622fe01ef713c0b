#include "daemon/triggers/event-rings.h"

#include <bpf/bpf.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "common/base/io.h"
#include "common/base/pid-namespace.h"
#include "daemon/rings/stacks.h"
#include "daemon/sys/machine.h"

#define RING_SIZE (16 * KIB)

static int start_ring(struct perf_ring *ring, int epoll_fd, const char *filter, struct error *error)
{
	struct epoll_event event = {.events = EPOLLIN};

	if (*filter && ioctl(ring->fd, PERF_EVENT_IOC_SET_FILTER, filter) < 0)
		return error_set(error, negative_errno(), "the kernel refuses the filter %s: %m", filter);
	if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, ring->fd, &event) < 0 || perf_ring_enable(ring) < 0)
		return error_set(error, negative_errno(), "cannot start the event: %m");
	return 0;
}

static int open_rings(struct event_rings *rings, struct watcher *watcher, struct perf_event_attr attr,
		      const char *filter, int reports, struct error *error)
{
	const struct scope machine = {.cgroup_fd = -1};
	struct cpu_mask online;
	int r = machine_cpus("online", &online);

	if (r < 0)
		return error_set(error, r, "cannot read which CPUs are online from /sys: %m");
	watcher->poll = (struct pollfd){.fd = epoll_create1(EPOLL_CLOEXEC), .events = POLLIN};
	if (watcher->poll.fd < 0 || ARRAY_RESERVE(rings->rings, rings->capacity, cpu_mask_size(&online)) < 0)
		return error_set(error, negative_errno(), "%m");
	attr.sample_period = 1;
	attr.sample_type = PERF_SAMPLE_RAW;
	stacks_ask_for_chain(&attr);
	attr.wakeup_events = 1;
	for (int cpu = 0; cpu < CPUS_MAX; cpu++) {
		if (!cpu_mask_has(&online, cpu))
			continue;

		struct perf_ring *ring = &rings->rings[rings->count];

		r = perf_ring_open(ring, &attr, &machine, cpu, MAX(RING_SIZE, (size_t)getpagesize()), 0,
				   error);
		if (r == -ENODEV) /* it has just gone */
			continue;
		if (r < 0)
			return r;
		rings->count++;
		if (reports >= 0 && (r = bpf_map_update_elem(reports, &cpu, &ring->fd, BPF_ANY)) < 0)
			return error_set(error, r, "cannot fill a BPF map: %m");
		r = start_ring(ring, watcher->poll.fd, filter, error);
		if (r < 0)
			return r;
	}
	rings->layout = perf_layout_of(&attr);
	return rings->count ? 0 : error_set(error, -ENODEV, "no CPU takes the event");
}

int event_rings_open(struct event_rings *rings, struct watcher *watcher, struct perf_event_attr attr,
		     const char *filter, struct error *error)
{
	return open_rings(rings, watcher, attr, filter, -1, error);
}

int event_rings_open_reports(struct event_rings *rings, struct watcher *watcher, int reports,
			     struct error *error)
{
	const struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_BPF_OUTPUT};

	return open_rings(rings, watcher, attr, "", reports, error);
}

void event_rings_close(struct event_rings *rings, struct watcher *watcher)
{
	while (rings->count)
		perf_ring_close(&rings->rings[--rings->count]);
	free(rings->rings);
	closep(&watcher->poll.fd);
}

void hit_from_sample(struct trigger *hit, const struct perf_sample *sample)
{
	struct trigger_cause *cause = &hit->cause;

	hit->time = sample->origin.time;
	/* A task that is far gone has no number. */
	cause->has_task = sample->origin.pid >= 0 && sample->origin.tid >= 0;
	cause->pid = MAX(sample->origin.pid, 0);
	cause->tid = MAX(sample->origin.tid, 0);
	cause->cpu = sample->origin.cpu;
	cause->link = sample_link(sample);
	cause->chain_count = MIN(sample->chain_count, ARRAY_SIZE(cause->chain));
	for (size_t i = 0; i < cause->chain_count; i++)
		cause->chain[i] = sample->chain[i];
}

bool event_rings_next(struct event_rings *rings, struct perf_sample *sample, struct trigger *hit)
{
	const struct perf_event_header *record = (const void *)rings->record;

	for (size_t i = 0; i < rings->count; i++) {
		while (perf_ring_take(&rings->rings[i], rings->record)) {
			if (record->type == PERF_RECORD_SAMPLE &&
			    perf_parse_sample(&rings->layout, record, sample) >= 0) {
				hit_from_sample(hit, sample);
				return true;
			}
		}
	}
	return false;
}

const char *cause_task_text(char out[static 96], const struct trigger_cause *cause)
{
	char comm[64];

	if (cause->has_task && !cause->tid && in_pid_namespace())
		snprintf(out, 96, "a task with no id in this PID namespace");
	else if (!cause->has_task || !cause->tid)
		snprintf(out, 96, "%s", cause->has_task ? "idle" : "a task that was ending");
	else if (read_line(comm, sizeof(comm), "/proc/%d/comm", cause->tid) < 0)
		snprintf(out, 96, "pid %d", cause->tid);
	else
		snprintf(out, 96, "%s/%d", comm, cause->tid);
	return out;
}
