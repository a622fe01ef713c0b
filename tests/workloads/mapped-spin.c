/*
 * usage: mapped-spin FILE
 * Writes an endless loop at offset 4096 of any file, maps all of the file as code, prints "ready" and runs
 * the loop.
 */
#include <err.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/workloads/workload.h"

enum { LOOP_OFFSET = 4096, LOOP_SIZE = 32 };

static TRACED void loop(void)
{
	for (;;)
		__asm__ volatile("");
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: mapped-spin FILE");

	int fd = open(argv[1], O_RDWR | O_CLOEXEC);

	if (fd < 0 || pwrite(fd, (const void *)loop, LOOP_SIZE, LOOP_OFFSET) != LOOP_SIZE)
		err(1, "%s", argv[1]);

	char *code = mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

	if (code == MAP_FAILED)
		err(1, "cannot map %s", argv[1]);
	announce_ready();
	((void (*)(void))(code + LOOP_OFFSET))();
	return 1;
}
