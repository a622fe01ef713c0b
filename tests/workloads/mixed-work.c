/*
 * usage: mixed-work ROUNDS
 * Takes every kind of branch, in an order that never repeats: conditions, indirect calls, deep recursion,
 * callbacks from libc, the vDSO, system calls, page faults and signals. A round writes at least 192 bytes of
 * Intel PT in user mode.
 */
#include <err.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "tests/workloads/workload.h"

/* The recursion goes deeper than the CPU's stack of 64 compressed returns. */
enum { STEPS = 64, MAX_DEPTH = 100, RARE = 32 };

static uint64_t state;
static volatile unsigned sink;

static unsigned next_random(void)
{
	state = state * 6364136223846793005U + 1442695040888963407U;
	return state >> 33;
}

static TRACED void step_add(unsigned value)
{
	sink += value;
}

static TRACED void step_branch(unsigned value)
{
	if (value & 0x100)
		sink++;
}

static TRACED void recurse(unsigned depth)
{
	if (depth)
		recurse(depth - 1);
	sink++;
}

static TRACED int compare_keys(const void *a, const void *b)
{
	return *(const unsigned char *)a - *(const unsigned char *)b;
}

static TRACED void on_signal(int number)
{
	sink += number;
}

static TRACED void touch_new_page(void)
{
	volatile char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		err(1, "mmap");
	*page = 1;
	munmap((void *)page, 1);
}

static TRACED void mixed_round(const int pipe_fds[2])
{
	static void (*const volatile steps[])(unsigned) = {step_add, step_branch};
	unsigned keys = next_random();
	struct timespec now;

	for (unsigned i = 0; i < STEPS; i++)
		steps[next_random() % 2](next_random());
	qsort(&keys, sizeof(keys), 1, compare_keys);
	clock_gettime(CLOCK_MONOTONIC, &now);
	if (write(pipe_fds[1], &keys, sizeof(keys)) < 0 || read(pipe_fds[0], &keys, sizeof(keys)) < 0)
		err(1, "pipe");
	switch (next_random() % RARE) {
	case 0:
		recurse(next_random() % MAX_DEPTH);
		break;
	case 1:
		raise(SIGUSR1);
		break;
	case 2:
		touch_new_page();
		break;
	default:
		break;
	}
}

int main(int argc, char **argv)
{
	long rounds = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
	int pipe_fds[2];

	if (rounds <= 0) {
		fputs("usage: mixed-work ROUNDS\n", stderr);
		return 2;
	}
	if (pipe(pipe_fds) < 0 || sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL) < 0)
		err(1, "cannot start");
	state = getpid();
	while (rounds--)
		mixed_round(pipe_fds);
	return 0;
}
