/* Values to and from text: text.h, parse.h and io.h. */
#include "tests/unit/test.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include "common/base/io.h"
#include "common/base/parse.h"
#include "common/base/text.h"

TEST(hostile_names_stay_text)
{
	json_auto_t *json = text_json("a\n\xff\xc3\xa9");
	char small[6];

	assert_string_equal(TEXT("\033[2J\xc3\xa9\xc2\x9b"), "\\x1b[2J\xc3\xa9\\xc2\\x9b");
	assert_string_equal(TEXT("\xe2\x80\xa8\xc0\x80\xed\xa0"), "\\xe2\\x80\\xa8\\xc0\\x80\\xed\\xa0");
	assert_int_equal(text_escape(small, sizeof(small), "abcd\xc3\xa9"), 4);
	assert_string_equal(json_string_value(json), "a\n\\xff\xc3\xa9");
}

TEST(quantities_have_three_digits)
{
	assert_string_equal(TEXT_SIZE(4 * MIB), "4 MiB");
	assert_string_equal(TEXT_SIZE(1000), "1000 B");
	assert_string_equal(TEXT_SIZE(UINT64_MAX), "16 EiB");
	assert_string_equal(TEXT_DURATION(65800001), "65.8 ms");
	assert_string_equal(TEXT_DURATION(-999999), "-1 ms");
}

TEST(sizes_and_durations_read_as_people_type_them)
{
	static const char *const same[] = {"4194304", "4M", "4m", "4MB", " 4 MiB\r\n", "4096k"};
	static const char *const bad[] = {"", "M", "-4M", "4X", "4M 1", "4.M"};
	uint64_t value;

	for (size_t i = 0; i < ARRAY_SIZE(same); i++) {
		value = 0;
		assert_int_equal(parse_size(same[i], &value), 0);
		assert_int_equal(value, 4 * MIB);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(parse_size(bad[i], &value), -EINVAL);
	assert_int_equal(parse_size("16777216T", &value), -ERANGE);
	assert_int_equal(parse_u64("18446744073709551616", &value), -ERANGE);
	assert_int_equal(parse_duration("5", &value), -EINVAL);
	assert_int_equal(parse_duration("1.5ms", &value), 0);
	assert_int_equal(value, 1500000);
}

TEST(cpu_lists_take_ranges)
{
	struct cpu_mask mask;

	assert_int_equal(parse_cpu_list("0-3, 8 10\n", &mask), 0);
	assert_int_equal(parse_cpu_list("3-1", &mask), -EINVAL);
	assert_int_equal(parse_cpu_list("1,", &mask), -EINVAL);
	assert_int_equal(parse_cpu_list("0-8192", &mask), -ERANGE);
	assert_int_equal(mask.words[0], 0x50f);
}

TEST(files_are_read_within_a_limit)
{
	CLEANUP(buffer_done) struct buffer content = {0};
	char line[16];

	/* Under an emulator the kernel has the emulator's name for this process. */
	assert_int_equal(prctl(PR_SET_NAME, "test-text"), 0);
	assert_int_equal(read_file_at(AT_FDCWD, "/dev/zero", MIB, &content), -EFBIG);
	assert_int_equal(read_line(line, sizeof(line), "/proc/%s/comm", "self"), 0);
	assert_string_equal(line, "test-text");
	assert_int_equal(read_line(line, 4, "/proc/self/comm"), -ENOBUFS);
	assert_int_equal(make_directories("/dev/null/below", 0700), -ENOTDIR);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hostile_names_stay_text),
		cmocka_unit_test(quantities_have_three_digits),
		cmocka_unit_test(sizes_and_durations_read_as_people_type_them),
		cmocka_unit_test(cpu_lists_take_ranges),
		cmocka_unit_test(files_are_read_within_a_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
