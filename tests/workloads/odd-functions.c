/*
 * usage: odd-functions
 * Prints a constant that lies among its code, and spends 0.7 s in one call of has_cold_part > leaves_if >
 * loops.
 */
#include <signal.h>

#include "tests/workloads/workload.h"

int holds_table(void);
int has_cold_part(volatile sig_atomic_t *flag);

static volatile sig_atomic_t busy = 1;

static void end_loop(int signal __attribute__((unused)))
{
	busy = 0;
}

int main(void)
{
	signal(SIGALRM, end_loop);
	ualarm(700000, 0);
	has_cold_part(&busy);
	has_cold_part(&busy);
	printf("%x\n", holds_table());
	return 0;
}
