#include "daemon/sys/clock.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

/* mult is 0 where the clock is CLOCK_MONOTONIC. */
static struct tsc_conversion tsc;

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

static void read_conversion(const volatile struct perf_event_mmap_page *page)
{
	uint32_t sequence;

	do {
		sequence = page->lock;
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		tsc = (struct tsc_conversion){
			.zero = page->time_zero,
			.mult = page->cap_user_time_zero ? page->time_mult : 0,
			.shift = page->time_shift,
		};
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
	} while (page->lock != sequence);
}

void perf_clock_init(void)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};
	size_t size = (size_t)getpagesize();
	CLEANUP(closep) int fd = -1;
	void *page;

	if (!read_tsc())
		return;
	/* A failure here recurs when the rings are opened, which explain it. */
	fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd < 0)
		return;
	page = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		return;
	read_conversion(page);
	munmap(page, size);
}

void perf_clock_apply(struct perf_event_attr *attr)
{
	attr->use_clockid = !tsc.mult;
	attr->clockid = tsc.mult ? 0 : CLOCK_MONOTONIC;
}

uint64_t perf_clock_now(void)
{
	return tsc.mult ? tsc_to_time(&tsc, read_tsc()) : read_clock(CLOCK_MONOTONIC);
}

uint64_t perf_clock_to_wall(uint64_t time)
{
	return read_clock(CLOCK_REALTIME) - (perf_clock_now() - time);
}

uint64_t perf_clock_from_monotonic(uint64_t time)
{
	return tsc.mult ? perf_clock_now() - (read_clock(CLOCK_MONOTONIC) - time) : time;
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

uint64_t perf_clock_from_scheduler(uint64_t time)
{
	uint64_t now = 0;

	if (tsc.mult)
		return time;

	uint64_t scheduler_now = read_scheduler_clock(&now);

	return scheduler_now ? saturating_sub(now, saturating_sub(scheduler_now, time)) : perf_clock_now();
}

bool perf_clock_tsc(struct tsc_conversion *conversion)
{
	if (!tsc.mult)
		return false;
	*conversion = tsc;
	conversion->reference = read_tsc();
	return true;
}
