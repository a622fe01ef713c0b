/*
 * usage: code-changes TRICK [FILE]...
 * Takes the trick's name and plays it. The files are builds of versioned.c.
 */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

typedef void function(void);

static TRACED void in_child(void)
{
	__asm__ volatile("");
}

static void reap(pid_t child)
{
	int status;

	if (child < 0 || waitpid(child, &status, 0) < 0 || status)
		errx(1, "a child failed");
}

static TRACED _Noreturn void become(const char *program, const char *name)
{
	in_child();
	execl(program, program, name, NULL);
	_exit(1);
}

static void fork_and_exec(char **files)
{
	pid_t child = fork();

	if (child == 0)
		become(files[0], "after-fork");
	reap(child);
}

static void vfork_and_exec(char **files)
{
	pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)

	if (child == 0)
		become(files[0], "after-vfork"); // NOLINT(clang-analyzer-unix.Vfork)
	reap(child);
}

static pid_t run_as(pid_t wanted, const char *program, const char *name)
{
	for (;;) {
		FILE *last = wanted ? fopen("/proc/sys/kernel/ns_last_pid", "we") : NULL;

		if (wanted && (!last || fprintf(last, "%d", wanted - 1) < 0 || fclose(last)))
			err(1, "ns_last_pid");

		pid_t child = fork();

		if (child == 0 && wanted && getpid() != wanted)
			_exit(0);
		if (child == 0)
			become(program, name);
		reap(child);
		if (!wanted || child == wanted)
			return child;
	}
}

static void reuse_pid(char **files)
{
	run_as(run_as(0, files[0], "first-owner"), files[1], "second-owner");
}

static function *load(const char *path, void **library)
{
	*library = dlopen(path, RTLD_NOW);

	function *run = *library ? dlsym(*library, "run_version") : NULL;

	if (!run)
		errx(1, "%s", dlerror());
	return run;
}

static void reuse_address(char **files)
{
	void *first_base = NULL, *library;
	Dl_info info;

	for (int i = 0; i < 3; i++) {
		function *run = load(files[i % 2], &library);

		if (!dladdr(run, &info) || (first_base && info.dli_fbase != first_base))
			errx(1, "the libraries are at different addresses");
		first_base = info.dli_fbase;
		run();
		dlclose(library);
	}
}

static void copy_into(int to, const char *path)
{
	int from = open(path, O_RDONLY | O_CLOEXEC);

	if (from < 0 || to < 0 || sendfile(to, from, NULL, INT32_MAX) <= 0)
		err(1, "cannot copy %s", path);
	close(from);
}

static void run_from_memfd(char **files)
{
	int fd = memfd_create("program", MFD_CLOEXEC);

	copy_into(fd, files[0]);
	fexecve(fd, (char *[]){"program", "from-memfd", "stay", NULL}, environ);
	err(1, "fexecve");
}

static void call_library(char **files)
{
	void *library;

	load(files[0], &library)();
}

/* Calls the first library. On SIGUSR1 it writes the second over it, and calls that. */
static void overwrite_library(char **files)
{
	void *library;
	function *run = load(files[0], &library);
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	run();
	announce_ready();
	sigwaitinfo(&signals, NULL);
	copy_into(open(files[0], O_WRONLY | O_CLOEXEC), files[1]);
	run();
	fflush(NULL);
	/* Its destructors are gone too. */
	_exit(0);
}

static TRACED void replacement(void)
{
	__asm__ volatile("");
}

/* Makes a library's function jump to replacement(). */
static void patch_library(char **files)
{
	void *library;
	function *run = load(files[0], &library), *target = replacement;
	uint8_t jump[] = {0x48, 0xb8, [10] = 0xff, 0xe0}; /* mov $target, %rax; jmp *%rax */
	void *page = (void *)((uintptr_t)run & -(uintptr_t)getpagesize());

	memcpy(jump + 2, (void *)&target, sizeof(target));
	if (mprotect(page, getpagesize(), PROT_READ | PROT_WRITE) < 0)
		err(1, "mprotect");
	memcpy(run, jump, sizeof(jump));
	if (mprotect(page, getpagesize(), PROT_READ | PROT_EXEC) < 0)
		err(1, "mprotect");
	run();
	stay();
}

/* The kernel single-steps the first instruction of this one, and emulates the push of the next. */
static TRACED int probed_leaf(int value)
{
	return value * 3 + 1;
}

static TRACED int probed_caller(int value)
{
	return probed_leaf(value) + 1;
}

static void call_probed(__attribute__((unused)) char **files)
{
	for (int i = 0; i < 5; i++)
		probed_caller(i);
	stay();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int files;
		void (*play)(char **files);
	} tricks[] = {
		{"fork", 1, fork_and_exec},   {"vfork", 1, vfork_and_exec},
		{"reuse-pid", 2, reuse_pid},  {"reuse-address", 2, reuse_address},
		{"memfd", 1, run_from_memfd}, {"overwrite", 2, overwrite_library},
		{"call", 1, call_library},    {"patch", 1, patch_library},
		{"probed", 0, call_probed},
	};

	for (size_t i = 0; i < sizeof(tricks) / sizeof(tricks[0]); i++) {
		if (argc != 2 + tricks[i].files || strcmp(argv[1], tricks[i].name) != 0)
			continue;
		prctl(PR_SET_NAME, argv[1]);
		tricks[i].play(argv + 2);
		return 0;
	}
	errx(2, "usage: code-changes TRICK [FILE]...");
}
