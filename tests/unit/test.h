/* What every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/base/util.h"

#define TEST(name) static void name(void **state UNUSED)

#define SKIP_BECAUSE(reason) (print_message("# skipping: %s\n", reason), skip())

/* For what qemu-user does not pass on to the kernel, or answers about itself. tests/run is told of it. */
#define SKIP_IF_EMULATED(reason) (getenv("EMULATOR") ? SKIP_BECAUSE(reason) : (void)0)

/* A seeded generator (splitmix64), so that a property test fails the same way every time. */
static inline uint64_t random_next(uint64_t *seed)
{
	uint64_t z = *seed += 0x9e3779b97f4a7c15;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return z ^ z >> 31;
}

static inline uint64_t random_below(uint64_t *seed, uint64_t limit)
{
	return random_next(seed) % limit;
}
