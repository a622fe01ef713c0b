/*
 * usage: logged-work LOG SEED WORKERS
 * Keeps so many short-lived workers going, processes and threads, which spin and sleep at random and take a
 * new name for each round. Prints "ready". SIGUSR1 sets off a storm of switches and SIGUSR2 one of processes;
 * after SIGTERM it lets the workers finish. They append these lines to LOG, with times on the perf clock:
 *
 *   born TID TIME                                before it was started
 *   ran TID NAME CPU SWITCHES FROM UNTIL         without a break, having left a CPU so often before
 *   slept TID NAME BEFORE EARLIEST AFTER SLEEPS  from within BEFORE to AFTER, until EARLIEST at least; SLEEPS
 * is how often it gave up its CPU meanwhile ended TID TIME                               before it exits
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "daemon/sys/clock.h"
#include "tests/workloads/workload.h"

enum { WORKERS_MAX = 16, ROUNDS_MAX = 40, SPIN_MAX = 2000000, SLEEP_MAX = 12000000 };
enum { STORM_SWITCHES = 8000, STORM_PROCESSES = 200 };

static int log_fd;
static _Atomic bool stopping;

struct worker {
	uint64_t born;
	unsigned seed;
	int tid;
	char name[16];
};

static struct tsc_conversion conversion;

/* perf_clock_now() takes a lock and reads a mapping, neither of which survives a fork. */
static uint64_t read_clock(void)
{
	struct timespec now;
	uint64_t ticks = 0;

	if (!conversion.mult) {
		clock_gettime(CLOCK_MONOTONIC, &now);
		return (uint64_t)now.tv_sec * NSEC_PER_SEC + (uint64_t)now.tv_nsec;
	}
#ifdef __x86_64__
	__builtin_ia32_lfence();
	ticks = __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
	__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
#endif
	return tsc_to_time(&conversion, ticks);
}

static struct rusage usage(void)
{
	struct rusage used;

	getrusage(RUSAGE_THREAD, &used);
	return used;
}

static long switches(void)
{
	struct rusage used = usage();

	return used.ru_nvcsw + used.ru_nivcsw;
}

/* In one write, so that the workers' lines do not mix. */
static PRINTF_LIKE(1, 2) void note(const char *format, ...)
{
	char line[200];
	va_list arguments;

	va_start(arguments, format);

	int size = vsnprintf(line, sizeof(line), format, arguments);

	va_end(arguments);
	if (write(log_fd, line, (size_t)size) != size)
		err(1, "cannot log");
}

/* A time counts only once the kernel's count of switches has been found the same on both sides of it. */
static TRACED void spin(const struct worker *worker, uint64_t length)
{
	for (uint64_t end = read_clock() + length, now = 0; now < end;) {
		long count = switches();
		uint64_t from = read_clock(), until = from;
		int cpu = sched_getcpu();

		while (now = read_clock(), switches() == count && until < end)
			until = now;
		if (until > from)
			note("ran %d %s %d %ld %" PRIu64 " %" PRIu64 "\n", worker->tid, worker->name, cpu,
			     count, from, until);
	}
}

static TRACED void logged_sleep(long length)
{
	clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){.tv_nsec = length}, NULL);
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	worker->tid = gettid();
	note("born %d %" PRIu64 "\n", worker->tid, worker->born);
	for (int round = rand_r(&worker->seed) % ROUNDS_MAX; round >= 0 && !stopping; round--) {
		snprintf(worker->name, sizeof(worker->name), "w%x.%x", worker->tid & 0xffffff, round & 0xff);
		prctl(PR_SET_NAME, worker->name);
		spin(worker, rand_r(&worker->seed) % SPIN_MAX);

		long length = rand_r(&worker->seed) % SLEEP_MAX, slept = usage().ru_nvcsw;
		uint64_t before = read_clock();

		logged_sleep(length);

		uint64_t after = read_clock();

		note("slept %d %s %" PRIu64 " %" PRIu64 " %" PRIu64 " %ld\n", worker->tid, worker->name,
		     before, before + length, after, usage().ru_nvcsw - slept);
		spin(worker, SPIN_MAX / 20);
	}
	note("ended %d %" PRIu64 "\n", worker->tid, read_clock());
	return NULL;
}

static void run_process(void *(*body)(void *), void *argument)
{
	pid_t pid = fork();
	int status;

	if (pid == 0)
		_exit(body(argument) != NULL);
	if (pid < 0 || waitpid(pid, &status, 0) < 0 || status)
		errx(1, "a process failed");
}

static pthread_t start_thread(void *(*body)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, body, argument) != 0)
		errx(1, "cannot start a thread");
	return thread;
}

static void *keep_working(void *seed)
{
	while (!stopping) {
		struct worker worker = {.born = read_clock(), .seed = (unsigned)rand_r(seed)};

		if (rand_r(seed) % 2)
			run_process(work, &worker);
		else
			pthread_join(start_thread(work, &worker), NULL);
	}
	return NULL;
}

static void *do_nothing(void *argument)
{
	return argument;
}

static void *take_naps(void *argument)
{
	prctl(PR_SET_TIMERSLACK, 1);
	for (int i = 0; i < STORM_SWITCHES; i++)
		nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
	return argument;
}

int main(int argc, char **argv)
{
	size_t count = argc == 4 ? strtoul(argv[3], NULL, 10) : 0;
	pthread_t threads[WORKERS_MAX];
	unsigned seeds[WORKERS_MAX];
	sigset_t signals;

	if (!count || count > WORKERS_MAX)
		errx(2, "usage: logged-work LOG SEED WORKERS");
	log_fd = open(argv[1], O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	if (log_fd < 0)
		err(1, "%s", argv[1]);
	perf_clock_init();
	perf_clock_tsc(&conversion);
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigaddset(&signals, SIGUSR2);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	announce_ready();
	for (size_t i = 0; i < count; i++) {
		seeds[i] = (unsigned)(strtoul(argv[2], NULL, 10) * WORKERS_MAX + i);
		threads[i] = start_thread(keep_working, &seeds[i]);
	}
	for (int number; (number = sigwaitinfo(&signals, NULL)) != SIGTERM;) {
		if (number == SIGUSR1)
			run_process(take_naps, NULL);
		for (int i = 0; number == SIGUSR2 && i < STORM_PROCESSES; i++)
			run_process(do_nothing, NULL);
	}
	stopping = true;
	for (size_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
