#include "client/selftest/session.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/io.h"

#define RECORDER "lookbackd"

/* For the signal handler. The folder holds only the socket. */
static char folder[PATH_MAX - 16], socket_path[PATH_MAX];

static void remove_folder(void)
{
	unlink(socket_path);
	rmdir(folder);
}

/* The recorder and the workload end by themselves, once the channel closes. */
static void on_fatal_signal(int number)
{
	remove_folder();
	signal(number, SIG_DFL);
	raise(number);
}

static int make_folder(struct error *error)
{
	static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
	char parent[PATH_MAX];

	if (!realpath(scratch_folder(), parent) ||
	    (size_t)snprintf(folder, sizeof(folder), "%s/lookback-XXXXXX", parent) >= sizeof(folder) ||
	    !mkdtemp(folder)) {
		*folder = '\0';
		return error_set(error, negative_errno(), "cannot make a folder in %s: %m; set TMPDIR",
				 scratch_folder());
	}
	snprintf(socket_path, sizeof(socket_path), "%s/socket", folder);
	for (size_t i = 0; i < ARRAY_SIZE(fatal); i++)
		if (signal(fatal[i], on_fatal_signal) == SIG_IGN)
			signal(fatal[i], SIG_IGN);
	return 0;
}

/* The one beside this program, as in a build tree, or else the installed one. */
static int find_programs(char client[static PATH_MAX], char recorder[static PATH_MAX], struct error *error)
{
	if (!realpath("/proc/self/exe", client))
		return error_set(error, negative_errno(), "cannot find this program through /proc: %m");
	snprintf(recorder, PATH_MAX, "%.*s/" RECORDER, (int)(strrchr(client, '/') - client), client);
	if (access(recorder, X_OK) < 0)
		snprintf(recorder, PATH_MAX, SBINDIR "/" RECORDER);
	if (access(recorder, X_OK) < 0)
		return error_set(error, negative_errno(), "cannot run %s: %m; install " RECORDER, recorder);
	return 0;
}

static _Noreturn void run_recorder(const struct session *session, int channel, const char *recorder,
				   const char *client)
{
	/* Without a home, it keeps its cache in a folder that it removes, and takes the working one for a
	 * store. */
	static const char *const unwanted[] = {"HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "NOTIFY_SOCKET",
					       "JOURNAL_STREAM"};
	char cpus[64];

	for (size_t i = 0; i < ARRAY_SIZE(unwanted); i++)
		unsetenv(unwanted[i]);
	snprintf(cpus, sizeof(cpus), "CPUs=%d,%d", session->order.cpus[0], session->order.cpus[1]);
	/* The first CPU's rings are to hold nothing but the load, and its time is measured. */
	workload_pin(session->order.cpus[1], NULL);
	if (dup2(channel, STDIN_FILENO) >= 0 && dup2(session->log, STDERR_FILENO) >= 0 &&
	    chdir(folder) == 0 && setenv("TMPDIR", "..", true) == 0)
		execl(recorder, RECORDER, "--set", "Socket=socket", "--set", cpus, "--set", "WaitStacks=yes",
		      "--set", "SnapshotOnExit=no", "--set", "CodeWait=1min", "--set", "LogLevel=error", "--",
		      client, WORKLOAD_ARGUMENT, NULL);
	fprintf(stderr, "cannot run %s: %m\n", recorder);
	_exit(EXIT_FAILURE);
}

static int receive_account(struct session *session, struct error *error)
{
	char said[sizeof(error->text)] = "";

	if (recv(session->channel, &session->account, sizeof(session->account), 0) ==
	    sizeof(session->account))
		return *session->account.error.text ? error_set(error, -EIO, "the workload failed: %s",
								session->account.error.text)
						    : 0;
	if (pread(session->log, said, sizeof(said) - 1, 0) <= 0)
		return error_set(error, -EPIPE, "the workload or its recorder was killed");
	said[strcspn(said, "\n")] = '\0';
	return error_set(error, -EPIPE, "the recorder failed: %s", said);
}

int session_start(struct session *session, struct error *error)
{
	char client[PATH_MAX], recorder[PATH_MAX];
	int pair[2], r = find_programs(client, recorder, error);

	if (r < 0 || (r = make_folder(error)) < 0)
		return r;
	memcpy(session->socket, socket_path, sizeof(socket_path));
	session->log = memfd_create("log", MFD_CLOEXEC);
	if (session->log < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(error, negative_errno(), "cannot start the recorder: %m");
	session->channel = pair[0];

	pid_t pid = fork();

	if (pid == 0)
		run_recorder(session, pair[1], recorder, client);
	closep(&pair[1]);
	if (pid < 0)
		return error_set(error, negative_errno(), "cannot start the recorder: %m");
	session->recorder = pid;
	return receive_account(session, error);
}

int session_work(struct session *session, struct error *error)
{
	/* If it has gone, no account comes either. */
	send(session->channel, &session->order, sizeof(session->order), MSG_NOSIGNAL);
	return receive_account(session, error);
}

void session_done(struct session *session)
{
	closep(&session->channel);
	closep(&session->log);
	if (session->recorder)
		waitpid(session->recorder, NULL, 0);
	session->recorder = 0;
	if (*folder)
		remove_folder();
	*folder = *socket_path = '\0';
}
