#include "daemon/crash-dump.h"

#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <sys/wait.h>
#include <xxhash.h>

#include "common/base/disk-space.h"

/* VMCOREINFO follows a note for each CPU, and in an ELF dump a header for each run of pages. */
#define HEAD_MAX (16 * MIB)
#define VMCOREINFO_MAX (64 * KIB)

/* Every format has the kernel's VMCOREINFO as it was, from its first line to that of the crash. */
static uint64_t id_in(const char *bytes, size_t size)
{
	static const char first[] = "OSRELEASE=", last[] = "\nCRASHTIME=";
	const char *start = memmem(bytes, size, first, strlen(first));
	const char *end = start ? start + strnlen(start, (size_t)(bytes + size - start)) : NULL;
	const char *line = start ? memmem(start, (size_t)(end - start), last, strlen(last)) : NULL;
	const char *stop = line ? memchr(line + 1, '\n', (size_t)(end - line - 1)) : NULL;

	return stop ? XXH3_64bits(start, (size_t)(stop - start)) : 0;
}

uint64_t crash_dump_id(const char *path)
{
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	char window[2 * VMCOREINFO_MAX];
	uint64_t id = 0;

	for (uint64_t at = 0; !id && at < HEAD_MAX; at += VMCOREINFO_MAX) {
		ssize_t size = pread(fd, window, sizeof(window), (off_t)at);

		if (size <= 0)
			break;
		id = id_in(window, (size_t)size);
	}
	return id;
}

/* The one beside this program, as in a build tree, or else the installed one. */
static const char *client_path(char out[static PATH_MAX])
{
	ssize_t length = readlink("/proc/self/exe", out, PATH_MAX - sizeof("lookback"));
	char *slash = length > 0 ? memrchr(out, '/', (size_t)length) : NULL;

	if (slash)
		memcpy(slash + 1, "lookback", sizeof("lookback"));
	return slash && access(out, X_OK) == 0 ? out : BINDIR "/lookback";
}

static int spawn(const char *const *arguments, int output, bool quiet, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	int r = posix_spawn_file_actions_init(&actions);

	if (r)
		return -r;
	r = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	if (!r && quiet)
		r = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	if (!r)
		r = posix_spawn(pid, arguments[0], &actions, NULL, (char **)arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	return -r;
}

int crash_dump_recover(const struct recover_request *request, int output, struct error *error)
{
	char path[PATH_MAX], keep_free[32] = "auto", size[32];
	const char *arguments[12] = {client_path(path), "recover", "--tempfail", "--keep-free",
				     keep_free,         "-o",      "-"};
	const char **next = arguments + 7;
	int status;
	pid_t pid = 0;

	if (request->keep_free != KEEP_FREE_AUTO)
		snprintf(keep_free, sizeof(keep_free), "%" PRIu64, request->keep_free);
	snprintf(size, sizeof(size), "--size=%" PRIu64, request->ring_max);
	if (request->ring_max)
		*next++ = size;
	*next++ = "--";
	*next = request->dump;

	int r = spawn(arguments, output, request->quiet, &pid);

	if (r < 0)
		return error_set(error, r, "cannot run %s: %m", arguments[0]);
	if (waitpid(pid, &status, 0) < 0)
		return error_set(error, negative_errno(), "cannot wait for %s: %m", arguments[0]);
	if (WIFSIGNALED(status))
		return error_set(error, -EINTR, "%s was killed by SIG%s", arguments[0],
				 sigabbrev_np(WTERMSIG(status)));
	if (WEXITSTATUS(status) > EXIT_FAILURE)
		return error_set(error, -EAGAIN, "it cannot be read for now, and will be tried again");
	return WEXITSTATUS(status) == EXIT_SUCCESS;
}
