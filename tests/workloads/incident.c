/*
 * usage: incident crash|abort|survive|thread|slow|hog
 * Gives an automatic trigger something to notice. "thread" prints "ready" and waits for SIGUSR1 first.
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/workloads/workload.h"

static int *volatile nowhere;

static TRACED void faulting_store(void)
{
	*nowhere = 0x1badc0de;
}

static TRACED void doomed_caller(void)
{
	faulting_store();
}

static TRACED void on_signal(int number __attribute__((unused)))
{
}

static TRACED void watched_function(void)
{
	getppid();
}

static TRACED void *late_thread(void *unused)
{
	watched_function();
	return unused;
}

static int call_in_new_thread(void)
{
	pthread_t thread;
	sigset_t signals;
	int number;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	announce_ready();
	sigwait(&signals, &number);
	return pthread_create(&thread, NULL, late_thread, NULL) || pthread_join(thread, NULL);
}

static TRACED void first_step(void)
{
	getppid();
}

static TRACED void slow_step(void)
{
	nanosleep(&(struct timespec){.tv_nsec = 700000000}, NULL);
}

static TRACED void serve_request(int number)
{
	first_step();
	if (number == 20)
		slow_step();
}

static TRACED _Noreturn void hog_cpu(void)
{
	announce_ready();
	for (volatile unsigned long turns = 0;; turns++)
		;
}

int main(int argc, char **argv)
{
	const char *mode = argc == 2 ? argv[1] : "";

	if (strcmp(mode, "crash") == 0)
		doomed_caller();
	if (strcmp(mode, "abort") == 0)
		abort();
	if (strcmp(mode, "survive") == 0)
		return signal(SIGSEGV, on_signal) == SIG_ERR || raise(SIGSEGV) || raise(SIGTERM);
	if (strcmp(mode, "thread") == 0)
		return call_in_new_thread();
	if (strcmp(mode, "hog") == 0)
		hog_cpu();
	if (strcmp(mode, "slow") != 0)
		return 2;
	for (int number = 0; number <= 20; number++)
		serve_request(number);
	return 0;
}
