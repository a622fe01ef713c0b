/*
 * usage: hot-loop [SECONDS]
 * Prints "ready", then spins in main > outer_caller > inner_caller > hot_function until it is killed or has
 * used SECONDS (a fraction will do) of CPU time.
 */
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "tests/workloads/workload.h"

enum { ROUNDS = 100000 };

static TRACED unsigned hot_function(unsigned seed)
{
	/* On the stack, because GCC gives a leaf function no frame unless it needs one. */
	volatile unsigned state = seed;

	for (unsigned i = 0; i < ROUNDS; i++)
		state = state * 1664525 + 1013904223;
	return state;
}

static TRACED unsigned inner_caller(unsigned seed)
{
	return hot_function(seed) + 1;
}

static TRACED unsigned outer_caller(unsigned seed)
{
	return inner_caller(seed) + 1;
}

int main(int argc, char **argv)
{
	char *end = NULL;
	double seconds = argc > 1 ? strtod(argv[1], &end) : INFINITY;
	unsigned state = 0;

	if (argc > 2 || (end && *end) || !(seconds > 0)) {
		fputs("usage: hot-loop [SECONDS]\n", stderr);
		return 2;
	}
	announce_ready();
	do
		state = outer_caller(state);
	while ((double)clock() / CLOCKS_PER_SEC < seconds);
	return 0;
}
