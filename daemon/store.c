#include "daemon/store.h"

#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "common/io.h"
#include "daemon/draft.h"
#include "daemon/log.h"

/*
 * Where the file system has extended attributes, the folder remembers the last number, in case its files
 * are moved away, and a file remembers the name we gave it, in case the machine is renamed.
 */
#define SEQUENCE_ATTRIBUTE "user.lookback.sequence"
#define NAME_ATTRIBUTE "user.lookback.name"
/* A stray file with a higher number must not use up the numbers. */
#define SEQUENCE_MAX 1000000000000000ULL
#define NO_GROUP ((gid_t)-1)

enum { FOLDER_MODE = 0750, FILE_MODE = 0640, WRITE_ATTEMPTS = 6, NAME_ATTEMPTS = 1000 };

struct store {
	atomic_int references;
	char path[PATH_MAX];
	enum store_mode mode;
	gid_t readers; /* the group that is given the snapshots, or NO_GROUP */

	/* The writer's alone. */
	int folder_fd;
	uint64_t sequence; /* the last one used */

	pthread_mutex_t lock; /* never held across the disk */
	struct store_limits limits;
	struct store_usage usage;
	uint64_t scans_begun, scan_shown;
};

static int scan(struct store *store, int folder_fd, struct snapshot_list *list)
{
	struct store_usage usage = {0};

	pthread_mutex_lock(&store->lock);
	uint64_t number = ++store->scans_begun;
	pthread_mutex_unlock(&store->lock);

	int r = folder_fd < 0 ? 0 : snapshot_list_read(folder_fd, list);

	if (r < 0)
		return r;
	usage.files = list->count;
	for (size_t i = 0; i < list->count; i++)
		usage.bytes += list->entries[i].size;
	if (list->count)
		memcpy(usage.newest, list->entries[list->count - 1].file, sizeof(usage.newest));

	pthread_mutex_lock(&store->lock);
	if (number > store->scan_shown) {
		store->scan_shown = number;
		store->usage = usage;
	}
	pthread_mutex_unlock(&store->lock);
	return 0;
}

static void note_sequence(struct store *store, uint64_t sequence)
{
	if (sequence <= SEQUENCE_MAX)
		store->sequence = MAX(store->sequence, sequence);
}

/* Catches up with the folder. Returns the size of its newest snapshot. */
static uint64_t survey(struct store *store)
{
	CLEANUP(snapshot_list_done) struct snapshot_list list = {0};

	if (scan(store, store->folder_fd, &list) < 0 || !list.count)
		return 0;
	for (size_t i = 0; i < list.count; i++)
		note_sequence(store, list.entries[i].name.sequence);
	return list.entries[list.count - 1].size;
}

static bool holds_folder(const struct store *store)
{
	struct stat held, named;

	return fstat(store->folder_fd, &held) == 0 && stat(store->path, &named) == 0 &&
	       held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

static gid_t find_readers(enum store_mode mode)
{
	struct group entry, *found = NULL;
	char strings[64 * KIB];

	if (mode != STORE_SHARED && geteuid() == 0)
		getgrnam_r(ACCESS_GROUP, &entry, strings, sizeof(strings), &found);
	return found ? found->gr_gid : NO_GROUP;
}

static void give_to_readers(const struct store *store, int fd)
{
	if (store->readers != NO_GROUP && fchown(fd, (uid_t)-1, store->readers) < 0)
		log_warning("the group " ACCESS_GROUP " may be unable to read %s: %m", store->path);
}

/* Takes the folder that has the store's path now, which may have been removed or mounted over. */
static int take_folder(struct store *store, struct error *error)
{
	uint64_t sequence;

	if (holds_folder(store))
		return 0;
	/* An administrator's own folder keeps its group. */
	bool is_our_own = streq(store->path, DEFAULT_STORE) || access(store->path, F_OK) < 0;
	int r = make_directories(store->path, FOLDER_MODE);

	if (r < 0)
		return error_set(error, r, "cannot create the store %s: %m", store->path);
	CLEANUP(closep) int fd = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return error_set(error, negative_errno(), "cannot open the store %s: %m", store->path);
	if (is_our_own)
		give_to_readers(store, fd);
	if (store->mode == STORE_OWNED) {
		if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
			return error_set(error, -EBUSY, "another lookbackd uses the store %s", store->path);
		draft_sweep(store->path);
	}
	if (store->mode != STORE_SHARED &&
	    fgetxattr(fd, SEQUENCE_ATTRIBUTE, &sequence, sizeof(sequence)) == sizeof(sequence))
		note_sequence(store, sequence);
	closep(&store->folder_fd);
	store->folder_fd = take_fd(&fd);
	return 0;
}

static int set_path(struct store *store, const char *path)
{
	CLEANUP(freep) char *here = *path == '/' ? strdup("") : getcwd(NULL, 0);

	if (!here)
		return negative_errno();
	while (startswith(path, "./"))
		path += 2;
	size_t length = snprintf(store->path, sizeof(store->path), "%s%s%s", here,
				 *here && !streq(here, "/") ? "/" : "", streq(path, ".") ? "" : path);

	if (length >= sizeof(store->path))
		return -ENAMETOOLONG;
	while (length > 1 && store->path[length - 1] == '/')
		store->path[--length] = '\0';
	return 0;
}

int store_open(const char *path, enum store_mode mode, const struct store_limits *limits,
	       struct store **store, struct error *error)
{
	CLEANUP(store_freep) struct store *opened = malloc(sizeof(*opened));

	if (!opened)
		return error_set(error, -ENOMEM, "cannot open the store %s: %m", path);
	*opened = (struct store){.references = 1,
				 .mode = mode,
				 .readers = find_readers(mode),
				 .folder_fd = -1,
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .limits = *limits};
	int r = set_path(opened, path);

	if (r < 0)
		return error_set(error, r, "cannot open the store %s: %m", path);
	r = take_folder(opened, error);
	if (r < 0)
		return r;
	if (faccessat(opened->folder_fd, ".", W_OK, AT_EACCESS) < 0)
		return error_set(error, negative_errno(), "cannot write to the store %s: %m", path);
	survey(opened);
	*store = TAKE_PTR(opened);
	return 0;
}

struct store *store_ref(struct store *store)
{
	store->references++;
	return store;
}

void store_free(struct store *store)
{
	if (!store || --store->references)
		return;
	closep(&store->folder_fd);
	free(store);
}

void store_set_limits(struct store *store, const struct store_limits *limits)
{
	pthread_mutex_lock(&store->lock);
	store->limits = *limits;
	pthread_mutex_unlock(&store->lock);
}

const char *store_path(const struct store *store)
{
	return store->path;
}

/* A snapshot that somebody brought here from another machine is not ours to delete. */
static bool is_ours(const struct store *store, const struct snapshot_entry *entry, const char *host)
{
	char path[PATH_MAX + SNAPSHOT_NAME_SIZE], given[SNAPSHOT_NAME_SIZE] = "";

	if (entry->owner != geteuid())
		return false;
	if (streq(entry->name.host, host))
		return true;
	snprintf(path, sizeof(path), "%s/%s", store->path, entry->file);
	return lgetxattr(path, NAME_ATTRIBUTE, given, sizeof(given) - 1) > 0 && streq(given, entry->file);
}

static uint64_t lacking_space(const struct store *store, uint64_t keep_free, uint64_t coming)
{
	struct statvfs disk;

	if (fstatvfs(store->folder_fd, &disk) < 0 || !disk.f_blocks)
		return 0;
	if (keep_free == KEEP_FREE_AUTO)
		keep_free = MIN(GIB, disk.f_blocks * disk.f_frsize / 10);
	return saturating_sub(saturating_add(keep_free, coming), disk.f_bavail * disk.f_frsize);
}

static bool remove_file(void *context, const struct snapshot_entry *entry)
{
	struct store *store = context;

	if (unlinkat(store->folder_fd, entry->file, 0) < 0 && errno != ENOENT) {
		log_warning("cannot delete %s/%s: %m", store->path, entry->file);
		return false;
	}
	log_debug("deleted %s/%s", store->path, entry->file);
	return true;
}

/* Meets the limits with room for `coming` more bytes. Returns how many files went. */
static size_t rotate(struct store *store, const struct snapshot_name *name, struct quota share,
		     uint64_t coming, bool forced)
{
	CLEANUP(snapshot_list_done) struct snapshot_list list = {0};
	size_t kept = 0;

	if (store->mode == STORE_SHARED)
		return 0;
	int r = snapshot_list_read(store->folder_fd, &list);

	if (r < 0) {
		log_warning("cannot rotate the store %s: %s", store->path, strerror(-r));
		return 0;
	}
	for (size_t i = 0; i < list.count; i++)
		if (list.entries[i].name.sequence <= store->sequence &&
		    is_ours(store, &list.entries[i], name->host))
			list.entries[kept++] = list.entries[i];
	list.count = kept;

	pthread_mutex_lock(&store->lock);
	struct store_limits limits = store->limits;
	pthread_mutex_unlock(&store->lock);

	const struct rotation rotation = {
		.store = {limits.max_files, limits.max_use},
		.reason = name->reason,
		.share = share,
		.coming = coming,
		.lacking = lacking_space(store, limits.keep_free, coming),
		.forced = forced,
		.remove = remove_file,
		.context = store,
	};

	return rotation_run(&rotation, &list);
}

static int publish(struct store *store, struct draft *draft, struct snapshot_name *name,
		   struct stored_file *file, struct error *error)
{
	int r = take_folder(store, error);

	if (r < 0)
		return r;
	name->sequence = store->sequence;
	r = -EEXIST;
	for (int attempt = 0; r == -EEXIST && attempt < NAME_ATTEMPTS; attempt++) {
		name->sequence++;
		r = draft_publish(draft, store->folder_fd, snapshot_name_format(file->name, name));
	}
	if (r < 0)
		return error_set(error, r, "cannot name it: %m");
	store->sequence = name->sequence;
	snprintf(file->path, sizeof(file->path), "%s/%s", store->path, file->name);
	if (store->mode != STORE_SHARED) {
		fsetxattr(draft->fd, NAME_ATTRIBUTE, file->name, strlen(file->name), 0);
		fsetxattr(store->folder_fd, SEQUENCE_ATTRIBUTE, &store->sequence, sizeof(store->sequence), 0);
	}
	if (fsync(store->folder_fd) < 0 && errno != EINVAL)
		log_warning("%s may not outlast a power cut: cannot sync its folder: %m", file->path);
	return 0;
}

/* Sets file->size to what was written, also on failure. */
static int write_once(struct store *store, const struct store_request *request, struct snapshot_name *name,
		      struct stored_file *file, struct error *error)
{
	CLEANUP(draft_done) struct draft draft = DRAFT_INIT;
	struct stat status;
	int r = draft_open(&draft, store->folder_fd, FILE_MODE);

	if (r < 0)
		return error_set(error, r, "%m");
	give_to_readers(store, draft.fd);
	r = request->write(request->context, draft.fd, error);
	if (fstat(draft.fd, &status) < 0)
		return error_set(error, negative_errno(), "%m");
	file->size = status.st_size;
	if (r < 0)
		return r;
	if (fsync(draft.fd) < 0)
		return error_set(error, negative_errno(), "%m");
	return publish(store, &draft, name, file, error);
}

int store_write(struct store *store, const struct store_request *request, struct stored_file *file,
		struct error *error)
{
	struct stored_file written = {0};
	struct snapshot_name name;
	int r = take_folder(store, error);

	if (r < 0)
		return r;
	snapshot_name_init(&name, request->host, request->wall_time / NSEC_PER_SEC, 0, request->reason);
	uint64_t newest_size = survey(store);

	rotate(store, &name, request->share, request->expected_size ?: newest_size, false);
	for (int attempt = 1;; attempt++) {
		r = write_once(store, request, &name, &written, error);
		if ((r != -ENOSPC && r != -EDQUOT) || attempt == WRITE_ATTEMPTS ||
		    !rotate(store, &name, request->share, 2 * written.size, true))
			break;
	}
	if (r == 0)
		rotate(store, &name, request->share, 0, false);
	survey(store);
	if (r < 0)
		return error_wrap(error, r, "cannot write to %s", store->path);
	*file = written;
	return 0;
}

void store_usage(struct store *store, struct store_usage *usage)
{
	pthread_mutex_lock(&store->lock);
	*usage = store->usage;
	pthread_mutex_unlock(&store->lock);
}

int store_list(struct store *store, struct snapshot_list *list)
{
	CLEANUP(closep) int fd = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct snapshot_list found = {0};
	int r = fd < 0 && errno != ENOENT ? negative_errno() : scan(store, fd, &found);

	if (r == 0)
		*list = found;
	return r;
}

int store_open_file(struct store *store, const char *name, uint64_t *size)
{
	char path[PATH_MAX + SNAPSHOT_NAME_SIZE];
	struct snapshot_name parsed;
	struct stat status;

	if (!snapshot_name_parse(name, &parsed))
		return -ENOENT;
	snprintf(path, sizeof(path), "%s/%s", store->path, name);
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0 || fstat(fd, &status) < 0)
		return errno == ELOOP ? -ENOENT : negative_errno();
	if (!S_ISREG(status.st_mode))
		return -ENOENT;
	*size = status.st_size;
	return take_fd(&fd);
}
