#include "daemon/code/user/mapped-file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>

#include "daemon/sys/proc-scan.h"

struct search {
	const struct file_query *query;
	struct stat status; /* of the file, once found */
	bool at_once, denied, held;
};

static uint64_t nanoseconds(struct timespec time)
{
	return time.tv_sec < 0 ? 0 : time.tv_sec * NSEC_PER_SEC + time.tv_nsec;
}

struct file_stamp file_stamp_of(const struct stat *status)
{
	return (struct file_stamp){status->st_dev, status->st_ino, status->st_size,
				   nanoseconds(status->st_ctim)};
}

struct file_facts file_facts_of(const struct stat *status)
{
	return (struct file_facts){
		.stamp = file_stamp_of(status),
		.mtime = nanoseconds(status->st_mtim),
		.deleted = status->st_nlink == 0,
	};
}

bool file_has_kept_content(const struct file_facts *then, const struct file_facts *now)
{
	struct file_stamp stamp = now->stamp;

	if (now->deleted && !then->deleted && now->mtime == then->mtime)
		stamp.ctime = then->stamp.ctime;
	return file_stamp_equal(&stamp, &then->stamp);
}

uint64_t file_time_grain(uint64_t time)
{
	struct timespec tick = {0};

	clock_getres(CLOCK_REALTIME_COARSE, &tick);
	return time % NSEC_PER_SEC ? (uint64_t)tick.tv_nsec : 2 * NSEC_PER_SEC;
}

bool file_time_is_settled(uint64_t ctime, uint64_t now)
{
	uint64_t grain = MAX(file_time_grain(ctime), 10 * NSEC_PER_MSEC);

	return ctime + grain < now || ctime > now + grain;
}

/* Fills in only what file_facts_of() needs, and the mode. */
static int fstat_cached(int fd, struct stat *status)
{
	struct statx found;

	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &found) < 0)
		return -1;
	*status = (struct stat){
		.st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
		.st_ino = found.stx_ino,
		.st_mode = found.stx_mode,
		.st_nlink = found.stx_nlink,
		.st_size = (off_t)found.stx_size,
		.st_mtim = {found.stx_mtime.tv_sec, found.stx_mtime.tv_nsec},
		.st_ctim = {found.stx_ctime.tv_sec, found.stx_ctime.tv_nsec},
	};
	return 0;
}

int mapped_file_open(int path_fd)
{
	/* O_NONBLOCK, so as not to wait for somebody's lease. */
	const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);

	int fd = open(path, flags | O_NOATIME);

	if (fd < 0 && errno == EPERM)
		fd = open(path, flags);
	return fd < 0 ? negative_errno() : fd;
}

static bool named_so_in_maps(int fd, const struct file_identity *identity)
{
	void *mapping = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	struct maps_line line;

	if (mapping == MAP_FAILED)
		return false;

	int r = maps_find_own(mapping, &line);

	munmap(mapping, 1);
	return r >= 0 && line.device == identity->device && line.inode == identity->inode;
}

/* Some kernels name an overlay's file in /proc, and the layer's file beneath it in perf records. */
static bool named_so_in_records(int fd, const struct file_identity *identity)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.mmap_data = 1,
		.mmap2 = 1,
	};
	CLEANUP(closep) int event = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	size_t page_size = getpagesize(), ring_size = 3 * page_size;
	struct perf_event_mmap_page *page =
		mmap(NULL, ring_size, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);

	if (page == MAP_FAILED)
		return false;

	uint64_t position = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
	void *mapping = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	const struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		uint64_t start, size, offset;
		uint32_t major, minor;
		uint64_t inode, generation;
	} *record = (const void *)((uint8_t *)page + page_size + position);
	bool same = mapping != MAP_FAILED && position < page_size &&
		    record->header.type == PERF_RECORD_MMAP2 && record->start == (uintptr_t)mapping &&
		    record->inode == identity->inode &&
		    makedev(record->major, record->minor) == identity->device &&
		    (!identity->generation || record->generation == identity->generation);

	if (mapping != MAP_FAILED)
		munmap(mapping, 1);
	munmap(page, ring_size);
	return same;
}

/* Where stat() disagrees with the mapping, map the file too and see what the kernel calls it then. */
static bool has_identity(struct search *search, int path_fd)
{
	static struct proven {
		struct file_identity identity;
		struct file_stamp stamp;
	} proven[509];
	const struct file_identity *identity = &search->query->identity;
	struct file_stamp stamp = file_stamp_of(&search->status);
	struct proven *slot = &proven[(identity->inode + identity->device) % ARRAY_SIZE(proven)];

	if (stamp.device == identity->device && stamp.inode == identity->inode)
		return true;
	if (file_identity_equal(&slot->identity, identity) && file_stamp_equal(&slot->stamp, &stamp))
		return true;

	CLEANUP(closep) int fd = mapped_file_open(path_fd);

	search->denied |= fd == -EACCES;
	if (fd < 0 || !(named_so_in_maps(fd, identity) || named_so_in_records(fd, identity)))
		return false;
	*slot = (struct proven){*identity, stamp};
	return true;
}

/* Takes over the result of an open, and returns it if it is the file, else -1. */
static int consider(struct search *search, int opened)
{
	CLEANUP(closep) int fd = opened;

	if (fd < 0 || (search->at_once ? fstat_cached : fstat)(fd, &search->status) < 0 ||
	    !S_ISREG(search->status.st_mode))
		return -1;

	bool found = search->at_once ? search->status.st_ino == search->query->identity.inode
				     : has_identity(search, fd);

	return found ? take_fd(&fd) : -1;
}

bool mapped_file_has_identity(const struct file_query *query, int path_fd)
{
	struct search search = {.query = query};

	return fstat(path_fd, &search.status) >= 0 && has_identity(&search, path_fd);
}

static int open_in_proc(int32_t pid, const char *name)
{
	char path[128];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return open(path, O_PATH | O_CLOEXEC);
}

static int try_mapping(struct search *search, const struct mapper *mapper)
{
	char name[64];

	snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, mapper->start,
		 mapper->start + mapper->size);
	return consider(search, open_in_proc(mapper->pid, name));
}

static int try_hold(struct search *search)
{
	const struct held_file *held = &search->query->held;
	char name[32];

	snprintf(name, sizeof(name), "fd/%d", held->fd);

	int fd = held->pid ? consider(search, open_in_proc(held->pid, name)) : -1;

	search->held = fd >= 0;
	return fd;
}

static int resolve_in_root(int root, const char *path, int flags, uint64_t resolve)
{
	struct open_how how = {.flags = O_PATH | O_CLOEXEC | flags,
			       .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | resolve};

	return (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

int path_open_in_root(int root, const char *path, int flags)
{
	int fd = resolve_in_root(root, path, flags, 0);

	/* Before Linux 5.6. The callers' checks of what they get still keep any other file from being read.
	 */
	return fd < 0 && errno == ENOSYS ? openat(root, path + strspn(path, "/"), O_PATH | O_CLOEXEC | flags)
					 : fd;
}

static int try_root(struct search *search, int32_t pid)
{
	CLEANUP(closep) int root = pid ? open_in_proc(pid, "root") : -1;

	if (root < 0)
		return -1;

	int fd = search->at_once ? resolve_in_root(root, search->query->path, 0, RESOLVE_CACHED)
				 : path_open_in_root(root, search->query->path, 0);

	search->denied |= fd < 0 && errno == EACCES;
	return consider(search, fd);
}

/* A mapping that was split or partly replaced, as the dynamic linker does, has another name by now. */
static int try_changed_mapping(struct search *search, const struct mapper *mapper)
{
	CLEANUP(freep) char *text = NULL;
	struct maps_line line;
	size_t capacity = 0;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/maps", mapper->pid);

	CLEANUP(fclosep) FILE *maps = fopen(path, "re");

	while (maps && getline(&text, &capacity, maps) > 0)
		if (maps_line_parse(text, &line) && line.executable && line.end > mapper->start &&
		    line.start < mapper->start + mapper->size)
			return try_mapping(search,
					   &(struct mapper){mapper->pid, line.start, line.end - line.start});
	return -1;
}

static int find(struct search *search, int32_t *mapped_by)
{
	const struct mapper *mappers = search->query->mappers;
	int fd = -1;

	for (size_t i = 0; fd < 0 && i < MAPPERS_MAX && mappers[i].pid; i++)
		if ((fd = try_mapping(search, &mappers[i])) >= 0)
			*mapped_by = mappers[i].pid;
	if (fd < 0)
		fd = try_hold(search);
	for (size_t i = 0; fd < 0 && i < MAPPERS_MAX; i++)
		fd = try_root(search, mappers[i].pid);
	for (size_t i = 0; fd < 0 && i < RELATIVES_MAX; i++)
		fd = try_root(search, search->query->relatives[i]);
	if (fd < 0)
		fd = try_root(search, getpid());
	for (size_t i = 0; fd < 0 && i < MAPPERS_MAX && mappers[i].pid; i++) {
		/* Unlike map_files, exe is open to the unprivileged. */
		fd = consider(search, open_in_proc(mappers[i].pid, "exe"));
		if (fd < 0 && !search->at_once)
			fd = try_changed_mapping(search, &mappers[i]);
		if (fd >= 0)
			*mapped_by = mappers[i].pid;
	}
	return fd;
}

bool mapped_file_is_run_by(const struct file_stamp *stamp, int32_t pid)
{
	CLEANUP(closep) int fd = open_in_proc(pid, "exe");
	struct stat status;

	return fd >= 0 && fstat_cached(fd, &status) >= 0 && status.st_dev == stamp->device &&
	       status.st_ino == stamp->inode;
}

static int32_t find_runner(const struct mapper *mappers, const struct file_stamp *stamp)
{
	for (size_t i = 0; i < MAPPERS_MAX && mappers[i].pid; i++)
		if (mapped_file_is_run_by(stamp, mappers[i].pid))
			return mappers[i].pid;
	return 0;
}

/* 0 if it is not known. */
static uint64_t mount_of(int fd)
{
	struct statx status;

	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &status) < 0)
		return 0;
	return status.stx_mask & STATX_MNT_ID ? status.stx_mnt_id : 0;
}

static bool has_root(int32_t pid, uint64_t mount)
{
	CLEANUP(closep) int root = open_in_proc(pid, "root");

	return mount && mount_of(root) == mount;
}

/* The root of another namespace reads as "/". That of a chroot does not, and may well be unmounted. */
static bool is_container_root(int32_t pid, uint64_t mount)
{
	char path[32], target[2];

	snprintf(path, sizeof(path), "/proc/%d/root", pid);
	return pid && readlink(path, target, sizeof(target)) == 1 && has_root(pid, mount);
}

static bool is_on_root_mount(const struct file_query *query, int fd)
{
	uint64_t mount = mount_of(fd);
	bool found = has_root(getpid(), mount) || has_root(1, mount);

	for (size_t i = 0; !found && i < MAPPERS_MAX; i++)
		found = is_container_root(query->mappers[i].pid, mount);
	for (size_t i = 0; !found && i < RELATIVES_MAX; i++)
		found = is_container_root(query->relatives[i], mount);
	return found;
}

static int find_with_facts(struct search *search, struct file_facts *facts)
{
	int32_t mapped_by = 0;
	int fd = find(search, &mapped_by);

	if (fd < 0)
		return search->denied ? -EACCES : -ENOENT;
	*facts = file_facts_of(&search->status);
	facts->mapped_by = mapped_by;
	facts->run_by = find_runner(search->query->mappers, &facts->stamp);
	/* The holder keeps nothing that is in the way of an umount. */
	facts->on_root_mount = search->held || is_on_root_mount(search->query, fd);
	return fd;
}

int mapped_file_find(const struct file_query *query, struct file_facts *facts)
{
	return find_with_facts(&(struct search){.query = query}, facts);
}

int mapped_file_find_held(const struct file_query *query, struct file_facts *facts)
{
	const struct file_query bare = {.identity = query->identity, .held = query->held};

	return mapped_file_find(&bare, facts);
}

int mapped_file_find_at_once(const struct file_query *query, struct file_facts *facts)
{
	return find_with_facts(&(struct search){.query = query, .at_once = true}, facts);
}
