/*
 * usage: part-time SECONDS
 * For that long, is busy a tenth of the time in main > burst, and sleeps for the rest. Its sleeps make up for
 * however late it is woken.
 */
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#include "tests/workloads/workload.h"

enum { SECOND = 1000000000, BURST = 20000000, PARTS = 10 };

static int64_t now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

static TRACED void burst(int64_t until)
{
	while (now(CLOCK_MONOTONIC) < until)
		for (volatile int i = 0; i < 20000; i++)
			;
}

int main(int argc, char **argv)
{
	int64_t start = now(CLOCK_MONOTONIC), used_before = now(CLOCK_THREAD_CPUTIME_ID), due = start;

	if (argc != 2)
		return 2;
	while (due < start + strtoll(argv[1], NULL, 10) * SECOND) {
		burst(now(CLOCK_MONOTONIC) + BURST);
		due = start + (now(CLOCK_THREAD_CPUTIME_ID) - used_before) * PARTS;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
				&(struct timespec){due / SECOND, due % SECOND}, NULL);
	}
	return 0;
}
