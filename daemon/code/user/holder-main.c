/*
 * The holder process. It gets hold of a file within microseconds of being asked, and keeps it until the
 * helper has had time for it. It parses nothing.
 *
 * The main thread is real-time, and takes the files. It must not wait for a file server. The other thread
 * does all that can take long: larger copies, and closing, which may free a file or a whole filesystem.
 */
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <xxhash.h>

#include "daemon/code/user/hold-protocol.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/machine.h"

#define BYTES_MAX (64 * MIB)
#define CHUNK MIB
#define HOLD_TIME_MAX (60 * NSEC_PER_SEC)
/* How long a copy may keep a mount busy for a program that has gone. */
#define LINGER (80 * NSEC_PER_MSEC)
#define STUCK_TIME (5 * NSEC_PER_SEC)

enum { ZFS_MAGIC = 0x2fc12fc1 };

struct entry {
	uint32_t ticket; /* 0 if it is free */
	uint32_t serial;
	struct hold hold;
	int file, bytes; /* it is being copied while it has both */
	off_t copied;
	int32_t mapper;
	bool can_wait;
	uint64_t taken_at;
};

struct holder {
	struct hold_table *table;
	_Atomic uint64_t taking_since, tending_since; /* 0 while that thread is idle */
	_Atomic uint64_t bytes;

	/* The main thread fills free entries, and the other frees them. Neither holds this across a file's
	 * I/O. */
	pthread_mutex_t lock;
	struct entry entries[HOLD_SLOTS];
	uint32_t used[HOLD_SLOTS], used_count;
};

static uint64_t time_on(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
}

/* A thread that cannot be killed would keep all the descriptors open. */
static _Noreturn void give_up(void)
{
	shutdown(HOLDER_SOCKET_FD, SHUT_RDWR);
	closefrom(HOLDER_SOCKET_FD);
	_exit(EXIT_SUCCESS);
}

static void give_up_if_stuck(uint64_t busy_since)
{
	if (busy_since && time_on(CLOCK_MONOTONIC) > busy_since + STUCK_TIME)
		give_up();
}

/* Even statfs() would ask the server of FUSE or NFS. Their backing devices give them away. */
static bool has_server(dev_t device)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/class/bdi/%u:%u%s", major(device), minor(device),
		 major(device) ? "-fuseblk" : "");
	return access(path, F_OK) == 0;
}

static bool is_local(int fd, dev_t device)
{
	struct statfs filesystem;

	if (has_server(device))
		return false;
	if (major(device))
		return true;
	return fstatfs(fd, &filesystem) == 0 &&
	       (filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == RAMFS_MAGIC ||
		filesystem.f_type == OVERLAYFS_SUPER_MAGIC || filesystem.f_type == BTRFS_SUPER_MAGIC ||
		filesystem.f_type == ZFS_MAGIC);
}

static bool is_copying(const struct entry *entry)
{
	return entry->file >= 0 && entry->bytes >= 0;
}

static void drop_files(struct holder *holder, struct entry *entry)
{
	if (entry->bytes >= 0)
		holder->bytes -= entry->hold.facts.stamp.size;
	closep(&entry->bytes);
	closep(&entry->file);
	entry->hold.kind = HOLD_NOTHING;
}

static bool begin_copy(struct holder *holder, struct entry *entry, int path_fd)
{
	uint64_t size = entry->hold.facts.stamp.size;
	struct stat status;

	/* What was running at the start may be all of a large filesystem, and leaves room for what comes. */
	if (!size || size > saturating_sub(entry->can_wait ? BYTES_MAX / 2 : BYTES_MAX, holder->bytes))
		return false;

	CLEANUP(closep) int file = mapped_file_open(path_fd);
	CLEANUP(closep) int bytes = memfd_create("held", MFD_CLOEXEC);

	if (file < 0 || bytes < 0 || fstat(bytes, &status) < 0)
		return false;
	holder->bytes += size;
	entry->hold.kind = HOLD_BYTES;
	entry->hold.bytes = (struct file_identity){status.st_dev, status.st_ino, 0};
	entry->hold.place.fd = entry->bytes = take_fd(&bytes);
	entry->file = take_fd(&file);
	return true;
}

static bool is_unchanged(const struct entry *entry)
{
	struct stat status;

	if (fstat(entry->file, &status) < 0)
		return false;

	struct file_facts now = file_facts_of(&status);

	return file_has_kept_content(&entry->hold.facts, &now);
}

/* After the last chunk, it lets go of the file. */
static void copy_chunk(struct holder *holder, struct entry *entry)
{
	struct file_facts *facts = &entry->hold.facts;
	uint64_t left = facts->stamp.size - entry->copied;
	ssize_t size = sendfile(entry->bytes, entry->file, &entry->copied, MIN(left, CHUNK));

	if (size > 0 && (uint64_t)size < left)
		return;
	if (size <= 0 || !is_unchanged(entry))
		drop_files(holder, entry);
	else if (!hold_is_settled(&entry->hold) && !mapped_file_is_run_by(&facts->stamp, facts->run_by))
		facts->run_by = 0;
	closep(&entry->file);
}

static uint64_t key_of(const struct file_identity *identity, const struct file_stamp *stamp)
{
	return XXH3_64bits_withSeed(stamp, sizeof(*stamp), XXH3_64bits(identity, sizeof(*identity)));
}

static void take(struct holder *holder, const struct hold_request *request, struct entry *entry)
{
	const struct file_query *query = &request->query;
	struct hold *hold = &entry->hold;
	struct file_facts *facts = &hold->facts;

	hold->checked_at = time_on(CLOCK_REALTIME);
	hold->covers = request->asked_at;
	hold->place.pid = getpid();

	CLEANUP(closep) int fd = mapped_file_find_at_once(query, facts);

	if (fd < 0)
		return;
	hold->key = key_of(&query->identity, &facts->stamp);
	if (holder->table->known[hold->key % HOLD_KNOWN_KEYS] == hold->key) {
		hold->kind = HOLD_FACTS;
		return;
	}
	/* Once a program has exited, a write in the tick of its ctime would leave no sign. */
	bool fleeting = facts->run_by && !hold_is_settled(hold);

	if ((fleeting || !facts->on_root_mount) && is_local(fd, facts->stamp.device) &&
	    mapped_file_has_identity(query, fd) && begin_copy(holder, entry, fd)) {
		closep(&fd);
		if (!request->can_wait && facts->stamp.size <= CHUNK)
			copy_chunk(holder, entry);
	} else if (facts->on_root_mount) {
		hold->kind = HOLD_FILE;
		hold->place.fd = entry->file = take_fd(&fd);
		facts->run_by = fleeting ? 0 : facts->run_by;
	}
}

/* Under the lock. */
static void answer(struct holder *holder, uint32_t index, const struct entry *entry)
{
	struct hold_slot *slot = &holder->table->slots[index];

	holder->table->answers++;
	if (slot->ticket != entry->ticket || is_copying(entry))
		return;
	slot->hold = entry->hold;
	slot->risk = hold_risk_of(&entry->hold);
	if (slot->risk != RISK_NONE)
		holder->table->risks++;
	slot->answered = entry->serial;
	futex_wake_all(&slot->answered);
}

static struct entry entry_at(struct holder *holder, uint32_t index)
{
	LOCKED(&holder->lock);

	return holder->entries[index];
}

static void add_entry(struct holder *holder, const struct hold_request *request, bool has_room)
{
	struct entry entry = {
		.ticket = request->ticket,
		.serial = request->serial,
		.file = -1,
		.bytes = -1,
		.mapper = request->query.mappers[0].pid,
		.can_wait = request->can_wait,
		.taken_at = holder->taking_since,
	};

	if (has_room)
		take(holder, request, &entry);

	LOCKED(&holder->lock);

	answer(holder, request->slot, &entry);
	if (entry.hold.kind == HOLD_NOTHING)
		return;
	holder->entries[request->slot] = entry;
	holder->used[holder->used_count++] = request->slot;
	if (holder->used_count == 1 || is_copying(&entry) ||
	    holder->table->slots[request->slot].ticket != entry.ticket) {
		holder->table->changes++;
		futex_wake_all(&holder->table->changes);
	}
}

static bool is_still_there(const struct hold *hold, const struct file_query *query)
{
	struct file_facts now;
	CLEANUP(closep) int fd = hold_is_settled(hold) ? mapped_file_find_at_once(query, &now) : -1;

	return fd >= 0 && file_has_kept_content(&hold->facts, &now);
}

static void serve(struct holder *holder, const struct hold_request *request)
{
	const struct entry known = entry_at(holder, request->slot);

	if (known.ticket != request->ticket) {
		add_entry(holder, request, !known.ticket);
		return;
	}

	bool confirmed = is_still_there(&known.hold, &request->query);
	LOCKED(&holder->lock);
	struct entry *entry = &holder->entries[request->slot];

	if (entry->ticket != request->ticket)
		return;
	entry->serial = request->serial;
	entry->can_wait &= request->can_wait;
	if (confirmed)
		entry->hold.covers = request->asked_at;
	answer(holder, request->slot, entry);
}

static bool is_over(const struct holder *holder, uint32_t index, uint64_t now)
{
	const struct entry *entry = &holder->entries[index];

	if (holder->table->slots[index].ticket != entry->ticket || now > entry->taken_at + HOLD_TIME_MAX)
		return true;
	return is_copying(entry) && now > entry->taken_at + LINGER && getpgid(entry->mapper) < 0;
}

static bool take_out_finished(struct holder *holder, struct entry *result)
{
	LOCKED(&holder->lock);
	uint64_t now = time_on(CLOCK_MONOTONIC);

	for (uint32_t *used = holder->used; used < holder->used + holder->used_count; used++) {
		struct entry *entry = &holder->entries[*used];

		if (!is_over(holder, *used, now))
			continue;
		*result = *entry;
		if (is_copying(entry)) {
			entry->file = -1;
			entry->hold.kind = HOLD_NOTHING;
			answer(holder, *used, entry);
		}
		entry->ticket = 0;
		*used = holder->used[--holder->used_count];
		return true;
	}
	return false;
}

/* The index of the copy to go on with: of those that cannot wait, the one with the least to do. Or -1. */
static int choose_copy(struct holder *holder)
{
	LOCKED(&holder->lock);
	uint64_t least = UINT64_MAX;
	int chosen = -1;

	for (const uint32_t *used = holder->used; used < holder->used + holder->used_count; used++) {
		const struct entry *entry = &holder->entries[*used];
		uint64_t rank = entry->hold.facts.stamp.size - entry->copied + entry->can_wait * BYTES_MAX;

		if (is_copying(entry) && rank < least) {
			least = rank;
			chosen = (int)*used;
		}
	}
	return chosen;
}

static void go_on_copying(struct holder *holder, uint32_t index)
{
	struct entry done = entry_at(holder, index), *entry = &holder->entries[index];

	copy_chunk(holder, &done);

	LOCKED(&holder->lock);

	/* These may have been asked for meanwhile. */
	done.serial = entry->serial;
	done.can_wait = entry->can_wait;
	done.hold.covers = entry->hold.covers;
	*entry = done;
	answer(holder, index, entry);
}

static bool holds_nothing(struct holder *holder)
{
	LOCKED(&holder->lock);

	return !holder->used_count;
}

static void *tend(void *argument)
{
	struct holder *holder = argument;

	for (;;) {
		uint32_t changes = holder->table->changes;
		struct entry finished;
		int copy;

		give_up_if_stuck(holder->taking_since);
		holder->tending_since = time_on(CLOCK_MONOTONIC);
		if (take_out_finished(holder, &finished)) {
			drop_files(holder, &finished);
		} else if ((copy = choose_copy(holder)) >= 0) {
			go_on_copying(holder, copy);
		} else {
			holder->tending_since = 0;
			futex_wait(&holder->table->changes, changes,
				   holds_nothing(holder) && !holder->taking_since ? TIME_NEVER
										  : NSEC_PER_SEC);
		}
	}
	return NULL;
}

void holder_main(void)
{
	static struct holder holder;
	struct hold_request request;
	pthread_t thread;

	holder.table =
		mmap(NULL, sizeof(*holder.table), PROT_READ | PROT_WRITE, MAP_SHARED, HOLDER_TABLE_FD, 0);
	close(HOLDER_TABLE_FD);
	init_urgent_mutex(&holder.lock);
	/* The daemon has set SCHED_RESET_ON_FORK, so the new thread is an ordinary one. */
	if (holder.table == MAP_FAILED || pthread_create(&thread, NULL, tend, &holder) != 0)
		_exit(EXIT_FAILURE);
	while (recv(HOLDER_SOCKET_FD, &request, sizeof(request), 0) > 0) {
		give_up_if_stuck(holder.tending_since);
		holder.taking_since = time_on(CLOCK_MONOTONIC);
		serve(&holder, &request);
		holder.taking_since = 0;
	}
	give_up();
}
