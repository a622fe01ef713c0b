/*
 * usage: no-frames [SECONDS]
 * Built without frame pointers. Prints "ready", then works under main > serve until it is killed or has used
 * SECONDS of CPU time: in its own code, in the C library, in callbacks from there, and in system calls.
 */
#include <alloca.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/workloads/workload.h"

enum { NUMBERS = 100 };

static TRACED int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static TRACED int sort_numbers(unsigned seed)
{
	int numbers[NUMBERS];

	for (int i = 0; i < NUMBERS; i++)
		numbers[i] = (int)((seed = seed * 1664525 + 1013904223) >> 16);
	qsort(numbers, NUMBERS, sizeof(*numbers), compare);
	return numbers[0];
}

/* Its frame has no fixed size, so its rule needs a register that its callees save. */
static TRACED size_t format_number(size_t size, unsigned number)
{
	char *text = alloca(size);

	snprintf(text, size, "%u %f", number, number / 7.0);
	return strlen(text);
}

static TRACED unsigned recurse(unsigned depth) // NOLINT(misc-no-recursion)
{
	return depth < 2 ? depth : recurse(depth - 1) ^ (recurse(depth - 2) * 3);
}

static TRACED unsigned serve(unsigned seed)
{
	struct timespec now;

	for (int i = 0; i < 10; i++) {
		clock_gettime(CLOCK_MONOTONIC, &now);
		seed += format_number(64 + seed % 64, seed) + now.tv_nsec + getppid();
	}
	return seed + sort_numbers(seed) + recurse(14);
}

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? strtod(argv[1], NULL) : INFINITY;
	unsigned state = 0;

	announce_ready();
	do
		for (int i = 0; i < 100; i++)
			state = serve(state);
	while ((double)clock() / CLOCKS_PER_SEC < seconds);
	return 0;
}
