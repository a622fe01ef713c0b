/*
 * usage: many-workers fork|exec WORKERS FOLDER LIBRARIES
 * A large server. Every worker has FOLDER/0.so, FOLDER/1.so and so on, which are copies of leaf-library.so:
 * from its parent, or loaded after an exec, at addresses of its own. On SIGUSR1 they take turns to run one of
 * them each, and then the file FOLDER/done is made.
 */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#include "tests/workloads/workload.h"

enum { LIBRARIES_MAX = 1000, TURN_NS = 2000000, ROUNDS = 20000 };
/* Each worker writes a byte to it when it is up, and after each turn. */
enum { REPORT_FD = 100 };

static void (*functions[LIBRARIES_MAX])(long rounds);
static int library_count;

static const char *path_of(const char *folder, int library)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%d.so", folder, library);
	return path;
}

/* Into the file, as text is at the address of its offset. */
static size_t function_offset(const char *folder)
{
	void *library = dlopen(path_of(folder, 0), RTLD_NOW);
	char *function = library ? dlsym(library, "leaf_function") : NULL;
	Dl_info info;

	if (!function || !dladdr(function, &info))
		errx(1, "%s", dlerror());
	return function - (char *)info.dli_fbase;
}

/* In four parts, as by the dynamic linker. That would also write to two pages of each, in every process. */
static void load_libraries(const char *folder)
{
	size_t page = getpagesize(), offset = function_offset(folder), text = offset - offset % page;

	for (int i = 0; i < library_count; i++) {
		int fd = open(path_of(folder, i), O_RDONLY | O_CLOEXEC);
		char *base = mmap(NULL, text + 3 * page, PROT_READ, MAP_PRIVATE, fd, 0);

		if (base == MAP_FAILED || mprotect(base + text, page, PROT_READ | PROT_EXEC) < 0 ||
		    mprotect(base + text + 2 * page, page, PROT_NONE) < 0)
			err(1, "cannot map %s", path_of(folder, i));
		functions[i] = (void (*)(long))(base + offset);
		close(fd);
	}
}

static int await_signal(void)
{
	sigset_t signals;

	sigprocmask(SIG_BLOCK, NULL, &signals);
	return sigwaitinfo(&signals, NULL);
}

static long cpu_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

static TRACED _Noreturn void work(void)
{
	prctl(PR_SET_NAME, "worker");
	while (write(REPORT_FD, "", 1) == 1 && await_signal() == SIGUSR1)
		for (long end = cpu_time() + TURN_NS; cpu_time() < end;)
			functions[getpid() % library_count](ROUNDS);
	_exit(0);
}

static void await_report(int reports)
{
	char byte;

	if (read(reports, &byte, 1) != 1)
		err(1, "read");
}

static pid_t start_worker(char **argv, int reports)
{
	pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	if (pid > 0) {
		await_report(reports);
		return pid;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (strcmp(argv[1], "fork") == 0)
		work();
	argv[1] = "worker";
	execv("/proc/self/exe", argv);
	err(1, "exec");
}

int main(int argc, char **argv)
{
	if (argc != 5 || (library_count = (int)strtol(argv[4], NULL, 10)) < 1 ||
	    library_count > LIBRARIES_MAX)
		errx(2, "usage: many-workers fork|exec WORKERS FOLDER LIBRARIES");
	load_libraries(argv[3]);
	if (strcmp(argv[1], "worker") == 0)
		work();

	size_t count = strtoul(argv[2], NULL, 10);
	pid_t *workers = calloc(count, sizeof(*workers));
	sigset_t signals;
	int ends[2];

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	if (!workers || chdir(argv[3]) < 0 || pipe2(ends, O_CLOEXEC) < 0 || dup2(ends[1], REPORT_FD) < 0)
		err(1, "cannot start");
	for (size_t i = 0; i < count; i++)
		workers[i] = start_worker(argv, ends[0]);
	announce_ready();
	while (await_signal() == SIGUSR1) {
		for (size_t i = 0; i < count; i++) {
			kill(workers[i], SIGUSR1);
			await_report(ends[0]);
		}
		close(creat("done", 0600));
	}
	for (size_t i = 0; i < count; i++)
		kill(workers[i], SIGKILL);
	while (wait(NULL) > 0)
		continue;
	free(workers);
	return 0;
}
