#include "daemon/snapshot/store.h"

#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "common/base/io.h"
#include "common/base/temp-file.h"
#include "common/base/text.h"
#include "daemon/sys/log.h"

/*
 * Where the file system has extended attributes, the folder remembers the last number, in case its files
 * are moved away, and the ceiling of rotation. A file remembers its incident, and the name we gave it, in
 * case the machine is renamed.
 */
#define SEQUENCE_ATTRIBUTE "user.lookback.sequence"
#define CEILING_ATTRIBUTE "user.lookback.ceiling"
#define NAME_ATTRIBUTE "user.lookback.name"
#define INCIDENT_ATTRIBUTE "user.lookback.incident"
/* A stray file with a higher number must not use up the numbers. */
#define SEQUENCE_MAX 1000000000000000ULL
#define NO_GROUP ((gid_t)-1)

enum { FOLDER_MODE = 0750, FILE_MODE = 0640, WRITE_ATTEMPTS = 3, NAME_ATTEMPTS = 1000, RECENT_MAX = 1024 };

struct store {
	atomic_int references;
	char path[PATH_MAX];
	enum store_mode mode;
	gid_t readers; /* the group that is given the snapshots, or NO_GROUP */

	/* The writer's alone. */
	int folder_fd;
	uint64_t sequence; /* the last one used */
	uint64_t ceiling;  /* as in struct rotation_limits */
	struct {
		uint64_t sequence;
		struct incident incident;
	} recent[RECENT_MAX]; /* for a file system without extended attributes */
	store_reclaim_function *reclaim;
	void *reclaim_context;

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

/* Catches up with the folder. */
static void rescan(struct store *store)
{
	CLEANUP(snapshot_list_done) struct snapshot_list list = {0};

	scan(store, store->folder_fd, &list);
	for (size_t i = 0; i < list.count; i++)
		note_sequence(store, list.entries[i].name.sequence);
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
		temp_file_sweep(store->path);
	}
	if (store->mode != STORE_SHARED &&
	    fgetxattr(fd, SEQUENCE_ATTRIBUTE, &sequence, sizeof(sequence)) == sizeof(sequence))
		note_sequence(store, sequence);
	if (fgetxattr(fd, CEILING_ATTRIBUTE, &store->ceiling, sizeof(store->ceiling)) !=
	    sizeof(store->ceiling))
		store->ceiling = 0;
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
	rescan(opened);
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

void store_set_reclaim(struct store *store, store_reclaim_function *reclaim, void *context)
{
	store->reclaim = reclaim;
	store->reclaim_context = context;
}

const char *store_path(const struct store *store)
{
	return store->path;
}

static ssize_t read_attribute(const struct store *store, const struct snapshot_entry *entry, const char *name,
			      void *value, size_t size)
{
	char path[PATH_MAX + SNAPSHOT_NAME_SIZE];

	snprintf(path, sizeof(path), "%s/%s", store->path, entry->file);
	return lgetxattr(path, name, value, size);
}

/* A snapshot that somebody brought here from another machine is not ours to delete. */
static bool is_ours(const struct store *store, const struct snapshot_entry *entry, const char *host)
{
	char given[SNAPSHOT_NAME_SIZE] = "";

	if (entry->owner != geteuid() || entry->name.sequence > store->sequence)
		return false;
	return streq(entry->name.host, host) ||
	       (read_attribute(store, entry, NAME_ATTRIBUTE, given, sizeof(given) - 1) > 0 &&
		streq(given, entry->file));
}

static struct incident incident_of(const struct store *store, const struct snapshot_entry *entry)
{
	struct incident incident;
	size_t slot = entry->name.sequence % RECENT_MAX;

	if (!startswith(entry->name.reason, AUTOMATIC_PREFIX))
		return (struct incident){0};
	if (store->recent[slot].sequence == entry->name.sequence)
		return store->recent[slot].incident;
	if (read_attribute(store, entry, INCIDENT_ATTRIBUTE, &incident, sizeof(incident)) == sizeof(incident))
		return incident;
	return (struct incident){0};
}

static void remove_file(void *context, const struct ranked_file *file, const char *limit)
{
	static const char *const ranks[] = {
		[RANK_ROUTINE] = "a routine request", [RANK_REPEAT] = "a repeat",
		[RANK_REQUEST] = "a request",         [RANK_OLD_INCIDENT] = "an old incident",
		[RANK_INCIDENT] = "an incident",      [RANK_KERNEL_CRASH] = "a kernel crash",
	};
	const struct snapshot_entry *entry = file->entry;
	struct store *store = context;

	if (unlinkat(store->folder_fd, entry->file, 0) == 0)
		log_message(file->rank > RANK_REQUEST ? LOG_WARNING : LOG_INFO,
			    "deleted %s/%s (%s, %s) for %s", store->path, entry->file, ranks[file->rank],
			    TEXT_SIZE(entry->size), limit);
	else if (errno != ENOENT)
		log_warning("cannot delete %s/%s: %m", store->path, entry->file);
}

int store_pin(const char *path)
{
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK}) < 0)
		return negative_errno();
	return take_fd(&fd);
}

static bool is_pinned(void *context, const struct snapshot_entry *entry)
{
	const struct store *store = context;
	CLEANUP(closep)
	int fd = openat(store->folder_fd, entry->file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct flock lock = {.l_type = F_WRLCK};

	return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static uint64_t reclaim(void *context, uint64_t least, uint64_t most)
{
	const struct store *store = context;
	struct stat folder;

	if (!store->reclaim || fstat(store->folder_fd, &folder) < 0)
		return 0;
	return store->reclaim(store->reclaim_context, folder.st_dev, least, most);
}

/* Our own snapshots and the new one, by value. */
struct inventory {
	struct snapshot_list list;
	struct snapshot_entry newcomer;
	struct rotation rotation;
};

static void inventory_done(struct inventory *inventory)
{
	snapshot_list_done(&inventory->list);
	free(inventory->rotation.files);
}

/* name has no number yet if the file is still to be written. Returns false if nothing may be deleted. */
static bool take_inventory(struct store *store, const struct snapshot_name *name, struct incident incident,
			   struct inventory *inventory)
{
	static const struct rotation_ops ops = {remove_file, is_pinned, reclaim};
	struct snapshot_list *list = &inventory->list;
	struct rotation *rotation = &inventory->rotation;

	if (store->mode == STORE_SHARED)
		return false;

	int r = snapshot_list_read(store->folder_fd, list);

	*rotation = (struct rotation){
		.ops = &ops, .context = store, .files = calloc(list->count + 1, sizeof(*rotation->files))};
	if (r < 0 || !rotation->files) {
		log_warning("cannot rotate the store %s: %s", store->path, strerror(r < 0 ? -r : ENOMEM));
		return false;
	}
	inventory->newcomer.name = *name;
	inventory->newcomer.name.sequence = name->sequence ?: store->sequence + 1;
	for (const struct snapshot_entry *entry = list->entries; entry < list->entries + list->count; entry++)
		if (name->sequence && entry->name.sequence == name->sequence &&
		    streq(entry->name.reason, name->reason))
			inventory->newcomer = *entry;
		else if (is_ours(store, entry, name->host))
			rotation->files[rotation->count++] =
				(struct ranked_file){.entry = entry, .incident = incident_of(store, entry)};
	rotation->files[rotation->count++] =
		(struct ranked_file){.entry = &inventory->newcomer, .incident = incident};
	rotation_rank(rotation);
	return true;
}

static void rotate(struct store *store, const struct store_request *request, const struct snapshot_name *name)
{
	CLEANUP(inventory_done) struct inventory inventory = {0};
	struct statvfs disk;

	if (!take_inventory(store, name, request->incident, &inventory))
		return;
	pthread_mutex_lock(&store->lock);
	struct store_limits set = store->limits;
	pthread_mutex_unlock(&store->lock);

	struct rotation_limits limits = {
		.store = {set.max_files, set.max_use},
		.share = request->share,
		.shortfall =
			fstatvfs(store->folder_fd, &disk) < 0 ? 0 : disk_shortfall(&disk, set.keep_free, 0),
		.ceiling = store->ceiling,
	};
	const char *unmet = rotation_meet_limits(&inventory.rotation, &limits);

	if (unmet)
		log_warning("%s is not met in %s: deleting all that is worth less than the new snapshot "
			    "would not "
			    "be enough",
			    unmet, store->path);
	if (limits.ceiling != store->ceiling)
		fsetxattr(store->folder_fd, CEILING_ATTRIBUTE, &limits.ceiling, sizeof(limits.ceiling), 0);
	store->ceiling = limits.ceiling;
}

/* After a write that got this far. Only the file's whole size tells whether deleting would help. */
static bool make_room(struct store *store, const struct store_request *request,
		      const struct snapshot_name *name, uint64_t written)
{
	CLEANUP(inventory_done) struct inventory inventory = {0};
	CLEANUP(closep) int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
	uint64_t size = 0;

	if (sink < 0 || request->write(request->context, sink, &size, &(struct error){""}) < 0 ||
	    !take_inventory(store, name, request->incident, &inventory))
		return false;
	/* If it was the sync that failed, nothing tells how much had found room. */
	return rotation_make_room(&inventory.rotation, written < size ? size - written : size);
}

static int publish(struct store *store, struct temp_file *temporary, struct snapshot_name *name,
		   struct stored_file *file, struct error *error)
{
	int r = take_folder(store, error);

	if (r < 0)
		return r;

	struct snapshot_name numbered = *name;

	numbered.sequence = store->sequence;
	r = -EEXIST;
	for (int attempt = 0; r == -EEXIST && attempt < NAME_ATTEMPTS; attempt++) {
		numbered.sequence++;
		r = temp_file_publish(temporary, store->folder_fd,
				      snapshot_name_format(file->name, &numbered));
	}
	if (r < 0)
		return error_set(error, r, "cannot name it: %m");
	*name = numbered;
	store->sequence = name->sequence;
	snprintf(file->path, sizeof(file->path), "%s/%s", store->path, file->name);
	if (store->mode != STORE_SHARED) {
		fsetxattr(temporary->fd, NAME_ATTRIBUTE, file->name, strlen(file->name), 0);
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
	CLEANUP(temp_file_done) struct temp_file temporary = TEMP_FILE_INIT;
	const struct incident incident = request->incident;
	struct stat status;
	int r = temp_file_open(&temporary, store->folder_fd, FILE_MODE);

	if (r < 0)
		return error_set(error, r, "%m");
	give_to_readers(store, temporary.fd);
	if (incident.id)
		fsetxattr(temporary.fd, INCIDENT_ATTRIBUTE, &incident, sizeof(incident), 0);
	r = request->write(request->context, temporary.fd, &file->size, error);
	if (fstat(temporary.fd, &status) < 0)
		return error_set(error, negative_errno(), "%m");
	file->size = status.st_size;
	if (r < 0)
		return r;
	if (fsync(temporary.fd) < 0)
		return error_set(error, negative_errno(), "%m");
	return publish(store, &temporary, name, file, error);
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
	rescan(store);
	for (int attempt = 1;; attempt++) {
		written.size = 0;
		r = write_once(store, request, &name, &written, error);
		if ((r != -ENOSPC && r != -EDQUOT) || attempt == WRITE_ATTEMPTS ||
		    !make_room(store, request, &name, written.size))
			break;
	}
	if (r == 0) {
		store->recent[name.sequence % RECENT_MAX].sequence = name.sequence;
		store->recent[name.sequence % RECENT_MAX].incident = request->incident;
		rotate(store, request, &name);
	}
	rescan(store);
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
