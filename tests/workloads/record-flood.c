/* usage: record-flood names|switches COUNT. Makes the kernel write that many records, and does little else.
 */
#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* On one CPU, each yield of two real-time tasks is a switch, and there is no cheaper one. */
static void switch_tasks(long count)
{
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) < 0)
		err(1, "cannot become a real-time task");

	pid_t child = fork();

	if (child < 0)
		err(1, "cannot fork");
	for (long i = 0; i < count / 2; i++)
		sched_yield();
	if (child)
		wait(NULL);
}

int main(int argc, char **argv)
{
	long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;

	if (count > 0 && strcmp(argv[1], "switches") == 0)
		switch_tasks(count);
	else if (count > 0 && strcmp(argv[1], "names") == 0)
		while (count--)
			prctl(PR_SET_NAME, "renamed");
	else
		errx(2, "usage: record-flood names|switches COUNT");
	return 0;
}
