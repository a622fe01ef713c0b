#include "daemon/snapshot/hook.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/base/text.h"
#include "daemon/config/config.h"
#include "daemon/snapshot/store.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"

#define GRACE (2 * NSEC_PER_SEC)

enum { WAITING_MAX = 64, VARIABLES = 3, UNREAPED_MAX = 8 };

/* NAME=VALUE; the first is the file's path. */
struct handover {
	char *variables[VARIABLES];
	int pin;
};

struct hook {
	struct background_job runner;
	pid_t unreaped[UNREAPED_MAX]; /* a disk or a network can keep even a killed process */
	size_t unreaped_count;

	pthread_mutex_t lock;
	struct words command;
	uint64_t timeout, last_deadline;
	struct handover waiting[WAITING_MAX];
	size_t waiting_count;
	uint64_t run, failed, dropped;
};

static void handover_done(struct handover *handover)
{
	for (int i = 0; i < VARIABLES; i++)
		free(handover->variables[i]);
	closep(&handover->pin);
}

static char *path_of(const struct handover *handover)
{
	return strchr(handover->variables[0], '=') + 1;
}

/* Without what systemd meant for the daemon alone. Only the array is to be freed. */
static char **make_environment(const struct handover *handover)
{
	size_t count = 0;

	while (environ[count])
		count++;

	char **environment = calloc(count + VARIABLES + 1, sizeof(*environment));

	if (!environment)
		return NULL;
	memcpy(environment, handover->variables, sizeof(handover->variables));
	count = VARIABLES;
	for (char **variable = environ; *variable; variable++)
		if (!startswith(*variable, "NOTIFY_SOCKET=") && !startswith(*variable, "LISTEN_") &&
		    !startswith(*variable, "WATCHDOG_") && !startswith(*variable, "LOOKBACK_"))
			environment[count++] = *variable;
	return environment;
}

static int spawn(struct words *command, const struct handover *handover, pid_t *pid)
{
	CLEANUP(freep) char **environment = make_environment(handover);
	char *arguments[HOOK_WORDS_MAX + 2] = {0}, *word = command->text;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t blocked, all;

	if (!environment)
		return -ENOMEM;
	for (size_t i = 0; i < command->count; i++, word += strlen(word) + 1)
		arguments[i] = word;
	arguments[command->count] = path_of(handover);
	sigemptyset(&blocked);
	sigfillset(&all);
	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	/* SIGUSR2 stays blocked: `systemctl kill` sends it to all of the service. */
	sigaddset(&blocked, SIGUSR2);
	posix_spawnattr_setsigmask(&attributes, &blocked);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes,
				 POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

	int r = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

	if (!r)
		r = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	if (!r)
		r = posix_spawn(pid, command->text, &actions, &attributes, arguments, environment);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return -r;
}

/* The process is not reaped, so its number, which is its group's too, stays its own. */
static bool has_ended_by(pid_t pid, uint64_t deadline)
{
	CLEANUP(closep) int fd = (int)syscall(SYS_pidfd_open, pid, 0);

	for (;;) {
		uint64_t left = saturating_sub(deadline, perf_clock_now());
		siginfo_t info = {0};

		if (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid)
			return true;
		if (!left)
			return false;
		poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1,
		     (int)MIN(left / NSEC_PER_MSEC + 1, fd < 0 ? 100U : INT_MAX));
	}
}

static void end_group(struct hook *hook, pid_t pid)
{
	kill(-pid, SIGTERM);
	has_ended_by(pid, perf_clock_now() + GRACE);
	kill(-pid, SIGKILL);
	has_ended_by(pid, perf_clock_now() + GRACE);
	if (waitpid(pid, NULL, WNOHANG) == 0)
		hook->unreaped[hook->unreaped_count++] = pid;
}

static int run(struct hook *hook, struct words *command, const struct handover *handover, uint64_t deadline,
	       struct error *error)
{
	int status = 0;
	pid_t pid = 0;

	for (size_t i = hook->unreaped_count; i-- > 0;)
		if (waitpid(hook->unreaped[i], NULL, WNOHANG) != 0)
			hook->unreaped[i] = hook->unreaped[--hook->unreaped_count];
	if (hook->unreaped_count == UNREAPED_MAX)
		return error_set(error, -EAGAIN, "not run, since %d earlier runs cannot be ended",
				 UNREAPED_MAX);
	if (perf_clock_now() >= deadline)
		return error_set(error, -ESHUTDOWN, "not run, since the daemon is stopping");

	int r = spawn(command, handover, &pid);

	if (r < 0)
		return error_set(error, r, "%m");
	if (!has_ended_by(pid, deadline)) {
		end_group(hook, pid);
		return error_set(error, -ETIMEDOUT, "killed after ExecTimeout");
	}
	waitpid(pid, &status, 0);
	if (WIFSIGNALED(status))
		return error_set(error, -EIO, "killed by signal %d", WTERMSIG(status));
	return status ? error_set(error, -EIO, "exit status %d", WEXITSTATUS(status)) : 0;
}

static void run_waiting(void *context)
{
	struct hook *hook = context;

	pthread_mutex_lock(&hook->lock);
	while (hook->waiting_count) {
		CLEANUP(handover_done) struct handover handover = hook->waiting[0];
		struct words command = hook->command;
		uint64_t deadline = MIN(perf_clock_now() + hook->timeout, hook->last_deadline);
		struct error error;

		memmove(hook->waiting, hook->waiting + 1, --hook->waiting_count * sizeof(handover));
		pthread_mutex_unlock(&hook->lock);

		int r = command.count ? run(hook, &command, &handover, deadline, &error) : 0;

		closep(&handover.pin);
		if (r < 0)
			log_warning("%s failed on %s: %s", command.text, path_of(&handover), error.text);
		pthread_mutex_lock(&hook->lock);
		hook->run += command.count > 0;
		hook->failed += r < 0;
	}
	pthread_mutex_unlock(&hook->lock);
}

int hook_new(struct hook **hook)
{
	CLEANUP(freep) struct hook *made = calloc(1, sizeof(*made));

	if (!made)
		return -ENOMEM;
	pthread_mutex_init(&made->lock, NULL);
	made->last_deadline = TIME_NEVER;

	int r = background_job_start(&made->runner, "lb-hook", run_waiting, made);

	if (r >= 0)
		*hook = TAKE_PTR(made);
	return r;
}

void hook_free(struct hook *hook)
{
	if (!hook)
		return;
	pthread_mutex_lock(&hook->lock);
	hook->last_deadline = perf_clock_now() + hook->timeout;
	pthread_mutex_unlock(&hook->lock);
	background_job_flush(&hook->runner, TIME_NEVER);
	background_job_stop(&hook->runner);
	free(hook);
}

void hook_configure(struct hook *hook, const char *line, uint64_t timeout)
{
	LOCKED(&hook->lock);

	if (!*line || hook_command_parse(line, &hook->command, NULL) < 0)
		hook->command.count = 0;
	hook->timeout = timeout;
}

void hook_submit(struct hook *hook, const char *path, const char *trigger, const char *detail)
{
	static const char *const names[VARIABLES] = {"LOOKBACK_SNAPSHOT", "LOOKBACK_TRIGGER",
						     "LOOKBACK_DETAIL"};
	const char *values[VARIABLES] = {path, trigger, TEXT(detail)};
	CLEANUP(handover_done) struct handover handover = {.pin = store_pin(path)};
	LOCKED(&hook->lock);
	bool fits = hook->waiting_count < WAITING_MAX;

	if (!hook->command.count)
		return;
	for (int i = 0; fits && i < VARIABLES; i++) {
		fits = asprintf(&handover.variables[i], "%s=%s", names[i], values[i]) >= 0;
		if (!fits)
			handover.variables[i] = NULL;
	}
	if (!fits) {
		hook->dropped++;
		log_warning("%s is not given %s: too many files wait for it", hook->command.text, path);
		return;
	}
	hook->waiting[hook->waiting_count++] = handover;
	handover = (struct handover){.pin = -1};
	background_job_wake(&hook->runner);
}

void hook_wait(struct hook *hook)
{
	background_job_flush(&hook->runner, TIME_NEVER);
}

json_t *hook_status(struct hook *hook)
{
	LOCKED(&hook->lock);

	return json_pack("{sI sI sI}", "run", (json_int_t)hook->run, "failed", (json_int_t)hook->failed,
			 "dropped", (json_int_t)hook->dropped);
}
