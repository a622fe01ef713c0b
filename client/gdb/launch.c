/*
 * gdb gets a private folder with its script, the symbol files and a Unix socket. It inherits the folder and
 * reaches it through /proc, so no path in a command needs quoting or can be too long for a socket.
 */
#include "client/gdb/launch.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "client/commands/json.h"
#include "client/tty/progress.h"
#include "common/base/io.h"
#include "common/base/text.h"

#define SCRIPT_NAME "lookback.py"

__asm__(".pushsection .rodata\n"
	"gdb_script: .incbin \"client/gdb/" SCRIPT_NAME "\"\n"
	".byte 0\n"
	".popsection");
extern const char gdb_script[] __attribute__((visibility("hidden")));

#ifdef __aarch64__
#define IS_ARM true
#else
#define IS_ARM false
#endif

struct folder {
	int fd;
	char real[PATH_MAX], path[32];
};

static volatile pid_t gdb_pid;

static void folder_remove(struct folder *folder)
{
	CLEANUP(closedirp) DIR *listing = folder->fd >= 0 ? fdopendir(folder->fd) : NULL;

	for (struct dirent *entry; listing && (entry = readdir(listing));)
		unlinkat(folder->fd, entry->d_name, 0);
	if (listing)
		rmdir(folder->real);
}

static int folder_make(struct folder *folder, struct error *error)
{
	const char *parent = getenv("TMPDIR") ?: "/tmp";

	snprintf(folder->real, sizeof(folder->real), "%s/lookback-gdb-XXXXXX", parent);
	if (!mkdtemp(folder->real) || (folder->fd = open(folder->real, O_RDONLY | O_DIRECTORY)) < 0)
		return error_set(error, negative_errno(), "cannot make a folder in %s: %m", parent);
	snprintf(folder->path, sizeof(folder->path), "/proc/self/fd/%d", folder->fd);
	return 0;
}

static int put_file(const struct folder *folder, const char *name, const void *bytes, size_t size)
{
	CLEANUP(closep) int fd = openat(folder->fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return fd < 0 ? negative_errno() : write_all(fd, bytes, size);
}

static int put_link(const struct folder *folder, const char *name, const char *target)
{
	CLEANUP(freep) char *real = target ? realpath(target, NULL) : NULL;

	return target && (!real || symlinkat(real, folder->fd, name) < 0) ? negative_errno() : 0;
}

static json_t *functions_json(const struct tape *tape)
{
	json_t *labels = json_array();

	for (size_t i = 0; i < tape->function_count; i++)
		labels = array_with(labels, json_string(tape->functions[i] ? tape->functions[i]->label : ""));
	return labels;
}

static int fill_folder(struct gdb_session *session, const struct folder *folder)
{
	const struct cli *cli = session->reading->cli;
	const struct tape *tape = &session->tape;

	errno = 0;

	json_auto_t *json = json_pack(
		"{s:o, s:o, s:I, s:b, s:s}", "commands", gdb_symbol_files(session, folder->fd, folder->path),
		"functions", functions_json(tape), "stack", (json_int_t)PRETENDED_STACK, "core",
		session->core != NULL, "unavailable", session->is_arm ? "cpsr" : "eflags");
	CLEANUP(freep) char *text = json ? json_dumps(json, JSON_ENSURE_ASCII) : NULL;

	if (!text)
		return negative_errno();
	return put_file(folder, "session.json", text, strlen(text))
		       ?: put_file(folder, "frames", tape->frames, tape->frame_count * sizeof(*tape->frames))
		       ?: put_file(folder, SCRIPT_NAME, gdb_script, strlen(gdb_script))
		       ?: put_link(folder, "source", cli->source) ?: put_link(folder, "symfs", cli->symfs);
}

static int listen_in(const struct folder *folder)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/socket", folder->path);
	if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, 1) < 0)
		return negative_errno();
	return take_fd(&fd);
}

static void pass_on(int signal)
{
	if (gdb_pid > 0 && (signal == SIGTERM || signal == SIGHUP))
		kill(gdb_pid, signal);
}

/* The terminal's own signals reach gdb too. We go when it does, and so remove the folder. */
static void outlive_signals(void)
{
	static const int signals[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &(struct sigaction){.sa_handler = pass_on, .sa_flags = SA_RESTART},
			  NULL);
}

static int spawn(const struct gdb_session *session, const struct folder *folder)
{
	char *const *rest = session->reading->cli->rest;
	char *program = getenv("LOOKBACK_GDB") ?: session->is_arm == IS_ARM ? "gdb" : "gdb-multiarch";
	char script[sizeof(folder->path) + sizeof("/" SCRIPT_NAME)];
	size_t count = 0;
	pid_t pid;

	while (rest && rest[count])
		count++;

	char *ours[] = {program, "-quiet", "-x", script};
	CLEANUP(freep) char **words = calloc(ARRAY_SIZE(ours) + count + 1, sizeof(*words));

	if (!words || setenv("LOOKBACK_GDB_FOLDER", folder->path, true) < 0)
		return -ENOMEM;
	snprintf(script, sizeof(script), "%s/" SCRIPT_NAME, folder->path);
	for (size_t i = 0; i < ARRAY_SIZE(ours) + count; i++)
		words[i] = i < ARRAY_SIZE(ours) ? ours[i] : rest[i - ARRAY_SIZE(ours)];
	outlive_signals();

	int r = -posix_spawnp(&pid, program, NULL, NULL, words, environ);

	if (r < 0)
		return error_set(&session->reading->error, r,
				 "cannot run %s: %m; install it, or name yours in LOOKBACK_GDB", program);
	gdb_pid = pid;
	return 0;
}

/* gdb holds the other end of `alive`, and may end without ever connecting. */
static int serve_once(struct gdb_session *session, int listener, int alive)
{
	struct pollfd events[] = {{.fd = listener, .events = POLLIN}, {.fd = alive, .events = POLLIN}};

	while (poll(events, ARRAY_SIZE(events), -1) < 0)
		if (errno != EINTR)
			return negative_errno();
	if (!events[0].revents)
		return 0;

	int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	return connection < 0 ? negative_errno() : gdb_serve(session, connection);
}

int gdb_launch(struct gdb_session *session)
{
	struct reading *reading = session->reading;
	CLEANUP(folder_remove) struct folder folder = {.fd = -1};
	int r = folder_make(&folder, &reading->error), ends[2], status;

	if (r < 0)
		return r;
	r = fill_folder(session, &folder);

	CLEANUP(closep) int listener = r < 0 ? r : listen_in(&folder);

	if (listener < 0 || pipe(ends) < 0)
		return error_set(&reading->error, listener < 0 ? listener : negative_errno(),
				 "cannot prepare %s: %m", folder.real);

	CLEANUP(closep) int alive = ends[0];

	progress_stop();
	reading_advise_on_lines(reading);
	r = player_init(&session->player, &session->tape, reading->recording->manifest.trigger.time)
		    ?: spawn(session, &folder);
	close(ends[1]);
	if (r < 0)
		return r;
	r = serve_once(session, listener, alive);
	closep(&listener);
	if (waitpid(gdb_pid, &status, 0) < 0)
		return negative_errno();
	return r < 0 ? r : WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}
