#include "client/tty/pager.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "client/tty/progress.h"
#include "client/tty/terminal.h"
#include "common/base/io.h"

static FILE *real_stdout;
static bool pager_due;
static pid_t pager;
static int pager_input = -1;

static void wait_for_pager(void)
{
	closep(&pager_input);
	while (pager > 0 && waitpid(pager, NULL, 0) < 0 && errno == EINTR)
		continue;
	pager = 0;
}

/* The pager survives Ctrl-C. If we left before it, it would fight the shell for the keyboard. */
static void die_after_pager(int number)
{
	wait_for_pager();
	raise(number);
}

/* Returns the pager's arguments, or NULL for none. */
static char *const *choose_pager(void)
{
	static char *const less[] = {"less", "-FRX", NULL};
	/* 127 is the shell's "not found": the output must not be lost with it. */
	static char *const chosen[] = {"/bin/sh", "-c", "eval \"$PAGER\"; [ $? != 127 ] || exec cat", NULL};
	const char *name = getenv("PAGER");

	if (name && (!*name || streq(name, "cat")))
		return NULL;
	/* Whoever may run lookback through sudo must not get a shell from it. Only less can promise that. */
	if (getenv("SUDO_UID") || getuid() != geteuid())
		return setenv("LESSSECURE", "1", true) == 0 ? less : NULL;
	if (!name)
		return less;
	setenv("LESS", "FRX", false);
	return chosen;
}

static void start_pager(void)
{
	char *const *arguments = choose_pager();
	posix_spawn_file_actions_t actions;
	struct sigaction interrupt;
	int ends[2];

	if (!arguments || pipe2(ends, O_CLOEXEC) < 0)
		return;
	if (posix_spawn_file_actions_init(&actions) == 0) {
		if (posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO) == 0 &&
		    posix_spawnp(&pager, arguments[0], &actions, NULL, arguments, environ) == 0)
			pager_input = take_fd(&ends[1]);
		posix_spawn_file_actions_destroy(&actions);
	}
	closep(&ends[0]);
	closep(&ends[1]);
	if (pager_input >= 0 && sigaction(SIGINT, NULL, &interrupt) == 0 && interrupt.sa_handler == SIG_DFL)
		sigaction(SIGINT,
			  &(struct sigaction){.sa_handler = die_after_pager, .sa_flags = SA_RESETHAND}, NULL);
}

static ssize_t write_output(void *cookie UNUSED, const char *data, size_t size)
{
	progress_stop();
	if (pager_due)
		start_pager();
	pager_due = false;

	int r = write_all(pager > 0 ? pager_input : STDOUT_FILENO, data, size);

	if (r < 0)
		errno = -r;
	return r < 0 ? 0 : (ssize_t)size;
}

/* What goes into a pipe may come out on the terminal. */
static bool output_may_meet_progress(void)
{
	struct stat status;

	return isatty(STDERR_FILENO) && fstat(STDOUT_FILENO, &status) == 0 && S_ISFIFO(status.st_mode);
}

void pager_open(bool wanted)
{
	bool terminal = isatty(STDOUT_FILENO);

	if (!terminal && !output_may_meet_progress())
		return;

	FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_output});

	if (!stream)
		return;
	if (terminal)
		setlinebuf(stream);
	pager_due = wanted && terminal_is_capable(STDOUT_FILENO);
	fflush(stdout);
	real_stdout = stdout;
	stdout = stream;
}

void pager_close(void)
{
	if (!real_stdout)
		return;
	fclose(stdout);
	stdout = TAKE_PTR(real_stdout);
	wait_for_pager();
}
