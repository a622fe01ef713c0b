#include "tests/unit/test.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/base/io.h"
#include "daemon/snapshot/store.h"

#define NOON 1798200000ULL
#define STAMP "20261225T120000Z"

static char root[64];
static struct store *store;
static struct stored_file file;
static struct error error;
static bool unnamed_files;

/* The linker sends the store's calls here, to play a file system without O_TMPFILE. */
int __real_openat(int folder_fd, const char *path, int flags, mode_t mode);
int __wrap_openat(int folder_fd, const char *path, int flags, mode_t mode);
int __wrap_openat(int folder_fd, const char *path, int flags, mode_t mode)
{
	if (unnamed_files || (flags & O_TMPFILE) != O_TMPFILE)
		return __real_openat(folder_fd, path, flags, mode);
	errno = EOPNOTSUPP;
	return -1;
}

static int remove_item(const char *path, const struct stat *status UNUSED, int type UNUSED,
		       struct FTW *walk UNUSED)
{
	return remove(path);
}

static void remove_tree(const char *path)
{
	assert_int_equal(nftw(path, remove_item, 8, FTW_DEPTH | FTW_PHYS), 0);
}

static void reopen(struct store_limits limits)
{
	store_free(TAKE_PTR(store));
	assert_int_equal(store_open("store", STORE_OWNED, &limits, &store, &error), 0);
}

static int set_up(void **state UNUSED)
{
	snprintf(root, sizeof(root), "/tmp/lookback-store-XXXXXX");
	if (!mkdtemp(root) || chdir(root) < 0)
		return -1;
	reopen((struct store_limits){0});
	return 0;
}

static int tear_down(void **state UNUSED)
{
	store_free(TAKE_PTR(store));
	remove_tree(root);
	return 0;
}

static int write_kilobyte(void *context UNUSED, int fd, uint64_t *size, struct error *why UNUSED)
{
	*size = KIB;
	return write_all(fd, (char[KIB]){0}, KIB);
}

static int write_with(int (*write)(void *, int, uint64_t *, struct error *), void *context)
{
	struct store_request request = {.host = "db1",
					.reason = "test",
					.wall_time = NOON * NSEC_PER_SEC,
					.write = write,
					.context = context};

	return store_write(store, &request, &file, &error);
}

static void write_files(int count)
{
	while (count--)
		assert_int_equal(write_with(write_kilobyte, NULL), 0);
}

static int count_items(void)
{
	CLEANUP(closedirp) DIR *folder = opendir("store");
	int count = -2;

	while (folder && readdir(folder))
		count++;
	return count;
}

static void assert_holds(uint64_t first, uint64_t last)
{
	CLEANUP(snapshot_list_done) struct snapshot_list list = {0};
	struct store_usage usage;

	store_usage(store, &usage);
	assert_int_equal(usage.bytes, (last - first + 1) * KIB);
	assert_int_equal(store_list(store, &list), 0);
	assert_int_equal(list.count, last - first + 1);
	assert_int_equal(count_items(), list.count);
	for (size_t i = 0; i < list.count; i++)
		assert_int_equal(list.entries[i].name.sequence, first + i);
}

static void touch(const char *path)
{
	assert_int_equal(mknod(path, S_IFREG | 0600, 0), 0);
}

TEST(any_text_makes_a_safe_name_that_parses)
{
	char text[SNAPSHOT_NAME_SIZE], host[100] = "", reason[100] = "";
	struct snapshot_name name, parsed;
	uint64_t seed = 1;

	snapshot_name_init(&name, "-db-1.example", NOON, 42, "../slow disk\n!");
	assert_string_equal(snapshot_name_format(text, &name), "db-1.example-" STAMP "-000042-slow_disk.lbk");
	for (int round = 0; round < 2000; round++) {
		for (size_t i = 0; i < sizeof(host) - 1; i++) {
			host[i] = (char)random_below(&seed, 130);
			reason[i] = (char)random_below(&seed, 256);
		}
		snapshot_name_init(&name, host, random_below(&seed, 1ULL << 33), random_next(&seed) >> 1,
				   reason);
		assert_null(strpbrk(snapshot_name_format(text, &name), "/ \n%$*"));
		assert_true(snapshot_name_parse(text, &parsed));
		assert_true(parsed.time == name.time && parsed.sequence == name.sequence);
		assert_string_equal(parsed.reason, name.reason);
	}
	assert_false(snapshot_name_parse("../a-" STAMP "-000001-b.lbk", &parsed));
	assert_false(snapshot_name_parse("a-" STAMP "-000001-b.lbk.old", &parsed));
	assert_false(snapshot_name_parse("a-20261325T120000Z-000001-b.lbk", &parsed));
}

TEST(a_file_has_its_name_and_mode_under_any_umask)
{
	CLEANUP(freep) char *newest = NULL;
	mode_t before = umask(0077);
	struct stat status;

	write_files(2);
	umask(before);
	assert_string_equal(file.name, "db1-" STAMP "-000002-test.lbk");
	assert_int_equal(stat(file.path, &status), 0);
	assert_int_equal(status.st_mode, S_IFREG | 0640);
	assert_int_equal(file.size, KIB);
	assert_int_equal(snapshot_newest(store_path(store), &newest), 0);
	assert_string_equal(newest, file.path);
}

TEST(rotation_meets_each_limit_but_keeps_the_newest)
{
	reopen((struct store_limits){.max_files = 3});
	write_files(5);
	assert_holds(3, 5);
	reopen((struct store_limits){.max_use = 2 * KIB});
	write_files(1);
	assert_holds(5, 6);
	store_set_limits(store, &(struct store_limits){.max_use = 1});
	write_files(1);
	assert_holds(7, 7);
}

TEST(a_limit_out_of_reach_costs_nothing_until_the_store_has_grown_by_four_files)
{
	write_files(2);
	reopen((struct store_limits){.keep_free = 1ULL << 62});
	write_files(4);
	assert_holds(1, 6);
	write_files(3);
	assert_holds(4, 9);
}

TEST(foreign_files_stay_and_a_taken_name_is_passed_over)
{
	uint64_t size;

	reopen((struct store_limits){.max_files = 1});
	touch("store/notes.lbk");
	touch("store/web2-" STAMP "-000001-test.lbk");
	assert_int_equal(mkdir("store/db1-" STAMP "-000002-test.lbk", 0700), 0);
	assert_int_equal(symlink("notes.lbk", "store/db1-" STAMP "-000003-test.lbk"), 0);
	write_files(3);
	assert_string_equal(file.name, "db1-" STAMP "-000006-test.lbk");
	assert_int_equal(count_items(), 5);
	assert_int_equal(store_open_file(store, "db1-" STAMP "-000003-test.lbk", &size), -ENOENT);
	assert_int_equal(store_open_file(store, "notes.lbk", &size), -ENOENT);
}

TEST(only_an_owned_store_is_locked_and_rotated)
{
	struct store_limits limits = {.max_files = 1};
	struct store *second = NULL;

	assert_int_equal(store_open("store", STORE_OWNED, &limits, &second, &error), -EBUSY);
	assert_int_equal(store_open("store", STORE_SHARED, &limits, &second, &error), 0);
	store_free(store);
	store = second;
	write_files(3);
	assert_holds(1, 3);
}

TEST(a_removed_folder_is_made_and_locked_again)
{
	struct store *second = NULL;

	write_files(1);
	remove_tree("store");
	write_files(1);
	assert_holds(2, 2);
	assert_int_equal(store_open("store", STORE_OWNED, &(struct store_limits){0}, &second, &error),
			 -EBUSY);
}

/* A disk with room for this many items. */
static int write_to_small_disk(void *room, int fd, uint64_t *size, struct error *why)
{
	struct stat status;

	assert_int_equal(lseek(fd, 0, SEEK_END), 0);
	assert_int_equal(fstat(fd, &status), 0);
	if (S_ISREG(status.st_mode) && count_items() + unnamed_files > *(int *)room)
		return error_set(why, -ENOSPC, "%m");
	return write_kilobyte(NULL, fd, size, why);
}

TEST(a_full_disk_costs_old_files_but_never_the_last)
{
	write_files(3);
	assert_int_equal(write_with(write_to_small_disk, &(int){2}), 0);
	assert_holds(3, 4);
	assert_int_equal(write_with(write_to_small_disk, &(int){0}), -ENOSPC);
	assert_holds(4, 4);
}

static int write_and_die(void *context, int fd, uint64_t *size, struct error *why)
{
	write_kilobyte(context, fd, size, why);
	return raise(SIGKILL);
}

TEST(a_writer_killed_midway_leaves_nothing)
{
	int status;

	write_files(1);
	pid_t child = fork();

	if (child == 0)
		_exit(write_with(write_and_die, NULL));
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(WTERMSIG(status), SIGKILL);
	assert_int_equal(access("store/db1-" STAMP "-000002-test.lbk", F_OK), -1);
	assert_true(unnamed_files || count_items() == 2);
	reopen((struct store_limits){0});
	assert_holds(1, 1);
}

static void write_crash(struct store *into)
{
	struct store_request request = {.host = "db1", .reason = KERNEL_CRASH, .write = write_kilobyte};

	assert_int_equal(store_write(into, &request, &file, &error), 0);
}

static void assert_sequences(uint64_t first, uint64_t second, uint64_t third)
{
	CLEANUP(snapshot_list_done) struct snapshot_list list = {0};

	assert_int_equal(store_list(store, &list), 0);
	assert_int_equal(list.count, 3);
	assert_int_equal(list.entries[0].name.sequence, first);
	assert_int_equal(list.entries[1].name.sequence, second);
	assert_int_equal(list.entries[2].name.sequence, third);
}

TEST(crashes_are_stored_beside_the_owner_and_go_last)
{
	struct store_limits limits = {.max_files = 3};
	CLEANUP(store_freep) struct store *joined = NULL;

	reopen(limits);
	assert_int_equal(store_open("store", STORE_JOINED, &limits, &joined, &error), 0);
	write_crash(joined);
	write_files(5);
	assert_sequences(1, 5, 6);
	write_crash(joined);
	write_files(2);
	assert_sequences(1, 7, 9);
	write_crash(joined);
	assert_sequences(1, 7, 10);
	write_crash(joined);
	assert_sequences(7, 10, 11);
}

#define STORE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_text_makes_a_safe_name_that_parses),
		STORE_TEST(a_file_has_its_name_and_mode_under_any_umask),
		STORE_TEST(rotation_meets_each_limit_but_keeps_the_newest),
		STORE_TEST(a_limit_out_of_reach_costs_nothing_until_the_store_has_grown_by_four_files),
		STORE_TEST(foreign_files_stay_and_a_taken_name_is_passed_over),
		STORE_TEST(only_an_owned_store_is_locked_and_rotated),
		STORE_TEST(a_removed_folder_is_made_and_locked_again),
		STORE_TEST(a_full_disk_costs_old_files_but_never_the_last),
		STORE_TEST(crashes_are_stored_beside_the_owner_and_go_last),
		STORE_TEST(a_writer_killed_midway_leaves_nothing),
	};
	int failed = cmocka_run_group_tests_name("temporary names", tests, NULL, NULL);

	unnamed_files = true;
	return failed + cmocka_run_group_tests_name("unnamed files", tests, NULL, NULL);
}
