#include "daemon/command.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/base/io.h"
#include "daemon/sys/proc-scan.h"

enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127, STATUS_SIGNAL = 128 };

static _Noreturn void run_child(int gate, char **argv, const sigset_t *mask)
{
	char go;

	if (read(gate, &go, 1) == 1) {
		int cause;

		sigprocmask(SIG_SETMASK, mask, NULL);
		execvp(argv[0], argv);
		cause = errno;
		write_all(gate, &cause, sizeof(cause));
	}
	_exit(STATUS_CANNOT_RUN);
}

int command_spawn(struct command *command, char **argv, const sigset_t *mask, struct error *error)
{
	size_t length = 0;
	int pair[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(error, negative_errno(), "cannot start %s: %m", argv[0]);
	pid = fork();
	if (pid == 0) {
		close(pair[0]);
		run_child(pair[1], argv, mask);
	}
	closep(&pair[1]);
	command->gate = pair[0];
	if (pid < 0)
		return error_set(error, negative_errno(), "cannot start %s: %m", argv[0]);
	command->pid = pid;
	snprintf(command->name, sizeof(command->name), "%s", basename(argv[0]));
	for (size_t i = 0; argv[i] && length < sizeof(command->line); i++)
		length += (size_t)snprintf(command->line + length, sizeof(command->line) - length, "%s%s",
					   i ? " " : "", argv[i]);
	return 0;
}

int command_release(struct command *command, struct error *error)
{
	int cause = 0, r = write_all(command->gate, "", 1);

	if (r < 0)
		return error_set(error, r, "%s ended before it could start", command->name);
	if (read(command->gate, &cause, sizeof(cause)) == sizeof(cause)) {
		command->status = cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
		return error_set(error, -cause, "cannot run %s: %m", command->name);
	}
	closep(&command->gate);
	return 0;
}

void command_forward(const struct command *command, const struct signalfd_siginfo *info)
{
	if (info->ssi_code != SI_KERNEL) {
		/* What it sends to its parent or its group must not come back. */
		if (!proc_descends_from((int32_t)info->ssi_pid, command->pid))
			kill(command->pid, (int)info->ssi_signo);
	} else if (info->ssi_signo == SIGHUP && getsid(0) == getpid()) {
		/* A terminal's keys reach the whole group, but its hangup only the session's leader. */
		kill(command->pid, SIGHUP);
		kill(command->pid, SIGCONT);
	}
}

bool command_reap(struct command *command, struct trigger *trigger)
{
	int status;

	if (!command->pid || waitpid(command->pid, &status, WNOHANG) <= 0)
		return false;
	if (WIFSIGNALED(status)) {
		const char *name = sigabbrev_np(WTERMSIG(status));

		*trigger = (struct trigger){.kind = "crash", .reason = "crash"};
		command->status = STATUS_SIGNAL + WTERMSIG(status);
		snprintf(trigger->detail, sizeof(trigger->detail), "%s/%d was killed by SIG%s", command->name,
			 command->pid, name ? name : "RT");
	} else {
		*trigger = (struct trigger){.kind = "exit", .reason = "exit"};
		command->status = WEXITSTATUS(status);
		snprintf(trigger->detail, sizeof(trigger->detail), "%s/%d exited with status %d",
			 command->name, command->pid, command->status);
	}
	command->pid = 0;
	return true;
}

static int remove_entry(const char *path, const struct stat *st UNUSED, int type UNUSED,
			struct FTW *walk UNUSED)
{
	remove(path);
	return 0;
}

void command_done(struct command *command)
{
	if (command->pid && command->gate >= 0) {
		kill(command->pid, SIGKILL);
		waitpid(command->pid, NULL, 0);
	}
	closep(&command->gate);
	closep(&command->cache_lock);
	if (*command->scratch)
		nftw(command->scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* Under sudo, HOME may still be the caller's, where root must leave nothing. */
static bool make_user_folder(char path[static PATH_MAX], const char *variable, const char *in_home)
{
	const char *base = getenv(variable);
	struct stat st;

	if (base && *base == '/')
		in_home = "";
	else
		base = getenv("HOME");
	if (!base || *base != '/' || (stat(base, &st) == 0 ? st.st_uid != geteuid() : *in_home))
		return false;
	return snprintf(path, PATH_MAX, "%s%s/lookback", base, in_home) < PATH_MAX - 16 &&
	       make_directories(path, 0700) == 0 && access(path, W_OK) == 0;
}

bool command_default_store(char path[static PATH_MAX])
{
	return make_user_folder(path, "XDG_STATE_HOME", "/.local/state");
}

int command_default_cache(struct command *command, char path[static PATH_MAX], struct error *error)
{
	const char *temporary = getenv("TMPDIR");

	if (make_user_folder(path, "XDG_CACHE_HOME", "/.cache")) {
		size_t length = strlen(path);

		command->cache_lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		snprintf(path + length, PATH_MAX - length, "/code");
		if (command->cache_lock >= 0 && flock(command->cache_lock, LOCK_EX | LOCK_NB) == 0)
			return 0;
	}
	snprintf(path, PATH_MAX, "%s/lookback-XXXXXX", temporary && *temporary ? temporary : "/tmp");
	if (!mkdtemp(path))
		return error_set(error, negative_errno(), "cannot create the cache %s: %m", path);
	memcpy(command->scratch, path, PATH_MAX);
	return 0;
}
