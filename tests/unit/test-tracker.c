/* The tracker on the running kernel, with real processes, up to the members of a snapshot. */
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <time.h>

#include "common/base/io.h"
#include "common/base/text.h"
#include "common/format/archive/archive.h"
#include "common/format/digest.h"
#include "common/format/helper-name.h"
#include "common/format/object.h"
#include "daemon/code/tracker.h"
#include "daemon/code/user/file-copier.h"
#include "daemon/sys/clock.h"
#include "tests/unit/scratch.h"
#include "tests/unit/test.h"

#define PATIENCE (60 * NSEC_PER_SEC)
#define WAIT_UNTIL(condition)                                                                                \
	for (uint64_t limit_ = perf_clock_now() + PATIENCE; !(condition); poll(NULL, 0, 2))                  \
	assert_true(perf_clock_now() < limit_)

static struct tracker *tracker;
static struct tracker_settings settings;
static pid_t child;

static struct {
	int fd;
	struct manifest manifest;
	struct archive *archive;
	struct blob *journal;
	struct history *history;
} taken = {.fd = -1};

static void drop_snapshot(void)
{
	history_free(taken.history);
	blob_free(taken.journal);
	archive_free(taken.archive);
	manifest_done(&taken.manifest);
	closep(&taken.fd);
	memset(&taken, 0, sizeof(taken));
	taken.fd = -1;
}

static void end_child(void)
{
	if (child) {
		kill(child, SIGKILL);
		waitpid(child, NULL, 0);
	}
	child = 0;
}

static int set_up(void **state)
{
	settings = (struct tracker_settings){.cache = "cache",
					     .cache_max = GIB,
					     .object_max = 64 * MIB,
					     .journal_size = 8 * MIB,
					     .sideband_ring = 256 * KIB,
					     .scan_wait = PATIENCE};
	return scratch_enter(state);
}

static int tear_down(void **state)
{
	end_child();
	drop_snapshot();
	tracker_free(TAKE_PTR(tracker));
	return scratch_leave(state);
}

static void start_tracker(void)
{
	SKIP_IF_EMULATED("qemu-user has no perf_event_open");

	struct error error;
	int r = tracker_new(&settings, &tracker, &error);

	if ((r == -EACCES || r == -EPERM) && !getenv("CI"))
		skip();
	if (r < 0)
		fail_msg("%s", error.text);
}

static json_int_t figure(const char *group, const char *name)
{
	json_t *status = tracker_status(tracker);
	json_t *value = json_object_get(group ? json_object_get(status, group) : status, name);
	json_int_t result = json_integer_value(value);

	assert_true(json_is_integer(value));
	json_decref(status);
	return result;
}

static void take_snapshot_at(int32_t pid, const void *address, uint64_t size_limit)
{
	struct time_span window = {0, perf_clock_now()};
	struct code_request request = {window, &(struct code_use){pid, (uintptr_t)address, window}, 1,
				       window.until + PATIENCE, .size_limit = size_limit};
	CLEANUP(snapshot_writer_freep) struct snapshot_writer *writer = NULL;
	CLEANUP(code_set_freep) struct code_set *set = NULL;

	drop_snapshot();
	taken.fd = memfd_create("snapshot", MFD_CLOEXEC);
	assert_int_equal(tracker_collect(tracker, &request, &taken.manifest, &set, NULL), 0);
	assert_int_equal(snapshot_writer_new(taken.fd, &taken.manifest, code_set_journal(set), &writer), 0);
	assert_int_equal(code_set_write_objects(set, writer), 0);
	assert_int_equal(snapshot_writer_finish(writer, NULL), 0);
	assert_int_equal(archive_open(taken.fd, &taken.archive, NULL), 0);
	assert_int_equal(archive_member(taken.archive, JOURNAL_MEMBER, &taken.journal), 0);
	assert_int_equal(blob_load(taken.journal, 0, taken.journal->size), 0);
	assert_int_equal(history_new(taken.journal->data, taken.journal->size, &taken.history), 0);
	assert_false(history_damaged(taken.history));
}

static void take_snapshot(int32_t pid, uint64_t size_limit)
{
	take_snapshot_at(pid, NULL, size_limit);
}

struct lookup {
	const char *name;
	const struct journal_code *code;
};

static int match_name(void *context, const struct mapping *mapping)
{
	struct lookup *lookup = context;

	if (!strstr(mapping->map->name, lookup->name))
		return 0;
	lookup->code = mapping->code;
	return 1;
}

static const struct journal_code *code_of(int32_t pid, const char *name)
{
	struct lookup lookup = {name, NULL};

	history_mappings(taken.history, pid, (struct time_span){0, TIME_NEVER}, match_name, &lookup);
	assert_non_null(lookup.code);
	return lookup.code;
}

#define KERNEL_SYMBOL "schedule"

static void assert_image(const struct journal_code *code, enum code_status status, const char *symbol)
{
	CLEANUP(object_freep) struct object *object = NULL;
	struct digest named = digest_of_code(code), actual;
	char member[80] = CODE_MEMBER_PREFIX;
	struct blob *image;

	assert_int_equal(code->status, status);
	text_hex(member + strlen(member), code->digest, DIGEST_SIZE);
	assert_int_equal(archive_member(taken.archive, member, &image), 0);
	assert_int_equal(blob_load(image, 0, image->size), 0);
	assert_int_equal(digest_compute(image->data, image->size, &actual), 0);
	/* The kernel's digest is of its frames' checksums, as test-kernel-image shows. */
	assert_int_equal(digest_equal(&named, &actual), !symbol || !streq(symbol, KERNEL_SYMBOL));
	assert_int_equal(object_open(image, &object, NULL), 0);
	assert_true(!symbol || object_symbol_named(object, symbol));
}

static void assert_no_image(const struct journal_code *code, enum code_status status)
{
	struct digest digest = digest_of_code(code);

	assert_int_equal(code->status, status);
	assert_false(digest_is_set(&digest));
	assert_true(taken.manifest.warning_count > 0);
}

static void copy_self(const char *path)
{
	CLEANUP(buffer_done) struct buffer self = {0};

	assert_int_equal(read_file_at(AT_FDCWD, "/proc/self/exe", GIB, &self), 0);
	scratch_write(path, self.data, self.size);
}

/* The child, a copy of this program, stops itself before its exec if it is held, and always after it. */
static void fork_child(const char *path, bool held)
{
	child = fork();
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (held)
			raise(SIGSTOP);
		execl(path, path, "stop", NULL);
		_exit(1);
	}
	assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
}

TEST(a_program_deleted_before_the_start_is_copied_with_its_vdso)
{
	copy_self("early");
	fork_child("./early", false);
	unlink("early");
	start_tracker();
	take_snapshot(child, GIB);
	assert_image(code_of(child, "/early"), CODE_COPIED, "main");
	assert_image(code_of(child, "[vdso]"), CODE_COPIED, NULL);
	assert_string_equal(history_comm(taken.history, child, perf_clock_now(), NULL), "early");
	assert_int_equal(taken.manifest.warning_count, 0);
}

TEST(a_command_is_followed_from_its_exec_to_past_its_exit)
{
	copy_self("command");
	fork_child("./command", true);

	pid_t pid = settings.command = child;

	start_tracker();
	kill(pid, SIGCONT);
	assert_int_equal(waitpid(pid, NULL, WUNTRACED), pid);
	end_child();
	take_snapshot(pid, GIB);
	assert_image(code_of(pid, "/command"), CODE_COPIED, "main");
	assert_null(history_comm(taken.history, getpid(), perf_clock_now(), NULL));
}

TEST(a_cache_that_vanishes_is_filled_again)
{
	start_tracker();
	take_snapshot(getpid(), GIB);
	/* At one stroke, since the tracker may be writing to it. */
	assert_int_equal(rename("cache", "gone"), 0);
	take_snapshot(getpid(), GIB);
	assert_image(code_of(getpid(), "test-tracker"), CODE_COPIED, "main");
	assert_int_equal(taken.manifest.warning_count, 0);
}

TEST(what_is_over_a_limit_is_left_out_and_marked)
{
	start_tracker();
	take_snapshot(getpid(), 16 * KIB);
	assert_no_image(code_of(getpid(), "libc.so"), CODE_EVICTED);

	settings.object_max = 16 * KIB;
	tracker_update(tracker, &settings);
	copy_self("large");
	fork_child("./large", false);
	take_snapshot(child, GIB);
	assert_no_image(code_of(child, "/large"), CODE_TOO_LARGE);
}

static void map_briefly(const char *path)
{
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	void *mapping = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

	assert_true(mapping != MAP_FAILED);
	munmap(mapping, 1);
}

static void wait_for_a_later_ctime(void)
{
	uint64_t now = perf_clock_to_wall(perf_clock_now());
	struct timespec coarse;

	WAIT_UNTIL(!clock_gettime(CLOCK_REALTIME_COARSE, &coarse) &&
		   coarse.tv_sec * NSEC_PER_SEC + coarse.tv_nsec > now + NSEC_PER_MSEC);
}

TEST(a_file_written_since_it_was_mapped_is_not_what_ran)
{
	SKIP_IF_EMULATED("under qemu-user a program cannot execute itself, as the copying process needs");

	CLEANUP(cache_freep) struct cache *cache = NULL;
	struct file_query query = {.mappers = {{.pid = getpid()}}};
	struct file_copier *copier;
	struct helper *helper;
	struct file_copy copy;
	struct stat status;

	assert_int_equal(cache_new("cache", (struct cache_limits){.max = GIB}, NULL, NULL, &cache, NULL), 0);
	assert_int_equal(helper_new(&helper), 0);
	assert_int_equal(file_copier_new(helper, cache, &copier), 0);
	scratch_write("code", "old", 3);
	assert_int_equal(stat("code", &status), 0);
	assert_non_null(realpath("code", query.path));
	query.identity = (struct file_identity){status.st_dev, status.st_ino, 0};

	uint64_t mapped_at = file_stamp_of(&status).ctime;

	file_copier_copy(copier, &query, MIB, &copy);
	assert_int_equal(copy.result.status, CODE_COPIED);
	/* In the tick of the write, nobody can tell which came first. */
	assert_int_equal(file_copy_doubt(&copy, 1, mapped_at), file_time_grain(mapped_at));
	assert_int_equal(file_copy_doubt(&copy, 1, mapped_at + 2 * NSEC_PER_SEC), 0);

	wait_for_a_later_ctime();
	assert_int_equal(chmod("code", 0500), 0);
	assert_int_equal(chmod("code", 0700), 0);
	file_copier_copy(copier, &query, MIB, &copy);
	assert_true(copy.facts.stamp.ctime > mapped_at);
	assert_int_equal(file_copy_doubt(&copy, 1, mapped_at), file_time_grain(mapped_at));

	/* With its old mtime put back, as cp -p and rsync do. */
	scratch_write("code", "new", 3);
	assert_int_equal(utimensat(AT_FDCWD, "code", (struct timespec[]){status.st_atim, status.st_mtim}, 0),
			 0);
	file_copier_copy(copier, &query, MIB, &copy);
	assert_int_equal(copy.result.status, CODE_COPIED);
	assert_int_equal(file_copy_doubt(&copy, 1, mapped_at), TIME_NEVER);

	/* Another file in its place is not read at all. */
	scratch_write("other", "old", 3);
	assert_int_equal(rename("other", "code"), 0);
	file_copier_copy(copier, &query, MIB, &copy);
	assert_int_equal(copy.result.status, CODE_GONE);

	file_copier_free(copier);
	helper_free(helper);
}

/* Returns once a write would no longer be dated back to now. */
static uint64_t mark_time(void)
{
	uint64_t time = perf_clock_now();

	WAIT_UNTIL(perf_clock_now() > time + 40 * NSEC_PER_MSEC);
	return time;
}

static enum code_status status_at(int32_t pid, const void *address, uint64_t time)
{
	struct region region;

	history_find(taken.history, pid, (uintptr_t)address, time, &region);
	assert_true(region.mapping && region.mapping->code);
	return region.mapping->code->status;
}

static void *map_code(size_t size)
{
	CLEANUP(closep) int fd = open("code", O_RDONLY | O_CLOEXEC);
	void *mapping = mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

	assert_true(mapping != MAP_FAILED);
	return mapping;
}

/* The file is written to twice, or with `last` NULL once and then deleted. Returns its status in the end. */
static enum code_status overwrite_twice(const char *last)
{
	scratch_write("code", "one", 3);
	mark_time();

	void *code = map_code(1);

	take_snapshot(getpid(), GIB);

	uint64_t before = mark_time();

	scratch_write("code", "two", 3);
	take_snapshot(getpid(), GIB);

	uint64_t between = mark_time();

	munmap(code, 1);
	if (last)
		scratch_write("code", last, 3);
	else
		assert_int_equal(unlink("code"), 0);
	mark_time();
	take_snapshot(getpid(), GIB);
	assert_int_equal(status_at(getpid(), code, before), CODE_COPIED);
	assert_int_equal(status_at(getpid(), code, between), CODE_CHANGED);
	unlink("code");
	return status_at(getpid(), code, perf_clock_now());
}

TEST(a_library_is_unknown_from_the_first_write_on)
{
	struct statfs filesystem;

	if (statfs(".", &filesystem) == 0 && filesystem.f_type == BTRFS_SUPER_MAGIC)
		skip();
	start_tracker();
	assert_int_equal(overwrite_twice("six"), CODE_CHANGED);
	assert_int_equal(overwrite_twice("one"), CODE_COPIED);
	assert_int_equal(overwrite_twice(NULL), CODE_CHANGED);
}

TEST(a_page_that_was_patched_is_not_taken_from_its_file_once_the_process_is_gone)
{
	size_t page = getpagesize();
	pid_t patcher;

	copy_self("code");
	start_tracker();

	uint8_t *code = map_code(3 * page);

	if (!(patcher = fork())) {
		mprotect(code + page, page, PROT_READ | PROT_WRITE);
		code[page]++;
		_exit(mprotect(code + page, page, PROT_READ | PROT_EXEC));
	}
	assert_int_equal(waitpid(patcher, NULL, 0), patcher);
	take_snapshot(patcher, GIB);
	assert_int_equal(status_at(patcher, code, perf_clock_now()), CODE_COPIED);
	assert_int_equal(status_at(patcher, code + page, perf_clock_now()), CODE_GONE);
	munmap(code, 3 * page);
}

static pid_t find_helper(void)
{
	char children[256], name[COMM_SIZE + 1];
	pid_t helper = 0;
	glob_t lists;

	assert_int_equal(glob("/proc/self/task/*/children", 0, NULL, &lists), 0);
	for (size_t i = 0; i < lists.gl_pathc; i++) {
		char *cursor = children;

		if (read_line(children, sizeof(children), "%s", lists.gl_pathv[i]) < 0)
			continue;
		for (pid_t pid; (pid = (pid_t)strtol(cursor, &cursor, 10));)
			if (read_line(name, sizeof(name), "/proc/%d/comm", pid) >= 0 &&
			    streq(name, HELPER_NAME))
				helper = pid;
	}
	globfree(&lists);
	return helper;
}

/* Behind the stopped helper, it would wait until that is replaced. */
TEST(a_snapshot_does_not_wait_for_a_copy_that_it_does_not_need)
{
	pid_t helper;

	scratch_write("blocker", "code", 4);
	copy_self("code");
	start_tracker();
	WAIT_UNTIL((helper = find_helper()));
	kill(helper, SIGSTOP);
	map_briefly("blocker");
	WAIT_UNTIL(figure("copying", "pending"));

	void *code = map_code(1);

	/* The second checks the file again. */
	for (int i = 0; i < 2; i++) {
		take_snapshot_at(getpid(), code, GIB);
		assert_int_equal(status_at(getpid(), code, perf_clock_now()), CODE_COPIED);
	}
	assert_int_equal(figure("copying", "helpers_replaced"), 0);
	WAIT_UNTIL(find_helper() == helper);
	munmap(code, 1);
}

TEST(a_snapshot_during_the_first_scan_has_names_from_the_start)
{
	copy_self("early");
	fork_child("./early", false);
	settings.scan_wait = 0;
	start_tracker();

	uint64_t start = perf_clock_now();

	take_snapshot(child, GIB);
	assert_image(code_of(child, "/early"), CODE_COPIED, "main");
	assert_string_equal(history_comm(taken.history, child, start, NULL) ?: "", "early");
}

static bool is_known(const void *address)
{
	struct region region;

	take_snapshot(getpid(), 0);
	history_find(taken.history, getpid(), (uintptr_t)address, perf_clock_now(), &region);
	return region.mapping && region.doubt == DOUBT_NONE;
}

/* The smallest ring holds fewer than five mappings with a path this long. */
TEST(lost_records_are_admitted_and_a_rescan_ends_the_loss)
{
	char path[PATH_MAX] = "";

	for (size_t length = 0; length < 3500; length += 200) {
		memset(path + length, 'x', 199);
		assert_int_equal(mkdir(path, 0700), 0);
		path[length + 199] = '/';
	}
	path[strlen(path)] = 'f';
	scratch_write(path, "code", 4);
	settings.sideband_ring = 16 * KIB;
	start_tracker();

	uint64_t limit = perf_clock_now() + PATIENCE;

	while (!figure(NULL, "lost_records") && perf_clock_now() < limit)
		for (int i = 0; i < 100; i++)
			map_briefly(path);
	assert_true(figure(NULL, "losses") > 0);
	take_snapshot(0, GIB);
	assert_int_equal(taken.manifest.warning_count, 1);
	assert_non_null(strstr(taken.manifest.warnings[0], "lost"));
	WAIT_UNTIL(is_known(is_known));
}

TEST(the_kernel_has_its_symbols_or_a_warning)
{
	char first[64] = "";

	settings.kernel = true;
	start_tracker();
	take_snapshot(0, GIB);
	if (read_line(first, sizeof(first), "/proc/sys/kernel/kptr_restrict") < 0 || streq(first, "2") ||
	    geteuid())
		assert_int_equal(taken.manifest.warning_count, 1);
	else
		assert_image(code_of(KERNEL_PID, "[kernel]"), CODE_NOT_COPIED, KERNEL_SYMBOL);
}

int main(int argc, char **argv)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		CASE(a_program_deleted_before_the_start_is_copied_with_its_vdso),
		CASE(a_command_is_followed_from_its_exec_to_past_its_exit),
		CASE(a_cache_that_vanishes_is_filled_again),
		CASE(what_is_over_a_limit_is_left_out_and_marked),
		CASE(a_file_written_since_it_was_mapped_is_not_what_ran),
		CASE(a_library_is_unknown_from_the_first_write_on),
		CASE(a_page_that_was_patched_is_not_taken_from_its_file_once_the_process_is_gone),
		CASE(a_snapshot_does_not_wait_for_a_copy_that_it_does_not_need),
		CASE(a_snapshot_during_the_first_scan_has_names_from_the_start),
		CASE(lost_records_are_admitted_and_a_rescan_ends_the_loss),
		CASE(the_kernel_has_its_symbols_or_a_warning),
	};

	tracker_run_helper_if_asked(argc, argv);
	if (argc == 2 && streq(argv[1], "stop"))
		return raise(SIGSTOP);
	perf_clock_init();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
