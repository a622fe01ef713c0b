#include "tests/unit/test.h"

#include <inttypes.h>

#include "client/tty/output.h"

TEST(numbers_read_as_printf_writes_them)
{
	char ours[64], theirs[64];
	uint64_t seed = 1;

	for (int i = 0; i < 10000; i++) {
		uint64_t value = i ? random_next(&seed) >> random_below(&seed, 64) : 0;

		*put_decimal(put_text(put_hex(ours, value), " "), value, 3) = '\0';
		snprintf(theirs, sizeof(theirs), "%" PRIx64 " %03" PRIu64, value, value);
		assert_string_equal(ours, theirs);
	}
}

static void expect_seconds(int64_t nanoseconds, const char *expected)
{
	char text[32];

	*put_seconds(text, nanoseconds) = '\0';
	assert_string_equal(text, expected);
}

TEST(times_have_a_sign_and_nine_decimals)
{
	expect_seconds(0, "+0.000000000");
	expect_seconds(-780000, "-0.000780000");
	expect_seconds(31000000001, "+31.000000001");
	expect_seconds(INT64_MIN, "-9223372036.854775808");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_read_as_printf_writes_them),
		cmocka_unit_test(times_have_a_sign_and_nine_decimals),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
