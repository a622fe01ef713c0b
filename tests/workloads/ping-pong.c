/*
 * usage: ping-pong
 * Prints "ready", then passes a byte between two processes on one CPU until it is killed.
 */
#include <sched.h>

#include "tests/workloads/workload.h"

static TRACED void pass_on(int from, int to)
{
	char byte = 0;

	while (write(to, &byte, 1) == 1 && read(from, &byte, 1) == 1)
		;
}

int main(void)
{
	int there[2], back[2];
	cpu_set_t cpus;
	char byte;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0 || pipe(there) < 0 || pipe(back) < 0)
		return 1;

	pid_t child = fork();

	if (child > 0) {
		announce_ready();
		pass_on(back[0], there[1]);
	} else if (child == 0 && close(there[1]) == 0 && read(there[0], &byte, 1) == 1) {
		pass_on(there[0], back[1]);
	}
	return child < 0;
}
