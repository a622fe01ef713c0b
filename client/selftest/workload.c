#include "client/selftest/workload.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#include "client/selftest/known-path.h"
#include "common/base/parse.h"

#define SPIN_TIME (250 * NSEC_PER_MSEC)
/* SPIN_ROUNDS take less than this, even under emulation. */
#define STALL (10 * NSEC_PER_MSEC)
#define PATH_SIGNAL SIGUSR1

enum { SLEEPS = 3, SPIN_ROUNDS = 1 << 14, KERNEL_SA_RESTORER = 0x04000000 };

_Static_assert(offsetof(struct path_calls, kill) == CALLS_KILL &&
		       offsetof(struct path_calls, madvise) == CALLS_MADVISE &&
		       offsetof(struct path_calls, set_affinity) == CALLS_SET_AFFINITY,
	       "workload-code.S knows these offsets");

static uint64_t now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * NSEC_PER_SEC + (uint64_t)time.tv_nsec;
}

uint64_t workload_address(const struct workload_account *account, const void *own)
{
	return account->path_address + ((uintptr_t)own - (uintptr_t)selftest_path);
}

int workload_pin(int cpu, struct error *error)
{
	struct cpu_mask mask = {0};

	cpu_mask_add(&mask, cpu);
	if (sched_setaffinity(0, sizeof(mask), (cpu_set_t *)&mask) < 0)
		return error_set(error, negative_errno(), "cannot move to CPU %d: %m", cpu);
	return 0;
}

struct load workload_spin(int phase)
{
	uint64_t start = now(CLOCK_THREAD_CPUTIME_ID);
	struct load load = {0};

	while (load.unstalled_time < SPIN_TIME) {
		selftest_enter(SPIN_ROUNDS, phase ? selftest_second : selftest_first);

		uint64_t took = now(CLOCK_THREAD_CPUTIME_ID) - start - load.cpu_time;

		load.rounds += SPIN_ROUNDS;
		load.cpu_time += took;
		load.unstalled_time += MIN(took, STALL);
	}
	return load;
}

/* A timer can expire before its task has left the CPU, so the kernel's count says how many waits there were.
 */
static void sleep_a_little(struct workload_account *account)
{
	const struct timespec length = {.tv_nsec = WORKLOAD_SLEEP};
	const struct system_call call = {SYS_nanosleep, {(uintptr_t)&length}};
	uint64_t start = now(CLOCK_MONOTONIC_RAW);
	struct rusage before, after;

	getrusage(RUSAGE_THREAD, &before);
	for (int i = 0; i < SLEEPS; i++)
		selftest_enter((uintptr_t)&call, selftest_wait);
	getrusage(RUSAGE_THREAD, &after);
	account->waited = now(CLOCK_MONOTONIC_RAW) - start;
	account->waits = (uint64_t)MIN(after.ru_nvcsw - before.ru_nvcsw, SLEEPS);
}

/* The C library would put its own restorer, whose address is not known, on the path. */
static int catch_signal(void)
{
	const struct {
		const void *handler;
		unsigned long flags;
		const void *restorer;
		uint64_t mask;
	} action = {selftest_handler, KERNEL_SA_RESTORER, selftest_restorer, 0};
	sigset_t signals;

	if (syscall(SYS_rt_sigaction, PATH_SIGNAL, &action, NULL, sizeof(action.mask)) < 0)
		return negative_errno();
	sigemptyset(&signals);
	sigaddset(&signals, PATH_SIGNAL);
	return -pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

int workload_take_path(int cpu, struct error *error)
{
	size_t page_size = (size_t)getpagesize();
	uint8_t script[PATH_ROUNDS];
	struct cpu_mask mask = {0};
	int r = catch_signal();

	if (r < 0)
		return error_set(error, r, "cannot catch a signal: %m");

	void *page = mmap(NULL, page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		return error_set(error, negative_errno(), "cannot map a page: %m");

	const struct path_calls calls = {
		.getppid = {SYS_getppid, {0}},
		.kill = {SYS_tgkill, {(uint64_t)getpid(), (uint64_t)gettid(), PATH_SIGNAL}},
		.madvise = {SYS_madvise, {(uintptr_t)page, page_size, MADV_DONTNEED}},
		.set_affinity = {SYS_sched_setaffinity, {0, sizeof(mask), (uintptr_t)&mask}},
	};

	cpu_mask_add(&mask, cpu);
	path_script(script);
	selftest_path(script, script + PATH_ROUNDS, &calls);
	munmap(page, page_size);
	return 0;
}

static void carry_out(const struct workload_order *order, struct workload_account *account)
{
	if (workload_pin(order->cpus[1], &account->error) < 0)
		return;
	account->wall_time = now(CLOCK_REALTIME);
	sleep_a_little(account);
	if (workload_pin(order->cpus[0], &account->error) < 0)
		return;
	for (int phase = 0; phase < LOAD_PHASES; phase++)
		account->loads[phase] = workload_spin(phase);
	workload_take_path(order->cpus[1], &account->error);
}

void workload_run_if_asked(int argc, char **argv)
{
	struct workload_account account = {.pid = getpid(), .path_address = (uintptr_t)selftest_path};
	struct workload_order order;

	if (argc != 2 || !streq(argv[1], WORKLOAD_ARGUMENT))
		return;
	while (send(STDIN_FILENO, &account, sizeof(account), MSG_NOSIGNAL) == sizeof(account) &&
	       recv(STDIN_FILENO, &order, sizeof(order), 0) == sizeof(order))
		carry_out(&order, &account);
	_exit(EXIT_SUCCESS);
}
