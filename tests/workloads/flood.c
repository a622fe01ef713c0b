/*
 * usage: flood handled|signals|calls COUNT
 * Events that no trigger fires for, or only for the first: faults that are handled, SIGWINCH, or syncfs().
 */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "tests/workloads/workload.h"

static int *volatile nowhere;
static sigjmp_buf recovery;

static void recover(int number __attribute__((unused)))
{
	siglongjmp(recovery, 1);
}

static void fault_and_recover(void)
{
	if (!sigsetjmp(recovery, 1))
		*nowhere = 1;
}

static void send_signal(void)
{
	raise(SIGWINCH);
}

static void make_call(void)
{
	syncfs(-1);
}

int main(int argc, char **argv)
{
	const char *mode = argc == 3 ? argv[1] : "";
	void (*event)(void) = strcmp(mode, "handled") == 0   ? fault_and_recover
			      : strcmp(mode, "signals") == 0 ? send_signal
			      : strcmp(mode, "calls") == 0   ? make_call
							     : NULL;

	if (!event || signal(SIGSEGV, recover) == SIG_ERR)
		return 2;
	for (long left = strtol(argv[2], NULL, 10); left > 0; left--)
		event();
	return 0;
}
