/*
 * usage: failing exit|hang|eat|nibble|hoard
 * The ways in which a service fails, other than a crash. The last three take 128 MiB: "nibble" prints "ready"
 * and waits for SIGUSR1 first, and "hoard" prints it afterwards and stays.
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include "tests/workloads/workload.h"

enum { MEAL = 1 << 20, MEALS = 128 };

static char *volatile plate;

/* Not through exit(), whose frames have no frame pointers. */
static TRACED void give_up(void)
{
	syscall(SYS_exit_group, 3);
}

static TRACED void cannot_go_on(void)
{
	give_up();
}

static TRACED _Noreturn void wait_forever(void)
{
	for (;;)
		pause();
}

static TRACED _Noreturn void take_lock(void)
{
	wait_forever();
}

/* It ends by itself, in case there is no limit. */
static TRACED void eat_memory(void)
{
	for (int meal = 0; meal < MEALS && (plate = malloc(MEAL)); meal++)
		for (int at = 0; at < MEAL; at += 4096)
			plate[at] = 1;
}

static void await_signal(void)
{
	sigset_t signals;
	int number;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	announce_ready();
	sigwait(&signals, &number);
}

int main(int argc, char **argv)
{
	const char *mode = argc == 2 ? argv[1] : "";

	if (strcmp(mode, "exit") == 0)
		cannot_go_on();
	if (strcmp(mode, "hang") == 0)
		take_lock();
	if (strcmp(mode, "nibble") == 0)
		await_signal();
	else if (strcmp(mode, "eat") != 0 && strcmp(mode, "hoard") != 0)
		return 2;
	eat_memory();
	if (strcmp(mode, "hoard") == 0)
		stay();
	return 0;
}
