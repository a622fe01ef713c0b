/*
 * The saved file is the table itself, written a slot at a time and never synced. Each slot is a true
 * statement on its own and has its own checksum, so a torn, lost or stale write can only make it unknown.
 */
#include "daemon/code/user/file-memos.h"

#include <fcntl.h>
#include <xxhash.h>

#include "common/base/io.h"
#include "daemon/sys/background-job.h"

enum { SETS = 2039, WAYS = 4, SLOTS = SETS * WAYS };

struct slot {
	struct file_memo memo;
	uint64_t checksum;
};

struct file_memos {
	char *path; /* NULL if they are not saved */
	uint64_t seed;

	pthread_mutex_t lock; /* held across the disk */
	uint64_t uses;
	uint64_t used_at[SLOTS];
	struct slot slots[SLOTS];
};

static uint64_t checksum_of(const struct file_memos *memos, const struct file_memo *memo)
{
	return XXH3_64bits_withSeed(memo, sizeof(*memo), memos->seed);
}

/* Device numbers last for a boot, and another build of the daemon may make other images of the same files. */
static int choose_seed(uint64_t *seed)
{
	char boot_id[64];
	struct stat program;
	int r = read_line(boot_id, sizeof(boot_id), "/proc/sys/kernel/random/boot_id");

	if (r < 0)
		return r;
	if (stat("/proc/self/exe", &program) < 0)
		return negative_errno();

	struct file_stamp stamp = file_stamp_of(&program);

	*seed = XXH3_64bits_withSeed(&stamp, sizeof(stamp), XXH3_64bits(boot_id, strlen(boot_id)));
	return 0;
}

/* Opened for each use, since the folder may be emptied at any time. */
static int open_saved(const struct file_memos *memos, int flags)
{
	return memos->path ? open(memos->path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600) : -1;
}

static void load(struct file_memos *memos)
{
	CLEANUP(closep) int fd = open_saved(memos, O_RDONLY);
	ssize_t size = fd < 0 ? -1 : pread(fd, memos->slots, sizeof(memos->slots), 0);

	for (size_t i = 0; size > 0 && i * sizeof(struct slot) < (size_t)size; i++) {
		struct slot *slot = &memos->slots[i];

		/* A failure may have been the disk's, so a restart tries again. */
		if (slot->memo.settled && slot->memo.result.status == CODE_COPIED &&
		    slot->checksum == checksum_of(memos, &slot->memo))
			memos->used_at[i] = ++memos->uses;
	}
}

static bool is_of_file(const struct file_memos *memos, size_t index, const struct file_stamp *stamp)
{
	const struct file_stamp *known = &memos->slots[index].memo.stamp;

	return memos->used_at[index] && known->device == stamp->device && known->inode == stamp->inode;
}

/* The file's slot, else the least recently used of those that it may have. */
static size_t slot_for(const struct file_memos *memos, const struct file_stamp *stamp)
{
	size_t first = (stamp->inode + stamp->device * 31) % SETS * WAYS, oldest = first;

	for (size_t i = first; i < first + WAYS; i++) {
		if (is_of_file(memos, i, stamp))
			return i;
		if (memos->used_at[i] < memos->used_at[oldest])
			oldest = i;
	}
	return oldest;
}

struct file_memo file_memos_get(struct file_memos *memos, const struct file_stamp *stamp)
{
	LOCKED(&memos->lock);
	size_t index = slot_for(memos, stamp);

	if (!is_of_file(memos, index, stamp))
		return (struct file_memo){0};
	memos->used_at[index] = ++memos->uses;
	return memos->slots[index].memo;
}

void file_memos_put(struct file_memos *memos, const struct file_memo *memo, bool save)
{
	LOCKED(&memos->lock);
	size_t index = slot_for(memos, &memo->stamp);
	struct slot *slot = &memos->slots[index];
	CLEANUP(closep) int fd = save ? open_saved(memos, O_WRONLY | O_CREAT) : -1;

	*slot = (struct slot){*memo, checksum_of(memos, memo)};
	memos->used_at[index] = ++memos->uses;
	if (fd >= 0 && lseek(fd, (off_t)(index * sizeof(*slot)), SEEK_SET) >= 0)
		(void)write_all(fd, slot, sizeof(*slot));
}

int file_memos_new(const char *folder, struct file_memos **result)
{
	CLEANUP(freep) struct file_memos *memos = calloc(1, sizeof(*memos));

	if (!memos)
		return -ENOMEM;
	if (choose_seed(&memos->seed) >= 0 && asprintf(&memos->path, "%s/" FILE_MEMOS_NAME, folder) < 0)
		return -ENOMEM;
	pthread_mutex_init(&memos->lock, NULL);
	load(memos);
	*result = TAKE_PTR(memos);
	return 0;
}

void file_memos_free(struct file_memos *memos)
{
	if (!memos)
		return;
	free(memos->path);
	free(memos);
}
