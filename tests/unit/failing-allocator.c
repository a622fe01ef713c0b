/*
 * Linked into a copy of `lookback` with --wrap. The first allocation from the Nth distinct chain of callers
 * fails, where N is $FAIL_SITE, and the file `failed` is made. For one thread.
 */
#include <execinfo.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "common/base/util.h"

static bool fails(void)
{
	static void *seen[1024][4];
	static size_t count;
	const char *site = getenv("FAIL_SITE");
	size_t wanted = site ? MIN(strtoul(site, NULL, 10), ARRAY_SIZE(seen)) : 0;
	void *callers[ARRAY_SIZE(seen[0])] = {0};

	if (count >= wanted)
		return false;
	backtrace(callers, ARRAY_SIZE(callers));
	for (size_t i = 0; i < count; i++)
		if (memcmp(seen[i], callers, sizeof(callers)) == 0)
			return false;
	memcpy(seen[count++], callers, sizeof(callers));
	if (count < wanted)
		return false;
	close(creat("failed", 0600));
	errno = ENOMEM;
	return true;
}

#define WRAP(name, failure, parameters, arguments)                                                           \
	void *__real_##name parameters, *__wrap_##name parameters;                                           \
	void *__wrap_##name parameters                                                                       \
	{                                                                                                    \
		return fails() ? (failure) : __real_##name arguments;                                        \
	}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
WRAP(malloc, NULL, (size_t size), (size))
WRAP(calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(reallocarray, NULL, (void *old, size_t count, size_t size), (old, count, size))
WRAP(mmap, MAP_FAILED, (void *at, size_t size, int mode, int flags, int fd, off_t offset),
     (at, size, mode, flags, fd, offset))
WRAP(ZSTD_createDCtx, NULL, (void), ())
// NOLINTEND(bugprone-reserved-identifier)
