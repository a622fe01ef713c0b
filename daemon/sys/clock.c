#include "daemon/sys/clock.h"

#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

/* Clocks that part by more than this have not merely drifted. */
#define TOLERANCE (10 * NSEC_PER_MSEC)

/* Constant, and without its zero. mult is 0 where the clock is CLOCK_MONOTONIC. */
static struct tsc_conversion scale;
static int clock_fd = -1;
static struct perf_event_mmap_page *clock_page;

/* Written under the lock, which takes no other. zero comes first, so it holds wherever the last two do. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint64_t zero, epoch, asleep, lead;
static struct suspend suspends[SUSPENDS_MAX];
static size_t suspend_count;

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NSEC_PER_SEC + (uint64_t)now.tv_nsec;
}

static uint64_t read_tsc(void)
{
#ifdef __x86_64__
	__builtin_ia32_lfence();
	return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
	uint64_t count;

	__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(count));
	return count;
#else
	return 0;
#endif
}

static struct tsc_conversion read_conversion(void)
{
	const volatile struct perf_event_mmap_page *page = clock_page;
	struct tsc_conversion found;
	uint32_t sequence;

	do {
		sequence = page->lock;
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		found = (struct tsc_conversion){
			.zero = page->time_zero,
			.mult = page->cap_user_time_zero ? page->time_mult : 0,
			.shift = page->time_shift,
		};
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
	} while (page->lock != sequence);
	return found;
}

static bool is_near(uint64_t a, uint64_t b)
{
	return a - b + TOLERANCE <= 2 * TOLERANCE;
}

/* One instant on each clock. */
struct reading {
	uint64_t ticks, monotonic;
	uint64_t asleep; /* since the boot */
	uint64_t lead;   /* of the TSC, in ns, over CLOCK_MONOTONIC */
};

static struct reading read_clocks(void)
{
	struct reading now = {.monotonic = read_clock(CLOCK_MONOTONIC)};

	now.ticks = scale.mult ? read_tsc() : 0;
	now.lead = scale.mult ? tsc_to_time(&scale, now.ticks) - now.monotonic : 0;
	now.asleep = read_clock(CLOCK_BOOTTIME) - now.monotonic;
	return now;
}

/* A thread that is preempted between two clocks would see a suspend. */
static struct reading read_clocks_together(void)
{
	struct reading now = read_clocks();

	for (int i = 0; i < 100 && read_clock(CLOCK_MONOTONIC) - now.monotonic > TOLERANCE / 10; i++)
		now = read_clocks();
	return now;
}

static uint64_t time_of(const struct reading *reading)
{
	return scale.mult ? zero + tsc_to_time(&scale, reading->ticks) : reading->monotonic;
}

/* Returns whether the kernel's has changed. */
static bool renew_zero(uint64_t ticks)
{
	/* This makes the kernel write the page again. */
	ioctl(clock_fd, PERF_EVENT_IOC_RESET, 0);

	struct tsc_conversion fresh = read_conversion();
	uint64_t wanted = tsc_to_time(&fresh, ticks) - tsc_to_time(&scale, ticks);

	if (!fresh.mult || is_near(wanted, zero))
		return false;
	zero = wanted;
	return true;
}

/* The oldest is forgotten by adding it to the next, which dates what lies between them too early. */
static void note_suspend(struct suspend suspend)
{
	if (suspend_count == SUSPENDS_MAX) {
		suspends[1].duration += suspends[0].duration;
		memmove(suspends, suspends + 1, --suspend_count * sizeof(*suspends));
	}
	suspends[suspend_count++] = suspend;
}

static uint64_t resynchronize(void)
{
	pthread_mutex_lock(&lock);

	struct reading now = read_clocks_together();
	bool has_slept = !is_near(now.asleep, asleep);
	/* In a suspend to idle, x86 keeps its scheduler's clock running. */
	bool has_stopped = scale.mult ? renew_zero(now.ticks) : has_slept;
	uint64_t time = time_of(&now);

	if (has_stopped && has_slept)
		note_suspend((struct suspend){time, now.asleep - asleep});
	epoch += has_stopped;
	asleep = now.asleep;
	lead = now.lead;
	pthread_mutex_unlock(&lock);
	return time;
}

static void find_scale(void)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};
	size_t size = (size_t)getpagesize();
	/* A failure here recurs when the rings are opened, which explain it. */
	CLEANUP(closep) int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	void *page = fd < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

	if (page == MAP_FAILED)
		return;
	clock_page = page;
	scale = read_conversion();
	zero = scale.zero;
	scale.zero = 0;
	if (scale.mult)
		clock_fd = take_fd(&fd);
	else
		munmap(TAKE_PTR(clock_page), size);
}

void perf_clock_init(void)
{
	if (read_tsc())
		find_scale();

	struct reading now = read_clocks_together();

	asleep = now.asleep;
	lead = now.lead;
}

void perf_clock_apply(struct perf_event_attr *attr)
{
	attr->use_clockid = !scale.mult;
	attr->clockid = scale.mult ? 0 : CLOCK_MONOTONIC;
}

/* Any thread may be the first to run after a suspend, so each reading is checked. */
uint64_t perf_clock_now(void)
{
	struct reading now = read_clocks();

	return is_near(now.asleep, asleep) && is_near(now.lead, lead) ? time_of(&now) : resynchronize();
}

uint64_t perf_clock_epoch(void)
{
	perf_clock_now();
	return epoch;
}

bool machine_has_slept(void)
{
	return perf_clock_epoch() || !is_near(asleep, 0);
}

size_t perf_clock_suspends(struct suspend list[static SUSPENDS_MAX])
{
	pthread_mutex_lock(&lock);

	size_t count = suspend_count;

	memcpy(list, suspends, sizeof(suspends));
	pthread_mutex_unlock(&lock);
	return count;
}

uint64_t perf_clock_to_wall(uint64_t time)
{
	uint64_t wall = read_clock(CLOCK_REALTIME) - (perf_clock_now() - time);
	struct suspend list[SUSPENDS_MAX];

	return wall - suspended_since(list, perf_clock_suspends(list), time);
}

uint64_t monotonic_now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

uint64_t perf_clock_from_monotonic(uint64_t time)
{
	/* First, so that a preemption makes it later: a stop that seems older than an enable gets no restart.
	 */
	uint64_t age = read_clock(CLOCK_MONOTONIC) - time;

	return scale.mult ? perf_clock_now() - age : time;
}

/* Only the date of a perf record tells that clock, so the thread renames itself to get one. 0 on failure. */
static uint64_t read_scheduler_clock(uint64_t *monotonic)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.comm = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};
	CLEANUP(closep) int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	size_t page = (size_t)getpagesize();
	uint8_t *ring = fd < 0 ? MAP_FAILED : mmap(NULL, 2 * page, PROT_READ, MAP_SHARED, fd, 0);
	uint64_t time = 0;
	char name[16] = "";

	if (ring == MAP_FAILED)
		return 0;
	prctl(PR_GET_NAME, name);
	prctl(PR_SET_NAME, name);
	*monotonic = read_clock(CLOCK_MONOTONIC);

	const struct perf_event_header *record = (const void *)(ring + page);

	if (record->type == PERF_RECORD_COMM)
		memcpy(&time, ring + page + record->size - sizeof(time), sizeof(time));
	munmap(ring, 2 * page);
	return time;
}

uint64_t scheduler_clock_now(void)
{
	uint64_t monotonic;

	return scale.mult ? perf_clock_now() : read_scheduler_clock(&monotonic);
}

uint64_t perf_clock_from_scheduler(uint64_t time)
{
	uint64_t now = 0;

	if (scale.mult)
		return time;

	uint64_t scheduler_now = read_scheduler_clock(&now);

	return scheduler_now ? saturating_sub(now, saturating_sub(scheduler_now, time)) : perf_clock_now();
}

bool perf_clock_tsc(struct tsc_conversion *conversion)
{
	if (!scale.mult)
		return false;
	perf_clock_now();
	*conversion = scale;
	conversion->zero = zero;
	conversion->reference = read_tsc();
	return true;
}
