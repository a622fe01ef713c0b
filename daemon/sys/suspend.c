#include "daemon/sys/suspend.h"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "daemon/sys/clock.h"

/* A timer that never expires, but is cancelled when the wall clock steps over a sleep. */
static void set_timer(int fd)
{
	const struct itimerspec never = {.it_value.tv_sec = UINT32_MAX};

	timerfd_settime(fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL);
}

int suspend_watch_init(struct suspend_watch *watch)
{
	*watch = (struct suspend_watch){.fd = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK)};
	if (watch->fd < 0)
		return negative_errno();
	set_timer(watch->fd);
	return 0;
}

/* The folder is made anew whenever the CPU comes. Asking an event would wait for a CPU that is stuck. */
static uint64_t incarnation_of(int cpu)
{
	struct stat folder;
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/topology", cpu);
	return stat(path, &folder) < 0 ? 0 : folder.st_ino;
}

static void add_witness(struct suspend_watch *watch, int cpu, uint64_t now)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};
	struct witness *witness = &watch->witnesses[watch->count++];

	*witness = (struct witness){cpu, incarnation_of(cpu), .started_at = now};
	witness->stopwatch = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static void drop_witnesses(struct suspend_watch *watch)
{
	while (watch->count)
		closep(&watch->witnesses[--watch->count].stopwatch);
}

void suspend_watch_arm(struct suspend_watch *watch, const struct cpu_mask *online)
{
	uint64_t now = scheduler_clock_now();
	int highest = -1;

	drop_witnesses(watch);
	watch->epoch = perf_clock_epoch();
	for (int cpu = 0; cpu < CPUS_MAX; cpu++) {
		if (!cpu_mask_has(online, cpu))
			continue;
		if (watch->count < WITNESSES - 1)
			add_witness(watch, cpu, now);
		else
			highest = cpu;
	}
	if (highest >= 0)
		add_witness(watch, highest, now);
}

void suspend_watch_look(struct suspend_watch *watch)
{
	uint64_t expirations;

	if (read(watch->fd, &expirations, sizeof(expirations)) >= 0 || errno == ECANCELED)
		set_timer(watch->fd);
	for (struct witness *w = watch->witnesses; w < watch->witnesses + watch->count; w++)
		w->has_left = incarnation_of(w->cpu) != w->incarnation;
}

static uint64_t left_at(const struct witness *witness)
{
	struct {
		uint64_t count, enabled;
	} values;

	if (read(witness->stopwatch, &values, sizeof(values)) != sizeof(values))
		values.enabled = 0;
	return perf_clock_from_scheduler(witness->started_at + values.enabled);
}

bool suspend_watch_found(const struct suspend_watch *watch, const struct cpu_mask *explained, uint64_t *since)
{
	bool found = watch->epoch != perf_clock_epoch();

	for (const struct witness *w = watch->witnesses; w < watch->witnesses + watch->count; w++)
		found |= w->has_left && !cpu_mask_has(explained, w->cpu);
	if (!found)
		return false;
	*since = perf_clock_now();
	for (const struct witness *w = watch->witnesses; w < watch->witnesses + watch->count; w++) {
		uint64_t left = w->has_left ? left_at(w) : TIME_NEVER;

		*since = MIN(*since, left);
	}
	return true;
}

void suspend_watch_done(struct suspend_watch *watch)
{
	drop_witnesses(watch);
	closep(&watch->fd);
}
