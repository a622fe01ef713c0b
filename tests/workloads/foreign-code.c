/* Maps another architecture's program where it would run, says so, and waits. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int fd = argc == 2 ? open(argv[1], O_RDONLY | O_CLOEXEC) : -1;

	if (fd < 0 || mmap((void *)0x400000, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED_NOREPLACE,
			   fd, 0) == MAP_FAILED) {
		perror("foreign-code");
		return 1;
	}
	puts("mapped");
	fflush(stdout);
	pause();
	return 0;
}
