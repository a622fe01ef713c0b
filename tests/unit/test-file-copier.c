/* When a file is read whose programs have gone. /dev/shm stands for a mount that can be unmounted. */
#include <elf.h>

#include "daemon/code/tracker.h"
#include "daemon/code/user/file-copier.h"
#include "daemon/sys/clock.h"
#include "tests/unit/scratch.h"
#include "tests/unit/test.h"

static char path[] = "/dev/shm/lookback-test-XXXXXX";

static enum code_status copy_as_mapped_by(struct file_copier *copier, pid_t pid, off_t size)
{
	struct file_query query = {.mappers = {{.pid = pid}}};
	struct file_copy copy;
	struct stat status;

	assert_int_equal(truncate(path, size), 0);
	assert_int_equal(stat(path, &status), 0);
	memcpy(query.path, path, sizeof(path));
	query.identity = (struct file_identity){status.st_dev, status.st_ino, 0};
	file_copier_copy(copier, &query, GIB, &copy);
	return copy.result.status;
}

TEST(a_large_file_is_read_only_for_a_living_program_or_a_snapshot)
{
	SKIP_IF_EMULATED("under qemu-user a program cannot execute itself, as the copying process needs");

	CLEANUP(cache_freep) struct cache *cache = NULL;
	struct file_copier *copier;
	struct helper *helper;

	assert_int_equal(cache_new("cache", (struct cache_limits){.max = GIB}, NULL, NULL, &cache, NULL), 0);
	assert_int_equal(helper_new(&helper), 0);
	assert_int_equal(file_copier_new(helper, cache, &copier), 0);

	/* Only its living mapper can tell that a file which is not ELF is code. */
	assert_int_equal(copy_as_mapped_by(copier, 0, KIB), CODE_GONE);
	scratch_write(path, ELFMAG, SELFMAG);

	assert_int_equal(copy_as_mapped_by(copier, 0, 9 * MIB), CODE_NOT_COPIED);
	helper_hurry(helper, true);
	assert_int_equal(copy_as_mapped_by(copier, 0, 9 * MIB), CODE_COPIED);
	helper_hurry(helper, false);
	assert_int_equal(copy_as_mapped_by(copier, getpid(), 10 * MIB), CODE_COPIED);

	file_copier_free(copier);
	helper_free(helper);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_large_file_is_read_only_for_a_living_program_or_a_snapshot),
	};

	tracker_run_helper_if_asked(argc, argv);
	perf_clock_init();
	close(mkstemp(path));

	int failed = cmocka_run_group_tests(tests, scratch_enter, scratch_leave);

	unlink(path);
	return failed;
}
