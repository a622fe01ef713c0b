/* Files that appear whole, on file systems with unnamed files and without. */
#include <glob.h>

#include "common/base/temp-file.h"
#include "tests/unit/scratch.h"

static bool unnamed_files;

int __real_openat(int folder_fd, const char *path, int flags, mode_t mode);
int __wrap_openat(int folder_fd, const char *path, int flags, mode_t mode);
int __wrap_openat(int folder_fd, const char *path, int flags, mode_t mode)
{
	if (unnamed_files || (flags & O_TMPFILE) != O_TMPFILE)
		return __real_openat(folder_fd, path, flags, mode);
	errno = EOPNOTSUPP;
	return -1;
}

static size_t hidden_files(void)
{
	glob_t found = {0};
	size_t count = glob("folder/.lookback-*", 0, NULL, &found) == 0 ? found.gl_pathc : 0;

	globfree(&found);
	return count;
}

static void assert_holds(const char *text)
{
	struct stat status;
	char line[16];

	assert_int_equal(read_line(line, sizeof(line), "folder/file"), 0);
	assert_string_equal(line, text);
	assert_int_equal(stat("folder/file", &status), 0);
	assert_int_equal(status.st_mode & 0777, 0640);
	assert_int_equal(hidden_files(), 0);
}

static int write_by(int (*name)(struct temp_file *file, int folder_fd, const char *path), const char *text)
{
	CLEANUP(temp_file_done) struct temp_file file = TEMP_FILE_INIT;

	assert_int_equal(temp_file_open_for(&file, "folder/file", 0640), 0);
	assert_int_equal(write_all(file.fd, text, strlen(text)), 0);
	assert_int_equal(hidden_files(), !unnamed_files);
	return name ? name(&file, AT_FDCWD, "folder/file") : 0;
}

TEST(a_file_is_whole_or_absent_and_replaces_only_if_asked)
{
	umask(077);
	assert_int_equal(mkdir("folder", 0700), 0);
	for (int kind = 0; kind < 2; kind++) {
		unnamed_files = kind;
		assert_int_equal(write_by(NULL, "dropped"), 0);
		assert_int_equal(access("folder/file", F_OK), -1);
		assert_int_equal(write_by(temp_file_publish, "first"), 0);
		assert_int_equal(write_by(temp_file_publish, "second"), -EEXIST);
		assert_holds("first");
		assert_int_equal(write_by(temp_file_replace, "third"), 0);
		assert_holds("third");

		assert_int_equal(unlink("folder/file"), 0);
		assert_int_equal(mkdir("folder/file", 0700), 0);
		assert_int_equal(write_by(temp_file_replace, "fourth"), -EISDIR);
		assert_int_equal(hidden_files(), 0);
		assert_int_equal(rmdir("folder/file"), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(a_file_is_whole_or_absent_and_replaces_only_if_asked)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
