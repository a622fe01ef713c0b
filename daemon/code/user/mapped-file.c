#include "daemon/code/user/mapped-file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "daemon/sys/proc-scan.h"

struct search {
	const struct file_query *query;
	struct stat status; /* of the file, once found */
	bool denied;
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

	if (fd < 0 || fstat(fd, &search->status) < 0 || !S_ISREG(search->status.st_mode) ||
	    !has_identity(search, fd))
		return -1;
	return take_fd(&fd);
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

int path_open_in_root(int root, const char *path, int flags)
{
	struct open_how how = {.flags = O_PATH | O_CLOEXEC | flags,
			       .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
	int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));

	/* Before Linux 5.6. The callers' checks of what they get still keep any other file from being read.
	 */
	return fd < 0 && errno == ENOSYS ? openat(root, path + strspn(path, "/"), (int)how.flags) : fd;
}

static int try_root(struct search *search, int32_t pid)
{
	CLEANUP(closep) int root = pid ? open_in_proc(pid, "root") : -1;

	if (root < 0)
		return -1;

	int fd = path_open_in_root(root, search->query->path, 0);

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
	for (size_t i = 0; fd < 0 && i < MAPPERS_MAX; i++)
		fd = try_root(search, mappers[i].pid);
	for (size_t i = 0; fd < 0 && i < RELATIVES_MAX; i++)
		fd = try_root(search, search->query->relatives[i]);
	if (fd < 0)
		fd = try_root(search, getpid());
	for (size_t i = 0; fd < 0 && i < MAPPERS_MAX && mappers[i].pid; i++) {
		/* Unlike map_files, exe is open to the unprivileged. */
		fd = consider(search, open_in_proc(mappers[i].pid, "exe"));
		if (fd < 0)
			fd = try_changed_mapping(search, &mappers[i]);
		if (fd >= 0)
			*mapped_by = mappers[i].pid;
	}
	return fd;
}

static int32_t find_runner(const struct search *search)
{
	const struct mapper *mappers = search->query->mappers;
	struct stat status;

	for (size_t i = 0; i < MAPPERS_MAX && mappers[i].pid; i++) {
		CLEANUP(closep) int fd = open_in_proc(mappers[i].pid, "exe");

		if (fd >= 0 && fstat(fd, &status) >= 0 && status.st_dev == search->status.st_dev &&
		    status.st_ino == search->status.st_ino)
			return mappers[i].pid;
	}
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

static ino_t mount_namespace_of(int32_t pid)
{
	CLEANUP(closep) int fd = open_in_proc(pid, "ns/mnt");
	struct stat status;

	return fd < 0 || fstat(fd, &status) < 0 ? 0 : status.st_ino;
}

/* In init's namespace or ours, another root is that of a chroot, which may well be unmounted. */
static bool is_container_root(int32_t pid, uint64_t mount)
{
	ino_t namespace = pid && has_root(pid, mount) ? mount_namespace_of(pid) : 0;

	return namespace && namespace != mount_namespace_of(1) && namespace != mount_namespace_of(getpid());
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

int mapped_file_find(const struct file_query *query, struct file_facts *facts)
{
	struct search search = {.query = query};
	int32_t mapped_by = 0;
	int fd = find(&search, &mapped_by);

	if (fd < 0)
		return search.denied ? -EACCES : -ENOENT;
	*facts = (struct file_facts){
		.stamp = file_stamp_of(&search.status),
		.mtime = nanoseconds(search.status.st_mtim),
		.deleted = search.status.st_nlink == 0,
		.on_root_mount = is_on_root_mount(query, fd),
		.mapped_by = mapped_by,
		.run_by = find_runner(&search),
	};
	return fd;
}
