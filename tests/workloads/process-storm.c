/*
 * usage: process-storm FOLDER EXECUTABLES PROCESSES
 * Writes copies of itself as FOLDER/0, FOLDER/1 and so on, in which the function variant_00000 has the copy's
 * number in its name, and runs them in turn as short processes.
 *
 * With the argument "spin", a copy prints "ready" and spins in that function. With none it exits at once.
 */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/workloads/workload.h"

#define PREFIX "variant_"

enum { DIGITS = 5, VARIANTS = 100000 };

static char program[1 << 20];

static TRACED void variant_00000(void)
{
	for (volatile unsigned state = 0;;)
		state++;
}

static void rename_function(size_t size, unsigned number)
{
	char digits[DIGITS + 1];

	snprintf(digits, sizeof(digits), "%0*u", DIGITS, number % VARIANTS);
	for (char *at = program; (at = memmem(at, size - (at - program), PREFIX, strlen(PREFIX)));) {
		at += strlen(PREFIX);
		if (strspn(at, "0123456789") == DIGITS)
			memcpy(at, digits, DIGITS);
	}
}

static void write_copy(const char *path, size_t size, unsigned number)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700);

	rename_function(size, number);
	if (fd < 0 || write(fd, program, size) != (ssize_t)size || close(fd) < 0)
		err(1, "%s", path);
}

static void run(char *path)
{
	int status;
	pid_t pid;

	if (posix_spawn(&pid, path, NULL, NULL, (char *[]){path, NULL}, (char *[]){NULL}) != 0 ||
	    waitpid(pid, &status, 0) < 0 || status != 0)
		errx(1, "%s failed", path);
}

static void storm(const char *folder, unsigned long executables, unsigned long processes)
{
	int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	ssize_t size = self < 0 ? -1 : read(self, program, sizeof(program) - 1);
	char path[PATH_MAX];

	if (size <= 0)
		err(1, "cannot read this program");
	for (unsigned long number = 0, done = 0; number < executables; number++) {
		snprintf(path, sizeof(path), "%s/%lu", folder, number);
		write_copy(path, size, number);
		for (; done < processes * (number + 1) / executables; done++)
			run(path);
	}
}

int main(int argc, char **argv)
{
	if (argc == 4) {
		storm(argv[1], strtoul(argv[2], NULL, 10), strtoul(argv[3], NULL, 10));
	} else if (argc == 2 && strcmp(argv[1], "spin") == 0) {
		announce_ready();
		variant_00000();
	} else if (argc != 1) {
		errx(2, "usage: process-storm FOLDER EXECUTABLES PROCESSES");
	}
	return 0;
}
