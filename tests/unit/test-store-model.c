/* The real store, on a disk that others fill and empty, against what docs/store.md promises. */
#include <sys/xattr.h>

#include "daemon/snapshot/store.h"
#include "daemon/sys/log.h"
#include "tests/unit/scratch.h"

enum { BLOCK = 4096, DISK_BLOCKS = 120, SIZE_MAX_BLOCKS = 4, ROUNDS = 120, STEPS = 120 };
enum cause { FULL_DISK, SHARE_FILES, SHARE_USE, MAX_FILES, MAX_USE, KEEP_FREE, SHORT_DISK, CAUSES };

static const char *const cause_names[] = {
	"the full disk", "its trigger's MaxFiles", "its trigger's MaxUse", "MaxFiles", "MaxUse",
	"KeepFree",      "the short disk"};

struct file {
	struct stored_file stored;
	const char *reason;
	struct incident incident;
	uint64_t size;
	int value; /* in this step; the higher, the better */
	int pin;
	bool present;
};

static struct world {
	struct file files[STEPS], *newcomer;
	struct store_limits limits;
	struct quota share;
	uint64_t others, cache;  /* bytes */
	uint64_t ceiling;        /* the most that the store may take until KeepFree is met again */
	uint64_t logged[CAUSES]; /* in this step, in the cause's measure */
} world;

static uint64_t deletions[CAUSES], refusals;

#define FOR_EACH_FILE(each)                                                                                  \
	for (struct file(*(each)) = world.files; (each) <= world.newcomer; (each)++)                         \
		if ((each)->present)

static bool is_of_a_kind(const struct file *a, const struct file *b)
{
	return streq(a->reason, b->reason) && a->incident.user == b->incident.user;
}

static bool is_repeat(const struct file *file)
{
	FOR_EACH_FILE(other)
	if (other < file && file->incident.id && is_of_a_kind(other, file) &&
	    other->incident.id == file->incident.id)
		return true;
	return false;
}

static int value_of(const struct file *file)
{
	int newer = 0, rank;

	FOR_EACH_FILE(other)
	newer += other > file && is_of_a_kind(other, file) && !is_repeat(other);
	if (streq(file->reason, KERNEL_CRASH))
		rank = 5;
	else if (!file->incident.id)
		rank = newer >= 5 ? 0 : 2;
	else
		rank = is_repeat(file) ? 1 : newer >= 5 ? 3 : 4;
	return rank * STEPS + (int)(file - world.files);
}

static uint64_t cost_of(const struct file *file, enum cause cause)
{
	if ((cause == SHARE_FILES || cause == SHARE_USE) && !streq(file->reason, world.newcomer->reason))
		return 0;
	return cause == SHARE_FILES || cause == MAX_FILES ? 1 : file->size;
}

static uint64_t cost_below(int value, enum cause cause)
{
	uint64_t total = 0;

	FOR_EACH_FILE(file)
	if (file->value < value)
		total += cost_of(file, cause);
	return total;
}

static uint64_t pinned_cost(enum cause cause)
{
	uint64_t total = 0;

	FOR_EACH_FILE(file)
	if (file->pin >= 0)
		total += cost_of(file, cause);
	return total;
}

/* With the new file, written or not. */
static uint64_t disk_use(void)
{
	return world.others + world.cache + cost_below(INT_MAX, MAX_USE);
}

static uint64_t excess_of(enum cause cause)
{
	const uint64_t max[] = {[SHARE_FILES] = world.share.max_files,
				[SHARE_USE] = world.share.max_use,
				[MAX_FILES] = world.limits.max_files,
				[MAX_USE] = world.limits.max_use};

	if (cause == FULL_DISK)
		return saturating_sub(disk_use(), (uint64_t)DISK_BLOCKS * BLOCK);
	if (cause == KEEP_FREE || cause == SHORT_DISK)
		return saturating_sub(disk_use() + world.limits.keep_free, (uint64_t)DISK_BLOCKS * BLOCK);
	return max[cause] ? saturating_sub(cost_below(INT_MAX, cause), max[cause]) : 0;
}

static bool is_within_reach(enum cause cause)
{
	uint64_t cache = cause == FULL_DISK || cause == KEEP_FREE ? world.cache : 0;

	return cache + cost_below(world.newcomer->value, cause) >= excess_of(cause);
}

static void judge_deletion(struct file *victim, enum cause cause)
{
	assert_int_equal(victim->pin, -1);
	assert_true(victim->value < world.newcomer->value);
	FOR_EACH_FILE(file)
	assert_false(file->value < victim->value && file->pin < 0 && cost_of(file, cause));
	assert_true(cost_of(victim, cause) > 0 && excess_of(cause) > 0);
	if (cause == FULL_DISK || cause == KEEP_FREE) {
		assert_int_equal(world.cache, 0);
		assert_true(is_within_reach(cause));
	} else if (cause == SHORT_DISK) {
		assert_in_range(victim->value / STEPS, 0, 1);
		assert_true(world.ceiling && cost_below(INT_MAX, cause) > world.ceiling);
	} else if (!is_within_reach(cause)) {
		uint64_t own = cost_of(world.newcomer, cause);

		/* The limit comes to hold but for the new file, or else that only takes the place of others.
		 */
		assert_true(excess_of(cause) > own);
		assert_true(cost_below(world.newcomer->value, cause) + own >= excess_of(cause) ||
			    world.logged[cause] < own);
	}
	world.logged[cause] += cost_of(victim, cause);
	deletions[cause]++;
	victim->present = false;
}

/* The linker sends the store's calls to these. The model learns of a deletion only from the log. */
void __wrap_log_message(int priority, const char *format, ...) PRINTF_LIKE(2, 3);
void __wrap_log_message(int priority, const char *format, ...)
{
	char line[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	if (startswith(line, "KeepFree is not met") && !world.ceiling)
		world.ceiling = cost_below(INT_MAX, MAX_USE) - pinned_cost(MAX_USE);
	if (!startswith(line, "deleted "))
		return;
	assert_true(priority <= LOG_INFO);
	for (enum cause cause = 0; cause < CAUSES; cause++)
		FOR_EACH_FILE(file)
	if (file != world.newcomer && strstr(line, file->stored.name) &&
	    streq(strstr(line, ") for ") + strlen(") for "), cause_names[cause]))
		judge_deletion(file, cause);
}

int __wrap_fstatvfs(int fd, struct statvfs *disk);
int __wrap_fstatvfs(int fd UNUSED, struct statvfs *disk)
{
	*disk = (struct statvfs){
		.f_frsize = BLOCK, .f_blocks = DISK_BLOCKS, .f_bavail = DISK_BLOCKS - disk_use() / BLOCK};
	return 0;
}

int __wrap_fsync(int fd);
int __wrap_fsync(int fd UNUSED)
{
	return 0;
}

/* Whatever else the real file system spends on a file. */
int __real_fstatat(int folder_fd, const char *path, struct stat *status, int flags);
int __wrap_fstatat(int folder_fd, const char *path, struct stat *status, int flags);
int __wrap_fstatat(int folder_fd, const char *path, struct stat *status, int flags)
{
	int r = __real_fstatat(folder_fd, path, status, flags);

	status->st_blocks = status->st_size / 512;
	return r;
}

static int write_newcomer(void *context UNUSED, int fd, uint64_t *size, struct error *error)
{
	uint64_t lacking = excess_of(FULL_DISK);

	*size = world.newcomer->size;
	if (ftruncate(fd, (off_t)(*size - lacking)) < 0)
		return 0; /* it is only being measured */
	return lacking ? error_set(error, -ENOSPC, "%m") : 0;
}

static uint64_t reclaim_cache(void *context UNUSED, dev_t device UNUSED, uint64_t least, uint64_t most)
{
	uint64_t freed = world.cache < least ? 0 : MIN(world.cache, most);

	world.cache -= freed;
	return freed;
}

static void reopen(struct store **store, const char *path)
{
	store_free(*store);
	assert_int_equal(store_open(path, STORE_OWNED, &world.limits, store, NULL), 0);
	store_set_reclaim(*store, reclaim_cache, NULL);
}

static void stir(uint64_t *seed)
{
	FOR_EACH_FILE(file)
	if (random_below(seed, 3) == 0)
		closep(&file->pin);
	if (random_below(seed, 12))
		return;
	world.others = world.cache = 0;

	uint64_t room = DISK_BLOCKS - disk_use() / BLOCK;

	world.cache = BLOCK * random_below(seed, MIN(room, 8) + 1);
	room -= world.cache / BLOCK;
	world.others = BLOCK * (random_below(seed, 3) ? room - random_below(seed, MIN(room, 40) + 1) : 0);
}

static void make_newcomer(uint64_t *seed, struct quota share)
{
	static const char *const requests[] = {"request", "request", "request", "signal", "outage"};
	struct file *file = world.newcomer;
	uint64_t kind = random_below(seed, 40);

	*file = (struct file){
		.size = BLOCK * (1 + random_below(seed, SIZE_MAX_BLOCKS)), .pin = -1, .present = true};
	world.share = (struct quota){0};
	if (kind < 18) {
		file->reason = kind ? requests[kind % ARRAY_SIZE(requests)] : KERNEL_CRASH;
	} else {
		file->reason = kind % 4 ? "auto-process-crash" : "auto-oops";
		file->incident = (struct incident){1 + random_below(seed, 8), kind % 4 == 1};
		world.share = share;
	}
	FOR_EACH_FILE(other)
	other->value = value_of(other);
	memset(world.logged, 0, sizeof(world.logged));
}

static void judge_refusal(int code)
{
	assert_int_equal(code, -ENOSPC);
	assert_int_equal(world.logged[FULL_DISK], 0);
	/* Of the files that may go, the best one stays until the new one is safe. */
	assert_true(cost_below(world.newcomer->value, FULL_DISK) + world.cache <
		    excess_of(FULL_DISK) + pinned_cost(FULL_DISK) + (uint64_t)SIZE_MAX_BLOCKS * BLOCK);
	world.newcomer->present = false;
	refusals++;
}

static void take_step(struct store *store, uint64_t *seed)
{
	struct file *file = world.newcomer;
	const struct store_request request = {.host = "db1",
					      .reason = file->reason,
					      .share = world.share,
					      .incident = file->incident,
					      .write = write_newcomer};
	bool reachable[CAUSES];

	for (enum cause cause = 0; cause < CAUSES; cause++)
		reachable[cause] = is_within_reach(cause);

	int r = store_write(store, &request, &file->stored, &(struct error){""});

	if (r < 0)
		judge_refusal(r);
	for (enum cause cause = SHARE_FILES; r == 0 && cause <= KEEP_FREE; cause++)
		assert_false(reachable[cause] && excess_of(cause) > pinned_cost(cause));
	if (r == 0 && reachable[KEEP_FREE])
		world.ceiling = 0;
	if (r == 0 && random_below(seed, 8) == 0)
		assert_true((file->pin = store_pin(file->stored.path)) >= 0);
	for (const struct file *any = world.files; any <= file; any++)
		assert_int_equal(access(any->stored.path, F_OK) == 0, any->present);
}

static uint64_t sometimes(uint64_t *seed, uint64_t limit)
{
	return random_below(seed, 3) ? 1 + random_below(seed, limit) : 0;
}

TEST(only_what_helps_is_deleted_and_the_least_valuable_first)
{
	/* Without them a restart forgets the incidents. */
	bool has_attributes = setxattr(".", "user.test", "", 0, 0) == 0;

	for (uint64_t round = 0, seed = 1; round < ROUNDS; round++) {
		CLEANUP(store_freep) struct store *store = NULL;
		struct quota share = {sometimes(&seed, 16), BLOCK * sometimes(&seed, 50)};
		char path[32];

		world = (struct world){.limits = {sometimes(&seed, 50), BLOCK * sometimes(&seed, DISK_BLOCKS),
						  BLOCK * sometimes(&seed, 40)}};
		snprintf(path, sizeof(path), "store-%d", (int)round);
		reopen(&store, path);
		for (size_t step = 0; step < STEPS; step++) {
			world.newcomer = &world.files[step];
			stir(&seed);
			if (random_below(&seed, 20) == 0 && has_attributes)
				reopen(&store, path);
			make_newcomer(&seed, share);
			take_step(store, &seed);
		}
		for (size_t step = 0; step < STEPS; step++)
			closep(&world.files[step].pin);
	}
	for (enum cause cause = 0; cause < CAUSES; cause++)
		assert_in_range(deletions[cause], 10, UINT32_MAX);
	assert_in_range(refusals, 10, UINT32_MAX);
}

TEST(no_amount_is_enough_once_root_has_used_its_reserve)
{
	struct statvfs disk = {.f_frsize = BLOCK, .f_blocks = DISK_BLOCKS, .f_bfree = 3};

	assert_true(disk_shortfall(&disk, BLOCK, 0) > (uint64_t)DISK_BLOCKS * BLOCK);
	assert_int_equal(disk_shortfall(&disk, 0, 0), 0);
	disk.f_bfree = 0;
	assert_int_equal(disk_shortfall(&disk, BLOCK, 0), BLOCK);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(only_what_helps_is_deleted_and_the_least_valuable_first),
		cmocka_unit_test(no_amount_is_enough_once_root_has_used_its_reserve),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
