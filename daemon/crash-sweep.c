#include "daemon/crash-sweep.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/base/io.h"
#include "common/format/archive/archive.h"
#include "common/format/manifest.h"
#include "daemon/snapshot/hook.h"
#include "daemon/snapshot/store.h"
#include "daemon/sys/log.h"

/* In the store: a line for each dump that has been read, by what moving the dump does not change. */
#define LEDGER_NAME ".recovered"
#define LEDGER_MAX (16 * MIB)

struct sweep {
	struct store *store;
	struct hook *hook;
	uint64_t keep_free;
	int ledger_fd;
	struct buffer ledger;
	bool failed;
};

static void sweep_done(struct sweep *sweep)
{
	hook_free(sweep->hook);
	store_free(sweep->store);
	closep(&sweep->ledger_fd);
	buffer_done(&sweep->ledger);
}

static int open_ledger(struct sweep *sweep, struct error *error)
{
	char path[PATH_MAX + sizeof(LEDGER_NAME)];

	snprintf(path, sizeof(path), "%s/" LEDGER_NAME, store_path(sweep->store));
	sweep->ledger_fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	int r = sweep->ledger_fd < 0 || flock(sweep->ledger_fd, LOCK_EX) < 0
			? negative_errno()
			: read_file_at(AT_FDCWD, path, LEDGER_MAX, &sweep->ledger);

	return r < 0 ? error_set(error, r, "cannot use %s: %m", path) : 0;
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

/* Returns its exit status. It says itself what is wrong with a dump. */
static int run_client(const struct sweep *sweep, const char *dump, int output, struct error *error)
{
	char path[PATH_MAX], keep_free[32] = "auto";
	const char *arguments[] = {client_path(path),
				   "recover",
				   "--tempfail",
				   "--keep-free",
				   keep_free,
				   "-o",
				   "-",
				   "--",
				   dump,
				   NULL};
	posix_spawn_file_actions_t actions;
	int status, r = -posix_spawn_file_actions_init(&actions);
	pid_t pid;

	if (sweep->keep_free != KEEP_FREE_AUTO)
		snprintf(keep_free, sizeof(keep_free), "%" PRIu64, sweep->keep_free);
	if (r == 0) {
		r = -posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
		if (r == 0)
			r = -posix_spawn(&pid, arguments[0], &actions, NULL, (char **)arguments, environ);
		posix_spawn_file_actions_destroy(&actions);
	}
	if (r != 0)
		return error_set(error, r, "cannot run %s: %m", arguments[0]);
	if (waitpid(pid, &status, 0) < 0)
		return error_set(error, negative_errno(), "cannot wait for %s: %m", arguments[0]);
	if (WIFSIGNALED(status))
		return error_set(error, -EINTR, "%s was killed by SIG%s", arguments[0],
				 sigabbrev_np(WTERMSIG(status)));
	return WEXITSTATUS(status);
}

static int read_manifest(int fd, struct manifest *manifest, struct error *error)
{
	CLEANUP(archive_freep) struct archive *archive = NULL;
	CLEANUP(blob_freep) struct blob *blob = NULL;
	int r = archive_open(fd, &archive, error);

	if (r < 0)
		return r;
	if ((r = archive_member(archive, MANIFEST_MEMBER, &blob)) < 0 ||
	    (r = blob_load(blob, 0, blob->size)) < 0)
		return error_set(error, r, "cannot read " MANIFEST_MEMBER ": %m");
	return manifest_parse((const char *)blob->data, blob->size, manifest, error);
}

static int copy_snapshot(void *context, int fd, uint64_t *size, struct error *error)
{
	off_t offset = 0;
	ssize_t sent;

	while ((sent = sendfile(fd, *(const int *)context, &offset, 64 * MIB)) > 0)
		;
	*size = (uint64_t)offset;
	return sent < 0 ? error_set(error, negative_errno(), "%m") : 0;
}

/* Succeeds too if the dump itself is why there is no snapshot, since another try would give none either. */
static int recover(struct sweep *sweep, const char *dump, struct error *error)
{
	CLEANUP(closep) int snapshot = memfd_create("snapshot", MFD_CLOEXEC);
	CLEANUP(manifest_done) struct manifest manifest = {0};
	struct stored_file file;
	int r = snapshot < 0 ? error_set(error, negative_errno(), "%m")
			     : run_client(sweep, dump, snapshot, error);

	if (r > 0 && r != EXIT_FAILURE)
		return error_set(error, -EAGAIN, "it cannot be read for now, and will be tried again");
	if (r > 0) {
		log_warning("%s gave no snapshot, and only `lookback recover` will read it again", dump);
		return 0;
	}
	if (r < 0 || (r = read_manifest(snapshot, &manifest, error)) < 0)
		return r;

	const struct store_request request = {
		.host = manifest.host ? manifest.host : "",
		.reason = KERNEL_CRASH,
		.wall_time = manifest.trigger.wall_time,
		.write = copy_snapshot,
		.context = &snapshot,
	};

	r = store_write(sweep->store, &request, &file, error);
	if (r < 0)
		return r;
	log_snapshot(file.path, KERNEL_CRASH, dump, NULL);
	hook_submit(sweep->hook, file.path, KERNEL_CRASH, manifest.trigger.detail ?: "");
	return 0;
}

static void visit_dump(struct sweep *sweep, const char *path, const struct stat *status)
{
	struct error error;
	char line[64];
	int length = snprintf(line, sizeof(line), "%020" PRIu64 " %012" PRIu64 ".%09ld\n",
			      (uint64_t)status->st_size, (uint64_t)status->st_mtim.tv_sec,
			      status->st_mtim.tv_nsec);

	if (memmem(sweep->ledger.data, sweep->ledger.size, line, (size_t)length))
		return;

	/* If the snapshot took the last of the disk, the dump would be stored again and again. */
	(void)fallocate(sweep->ledger_fd, FALLOC_FL_KEEP_SIZE, (off_t)sweep->ledger.size, length);

	int r = recover(sweep, path, &error);

	if (r >= 0 && ((r = write_all(sweep->ledger_fd, line, (size_t)length)) < 0 ||
		       (r = buffer_append(&sweep->ledger, line, (size_t)length)) < 0))
		error_set(&error, r, "cannot note that it was read: %m");
	(void)fdatasync(sweep->ledger_fd);
	if (r < 0) {
		log_error("%s: %s", path, error.text);
		sweep->failed = true;
	}
	hook_wait(sweep->hook);
}

/* As Debian's kdump-tools and Fedora's kdump-utils name them, whole or not. */
static bool is_dump_name(const char *name)
{
	static const char *const patterns[] = {"dump.*", "dump-incomplete*", "vmcore", "vmcore.*",
					       "vmcore-incomplete"};

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (fnmatch(patterns[i], name, 0) == 0)
			return true;
	return false;
}

/* On some systems anyone may write to /var/crash, and what others put there is no evidence. */
static bool is_trusted(const struct stat *status)
{
	return status->st_uid == geteuid() && !(status->st_mode & S_IWOTH);
}

static void visit_folder(struct sweep *sweep, const char *folder, bool descend)
{
	CLEANUP(freep) struct dirent **entries = NULL;
	int count = scandir(folder, &entries, NULL, alphasort);

	if (count < 0) {
		log_error("cannot read %s: %m", folder);
		sweep->failed = true;
	}
	for (int i = 0; i < count; i++) {
		CLEANUP(freep) struct dirent *entry = entries[i];
		char path[PATH_MAX];
		struct stat status;

		if (entry->d_name[0] == '.' ||
		    (size_t)snprintf(path, sizeof(path), "%s/%s", folder, entry->d_name) >= sizeof(path) ||
		    lstat(path, &status) < 0 || !is_trusted(&status))
			continue;
		if (S_ISDIR(status.st_mode) && descend)
			visit_folder(sweep, path, false);
		else if (S_ISREG(status.st_mode) && is_dump_name(entry->d_name))
			visit_dump(sweep, path, &status);
	}
}

int crash_sweep_run(const struct config_origin *origin, const char *folder)
{
	CLEANUP(sweep_done) struct sweep sweep = {.ledger_fd = -1};
	struct config config;
	struct error error;
	int r = config_load(origin, &config, &error);

	if (r >= 0) {
		struct store_limits limits = config_store_limits(&config);

		log_set_level(config.log_level);
		sweep.keep_free = config.keep_free;
		r = store_open(config.store, STORE_JOINED, &limits, &sweep.store, &error);
	}
	if (r >= 0 && (r = hook_new(&sweep.hook)) < 0)
		error_set(&error, r, "cannot start a thread: %m");
	if (r < 0 || open_ledger(&sweep, &error) < 0) {
		log_error("%s", error.text);
		return EXIT_FAILURE;
	}
	signal(SIGCHLD, SIG_DFL);
	hook_configure(sweep.hook, config.exec_on_snapshot, config.exec_timeout);
	visit_folder(&sweep, folder, true);
	return sweep.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
