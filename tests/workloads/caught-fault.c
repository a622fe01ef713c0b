/*
 * usage: caught-fault abort|raise|kill|exit|recover|recover-abort|repair
 * Has a fault in a second thread, and handles it as runtimes do. The first four die of it. The others
 * recover, 10,000 times, and then fail for another reason, with a deeper stack than the handler had.
 */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"

enum { FAULTS = 10000 };

static const char *mode;
static int *volatile target = (int *)0x10;
static sigjmp_buf resume;

static bool is(const char *name)
{
	return strcmp(mode, name) == 0;
}

static TRACED void faulting_store(void)
{
	*target = 0x1badc0de;
}

static TRACED void doomed_caller(void)
{
	faulting_store();
}

static void jump_out(int number __attribute__((unused)))
{
	siglongjmp(resume, 1);
}

/* As a JVM does, whose report reads memory that may not be there. */
static void report_and_abort(int number)
{
	sigset_t faults;

	signal(number, jump_out);
	sigemptyset(&faults);
	sigaddset(&faults, number);
	pthread_sigmask(SIG_UNBLOCK, &faults, NULL);
	if (!sigsetjmp(resume, true))
		*(target + 1) = 0;
	abort();
}

static void on_fault(int number)
{
	if (is("abort"))
		report_and_abort(number);
	if (is("exit"))
		_exit(3);
	if (is("repair")) {
		mprotect(target, 1, PROT_WRITE);
		return;
	}
	if (!is("raise") && !is("kill"))
		jump_out(number);
	signal(number, SIG_DFL);
	if (is("raise"))
		raise(number);
	kill(getpid(), number);
	for (;;)
		pause();
}

static TRACED void fail_otherwise(void)
{
	volatile char deep[65536];

	deep[0] = 1;
	if (is("recover-abort"))
		abort();
	exit(deep[0]);
}

static void *work(void *unused)
{
	static int count;

	sigsetjmp(resume, true);
	while (count++ < FAULTS) {
		if (is("repair"))
			mprotect(target, 1, PROT_NONE);
		doomed_caller();
	}
	fail_otherwise();
	return unused;
}

int main(int argc, char **argv)
{
	struct sigaction action = {.sa_handler = on_fault};
	pthread_t thread;

	if (argc != 2)
		return 2;
	mode = argv[1];
	if (is("repair"))
		target = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (is("raise"))
		action.sa_flags = SA_NODEFER;
	else
		sigfillset(&action.sa_mask);
	return sigaction(SIGSEGV, &action, NULL) || pthread_create(&thread, NULL, work, NULL) ||
	       pthread_join(thread, NULL);
}
