/* Which files the parser reads. test-config.c has the syntax. */
#include "tests/unit/scratch.h"

#include <sys/stat.h>

#include "common/ini/ini.h"

struct settings {
	uint64_t first, second;
};

static const struct key keys[] = {
	{"First", "1", read_count, offsetof(struct settings, first), .max = 9, .guard = true},
	{"Second", "2", read_count, offsetof(struct settings, second), .max = 9},
	{0},
};

static const struct ini_schema schema = {.default_path = "etc/conf", .section = "Test", .keys = keys};
static struct settings settings;
static struct error error;

static int load(const struct config_origin *origin, bool had_file)
{
	keys_set_defaults(keys, &settings);
	return ini_load(&schema, origin, had_file, &settings, &error);
}

static void save(const char *path, const char *text)
{
	scratch_write(path, text, strlen(text));
}

TEST(the_default_file_may_be_absent_but_not_gone)
{
	const struct config_origin origin = {0};

	assert_int_equal(load(&origin, false), 0);
	assert_int_equal(load(&origin, true), -ENOENT);
	assert_int_equal(symlink("volume", "etc"), 0);
	assert_int_equal(load(&origin, false), -ENOENT);
	assert_int_equal(mkdir("volume", 0700), 0);
	assert_int_equal(load(&origin, false), 0);
	assert_int_equal(symlink("target", "etc/conf"), 0);
	assert_int_equal(load(&origin, false), -ENOENT);
	save("etc/target", "First=5");
	assert_int_equal(load(&origin, false), 1);
	assert_int_equal(settings.first, 5);
}

TEST(a_second_file_adds_to_the_first)
{
	const struct config_origin origin = {{"a", "b"}, .path_count = 2};

	save("a", "First=5\nSecond=6");
	save("b", "Second=7");
	assert_int_equal(load(&origin, false), 2);
	assert_true(settings.first == 5 && settings.second == 7);
	save("b", "\nFirst=4");
	assert_int_equal(load(&origin, false), -EINVAL);
	assert_string_equal(error.text, "b:2: First=4: a:1 sets it too; keep one of them");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(the_default_file_may_be_absent_but_not_gone),
		SCRATCH_TEST(a_second_file_adds_to_the_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
