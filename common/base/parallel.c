#include "common/base/parallel.h"

#include <sched.h>
#include <stdatomic.h>
#include <time.h>

struct row {
	int (*job)(void *context, size_t index);
	void *context;
	size_t count;
	atomic_size_t next;
	atomic_int result;
};

unsigned choose_threads(unsigned wanted)
{
	cpu_set_t allowed;

	if (!wanted)
		wanted = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed)
									      : THREADS_MAX;
	return MIN(wanted, THREADS_MAX);
}

static void *work(void *argument)
{
	struct row *row = argument;

	for (size_t index; !row->result && (index = row->next++) < row->count;) {
		int r = row->job(row->context, index);

		if (r < 0)
			row->result = r;
	}
	return NULL;
}

int parallel_for(unsigned threads, size_t count, int (*job)(void *context, size_t index), void *context)
{
	struct row row = {.job = job, .context = context, .count = count};
	size_t wanted = MIN((size_t)choose_threads(threads), count), started = 0;
	pthread_t helpers[THREADS_MAX];

	while (started + 1 < wanted && pthread_create(&helpers[started], NULL, work, &row) == 0)
		started++;
	work(&row);
	while (started)
		pthread_join(helpers[--started], NULL);
	return row.result;
}

static struct timespec time_after(clockid_t clock, uint64_t nanoseconds)
{
	struct timespec now;

	clock_gettime(clock, &now);
	nanoseconds += (uint64_t)now.tv_nsec;
	return (struct timespec){now.tv_sec + (time_t)(nanoseconds / NSEC_PER_SEC),
				 (long)(nanoseconds % NSEC_PER_SEC)};
}

struct timespec deadline_after(uint64_t wait)
{
	return time_after(CLOCK_MONOTONIC, wait);
}

bool thread_joins_within(pthread_t thread, uint64_t patience)
{
#ifdef __SANITIZE_THREAD__
	/* It does not know the call below for a join, and would report a race with all that follows. */
	const struct timespec until = time_after(CLOCK_REALTIME, patience);

	return pthread_timedjoin_np(thread, NULL, &until) == 0;
#else
	const struct timespec until = deadline_after(patience);

	return pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &until) == 0;
#endif
}
