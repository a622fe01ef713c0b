/* The process that the selftest records: `lookback` itself, run with WORKLOAD_ARGUMENT and a socket as its
 * input. */
#pragma once

#include "common/base/error.h"

#define WORKLOAD_ARGUMENT "--selftest-workload"
#define WORKLOAD_SLEEP (20 * NSEC_PER_MSEC)

enum { LOAD_PHASES = 2 }; /* selftest_first() and selftest_second() */

/* Each order makes it sleep on the second CPU, spin on the first, and take its path from the first to the
 * second. */
struct workload_order {
	int cpus[2]; /* the same twice, if there is only one */
};

struct load {
	uint64_t rounds, cpu_time;
	uint64_t unstalled_time; /* less what a hypervisor seems to have taken, in which no sample can fall */
};

/* What it did, by its own account. It sends one as it starts too, with only the first group filled in. */
struct workload_account {
	int32_t pid;
	uint64_t path_address; /* of selftest_path */

	struct error error;     /* empty if it did all that */
	uint64_t wall_time;     /* at which it began */
	uint64_t waits, waited; /* how often it really left its CPU to sleep, and for how long at most */
	struct load loads[LOAD_PHASES];
};

/* Returns only if this process is not the workload. */
void workload_run_if_asked(int argc, char **argv);

/* Moves the calling thread to one CPU. */
int workload_pin(int cpu, struct error *error);
/* Spins for a quarter of a second of CPU time. */
struct load workload_spin(int phase);
/* On the calling thread, which ends up on this CPU. */
int workload_take_path(int cpu, struct error *error);

/* Where one of workload-code.h's addresses is in the workload's process. */
uint64_t workload_address(const struct workload_account *account, const void *own);
