#include "daemon/crash-sweep.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "common/base/io.h"
#include "common/format/archive/archive.h"
#include "common/format/manifest.h"
#include "common/format/missing-code.h"
#include "daemon/crash-dump.h"
#include "daemon/snapshot/hook.h"
#include "daemon/snapshot/store.h"
#include "daemon/sys/log.h"

/*
 * In the store: a line for each dump that has been read, by what moving the dump does not change, and for
 * each crash that was stored from the spool.
 */
#define LEDGER_NAME ".recovered"
#define LEDGER_MAX (16 * MIB)

enum { LINE_SIZE = 64, RESCUE_SECONDS_MAX = 600 };

struct crash_file {
	char *path;
	struct stat status;
	uint64_t crash; /* as crash_dump_id() gives it */
	bool postponed; /* a dump whose crash is still in the spool */
};

struct crash_files {
	struct crash_file *items;
	size_t count, capacity;
};

struct snapshot {
	int fd;
	struct manifest manifest;
};

struct sweep {
	struct store *store;
	struct hook *hook;
	uint64_t keep_free;
	int ledger_fd;
	struct buffer ledger;
	struct crash_files dumps, spooled;
	bool failed;
};

static void crash_files_done(struct crash_files *files)
{
	for (size_t i = 0; i < files->count; i++)
		free(files->items[i].path);
	free(files->items);
}

static void snapshot_done(struct snapshot *snapshot)
{
	closep(&snapshot->fd);
	manifest_done(&snapshot->manifest);
}

static void sweep_done(struct sweep *sweep)
{
	hook_free(sweep->hook);
	store_free(sweep->store);
	closep(&sweep->ledger_fd);
	buffer_done(&sweep->ledger);
	crash_files_done(&sweep->dumps);
	crash_files_done(&sweep->spooled);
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

static const char *dump_line(char out[static LINE_SIZE], const struct stat *status)
{
	snprintf(out, LINE_SIZE, "%020" PRIu64 " %012" PRIu64 ".%09ld\n", (uint64_t)status->st_size,
		 (uint64_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
	return out;
}

static const char *crash_line(char out[static LINE_SIZE], uint64_t crash)
{
	snprintf(out, LINE_SIZE, "crash %016" PRIx64 "\n", crash);
	return out;
}

static bool ledger_has(const struct sweep *sweep, const char *line)
{
	return memmem(sweep->ledger.data, sweep->ledger.size, line, strlen(line));
}

/* If the snapshot took the last of the disk, its crash would be stored again and again. */
static void ledger_reserve(const struct sweep *sweep)
{
	(void)fallocate(sweep->ledger_fd, FALLOC_FL_KEEP_SIZE, (off_t)sweep->ledger.size,
			2 * (off_t)LINE_SIZE);
}

static int ledger_add(struct sweep *sweep, const char *line, struct error *error)
{
	int r = buffer_append(&sweep->ledger, line, strlen(line));

	if (r < 0 || (r = write_all(sweep->ledger_fd, line, strlen(line))) < 0)
		return error_set(error, r, "cannot note that it was read: %m");
	(void)fdatasync(sweep->ledger_fd);
	return 0;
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

static int store_snapshot(struct sweep *sweep, struct snapshot *snapshot, const char *source,
			  struct error *error)
{
	const struct manifest *manifest = &snapshot->manifest;
	const struct store_request request = {
		.host = manifest->host ? manifest->host : "",
		.reason = KERNEL_CRASH,
		.wall_time = manifest->trigger.wall_time,
		.write = copy_snapshot,
		.context = &snapshot->fd,
	};
	struct stored_file file;
	int r = store_write(sweep->store, &request, &file, error);

	if (r < 0)
		return r;
	log_snapshot(file.path, KERNEL_CRASH, source, NULL);
	hook_submit(sweep->hook, file.path, KERNEL_CRASH, manifest->trigger.detail ?: "");
	return 0;
}

/* Returns as crash_dump_recover() does. */
static int recover(const struct sweep *sweep, const char *dump, bool quiet, struct snapshot *snapshot,
		   struct error *error)
{
	const struct recover_request request = {.dump = dump, .keep_free = sweep->keep_free, .quiet = quiet};

	snapshot->fd = memfd_create("snapshot", MFD_CLOEXEC);

	int r = snapshot->fd < 0 ? error_set(error, negative_errno(), "%m")
				 : crash_dump_recover(&request, snapshot->fd, error);

	if (r <= 0)
		return r;
	r = read_manifest(snapshot->fd, &snapshot->manifest, error);
	return r < 0 ? r : 1;
}

/* Succeeds too if the dump itself is why there is no snapshot, since another try would give none either. */
static int store_dump(struct sweep *sweep, struct crash_file *dump, struct error *error)
{
	CLEANUP(snapshot_done) struct snapshot snapshot = {.fd = -1};
	char line[LINE_SIZE];
	int r = 0;

	/* A copy of a dump has the same line. */
	if (dump->postponed || ledger_has(sweep, dump_line(line, &dump->status)))
		return 0;
	if (!ledger_has(sweep, crash_line(line, dump->crash))) {
		r = recover(sweep, dump->path, false, &snapshot, error);
		if (r == 0)
			log_warning("%s gave no snapshot, and only `lookback recover` will read it again",
				    dump->path);
		if (r > 0)
			r = store_snapshot(sweep, &snapshot, dump->path, error);
	}
	return r < 0 ? r : ledger_add(sweep, dump_line(line, &dump->status), error);
}

static bool is_shortened(const struct manifest *manifest)
{
	for (size_t i = 0; i < manifest->hole_count; i++)
		if (manifest->holes[i].cause == HOLE_SIZE)
			return true;
	for (size_t i = 0; i < manifest->cpu_count; i++)
		for (enum stream_kind kind = 0; kind < STREAM_KINDS; kind++)
			if (manifest->cpus[i].streams[kind].before == HOLE_SIZE)
				return true;
	return false;
}

/* Shortened rings, and whatever the dump lacked. Missing code is left out, since longer rings meet more. */
static size_t count_losses(const struct manifest *manifest)
{
	return manifest->warning_count - missing_code_warnings(manifest);
}

/* Replaces a snapshot whose rings were shortened, if a dump has them whole. Returns its path, or NULL. */
static const char *improve_from_dump(const struct sweep *sweep, uint64_t crash, struct snapshot *snapshot)
{
	for (const struct crash_file *dump = sweep->dumps.items;
	     dump < sweep->dumps.items + sweep->dumps.count; dump++) {
		CLEANUP(snapshot_done) struct snapshot other = {.fd = -1};

		if (dump->crash != crash || recover(sweep, dump->path, true, &other, NULL) <= 0 ||
		    count_losses(&other.manifest) >= count_losses(&snapshot->manifest))
			continue;
		snapshot_done(snapshot);
		*snapshot = other;
		other = (struct snapshot){.fd = -1};
		return dump->path;
	}
	return NULL;
}

/* A packed dump does not tell its crash, but it was finished just before the snapshot was begun. */
static void claim_packed_dumps(struct sweep *sweep, const struct crash_file *spooled)
{
	for (size_t i = 0; i < sweep->dumps.count; i++) {
		struct crash_file *dump = &sweep->dumps.items[i];
		uint64_t lead = (uint64_t)spooled->status.st_mtime - (uint64_t)dump->status.st_mtime;

		if (!dump->crash && lead < RESCUE_SECONDS_MAX)
			dump->crash = spooled->crash;
	}
}

static void postpone_dumps(struct sweep *sweep, uint64_t crash)
{
	for (size_t i = 0; i < sweep->dumps.count; i++)
		sweep->dumps.items[i].postponed |= sweep->dumps.items[i].crash == crash;
}

/* Returns 1 if the snapshot is in the store, and 0 if it is damaged. */
static int copy_spooled(struct sweep *sweep, const struct crash_file *spooled, struct error *error)
{
	CLEANUP(snapshot_done)
	struct snapshot snapshot = {.fd = open(spooled->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC)};

	if (snapshot.fd < 0)
		return error_set(error, negative_errno(), "%m");

	int r = read_manifest(snapshot.fd, &snapshot.manifest, error);

	if (r == -ENOMEM)
		return r;
	if (r < 0) {
		log_warning("%s stays where it is: %s", spooled->path, error->text);
		return 0;
	}

	const char *dump =
		is_shortened(&snapshot.manifest) ? improve_from_dump(sweep, spooled->crash, &snapshot) : NULL;

	r = store_snapshot(sweep, &snapshot, dump ?: spooled->path, error);
	return r < 0 ? r : 1;
}

static int store_spooled(struct sweep *sweep, struct crash_file *spooled, struct error *error)
{
	char line[LINE_SIZE];
	int r = 0;

	claim_packed_dumps(sweep, spooled);
	if (!ledger_has(sweep, crash_line(line, spooled->crash))) {
		r = copy_spooled(sweep, spooled, error);
		if (r < 0)
			postpone_dumps(sweep, spooled->crash);
		if (r <= 0)
			return r;
		r = ledger_add(sweep, line, error);
	}
	if (unlink(spooled->path) < 0)
		return error_set(error, negative_errno(), "it is stored, but cannot be deleted: %m");
	return r;
}

static void store_each(struct sweep *sweep, struct crash_files *files,
		       int (*store)(struct sweep *sweep, struct crash_file *file, struct error *error))
{
	for (size_t i = 0; i < files->count; i++) {
		struct error error;

		ledger_reserve(sweep);
		if (store(sweep, &files->items[i], &error) < 0) {
			log_error("%s: %s", files->items[i].path, error.text);
			sweep->failed = true;
		}
		hook_wait(sweep->hook);
	}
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

static void add_file(struct sweep *sweep, struct crash_files *files, const char *path,
		     const struct stat *status, uint64_t crash)
{
	CLEANUP(freep) char *copy = strdup(path);

	if (!copy || ARRAY_RESERVE(files->items, files->capacity, files->count + 1) < 0) {
		log_error("%s: %s", path, strerror(ENOMEM));
		sweep->failed = true;
		return;
	}
	files->items[files->count++] = (struct crash_file){TAKE_PTR(copy), *status, crash, false};
}

typedef void file_visitor(struct sweep *sweep, const char *path, const char *name, const struct stat *status);

static void find_dump(struct sweep *sweep, const char *path, const char *name, const struct stat *status)
{
	char line[LINE_SIZE];

	if (is_dump_name(name) && !ledger_has(sweep, dump_line(line, status)))
		add_file(sweep, &sweep->dumps, path, status, crash_dump_id(path));
}

static void find_spooled(struct sweep *sweep, const char *path, const char *name, const struct stat *status)
{
	uint64_t crash = strtoull(name, NULL, 16);
	char expected[32];

	snprintf(expected, sizeof(expected), SPOOLED_NAME, crash);
	if (crash && streq(name, expected))
		add_file(sweep, &sweep->spooled, path, status, crash);
}

static void visit_folder(struct sweep *sweep, const char *folder, bool descend, file_visitor *visit)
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
			visit_folder(sweep, path, false, visit);
		else if (S_ISREG(status.st_mode))
			visit(sweep, path, entry->d_name, &status);
	}
}

static bool is_absent(const char *path)
{
	return access(path, F_OK) < 0 && errno == ENOENT;
}

static int compare_ages(const void *a, const void *b)
{
	return COMPARE(((const struct crash_file *)a)->status.st_mtime,
		       ((const struct crash_file *)b)->status.st_mtime);
}

static void sweep_all(struct sweep *sweep, const char *folder, const char *spool)
{
	bool has_spool = spool && !is_absent(spool);

	if (has_spool)
		visit_folder(sweep, spool, false, find_spooled);
	/* A machine whose dumps go elsewhere may have no folder for them. */
	if (!has_spool || !is_absent(folder))
		visit_folder(sweep, folder, true, find_dump);
	sort_if_needed(sweep->spooled.items, sweep->spooled.count, sizeof(struct crash_file), compare_ages);
	store_each(sweep, &sweep->spooled, store_spooled);
	store_each(sweep, &sweep->dumps, store_dump);
	if (has_spool)
		(void)rmdir(spool);
}

int crash_sweep_run(const struct config_origin *origin, const char *folder, const char *spool)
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
	hook_configure(sweep.hook, config.exec_on_snapshot, config.exec_timeout);
	sweep_all(&sweep, folder, spool);
	return sweep.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
