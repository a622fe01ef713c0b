/* A cmocka fixture: the test runs in an empty folder of its own. */
#pragma once

#include <fcntl.h>
#include <ftw.h>

#include "common/base/io.h"
#include "tests/unit/test.h"

static inline int scratch_remove_one(const char *path, const struct stat *status UNUSED, int type UNUSED,
				     struct FTW *position UNUSED)
{
	return remove(path);
}

static inline void scratch_remove(const char *path)
{
	assert_int_equal(nftw(path, scratch_remove_one, 16, FTW_DEPTH | FTW_PHYS), 0);
}

/* An existing file is written in place. */
static inline void scratch_write(const char *path, const void *data, size_t size)
{
	CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0700);

	assert_int_equal(write_all(fd, data, size), 0);
}

static inline int scratch_enter(void **state)
{
	const char *parent = getenv("TMPDIR");
	char *path;

	if (asprintf(&path, "%s/lookback-test-XXXXXX", parent ? parent : "/tmp") < 0)
		return -1;
	*state = path;
	return mkdtemp(path) ? chdir(path) : -1;
}

static inline int scratch_leave(void **state)
{
	scratch_remove(*state);
	free(*state);
	return chdir("/");
}

#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_enter, scratch_leave)
