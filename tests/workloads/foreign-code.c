/* usage: foreign-code FILE PID. Leaves its parent a child with this id, which has another architecture's
 * program mapped where it would run, and waits. */
#include <err.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: foreign-code FILE PID");

	int fd = open(argv[1], O_RDONLY | O_CLOEXEC);

	if (fd < 0 || mmap((void *)0x400000, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED_NOREPLACE,
			   fd, 0) == MAP_FAILED)
		err(1, "%s", argv[1]);

	/* Through ns_last_pid, a new kernel thread could get the id first. */
	pid_t pid = (pid_t)strtol(argv[2], NULL, 10);
	struct clone_args child = {.flags = CLONE_PARENT, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
	long made = syscall(SYS_clone3, &child, sizeof(child));

	if (made < 0)
		err(1, "pid %d", pid);
	if (made == 0)
		pause();
	return 0;
}
