#include "tests/unit/test.h"

#include "daemon/rotation.h"

enum { SIZE = 10, FILES_MAX = 64 };

/* A store is a text with a letter for each file, oldest first: requested, crash, and the triggers a and b. */
static const char *reason_of(char letter)
{
	return letter == 'r' ? "request" : letter == 'c' ? KERNEL_CRASH : letter == 'a' ? "auto-a" : "auto-b";
}

static bool strike_out(void *store, const struct snapshot_entry *entry)
{
	((char *)store)[entry->name.sequence] = '.';
	return true;
}

/* After the last file has been written. Returns the store with a dot for each file that went. */
static const char *rotated(const char *before, struct rotation rotation)
{
	static char after[FILES_MAX + 1];
	struct snapshot_entry entries[FILES_MAX];
	struct snapshot_list list = {entries, strlen(before), FILES_MAX};

	for (size_t i = 0; i < list.count; i++) {
		entries[i] = (struct snapshot_entry){.file = "name", .size = SIZE, .allocated = SIZE};
		snapshot_name_init(&entries[i].name, "host", 0, i, reason_of(before[i]));
	}
	snprintf(after, sizeof(after), "%s", before);
	rotation.reason = reason_of(before[list.count - 1]);
	rotation.remove = strike_out;
	rotation.context = after;
	rotation_run(&rotation, &list);
	return after;
}

#define assert_rotated(before, after, ...)                                                                   \
	assert_string_equal(rotated(before, (struct rotation){__VA_ARGS__}), after)

TEST(a_trigger_removes_only_its_own_files)
{
	assert_rotated("rabcaa", "r.bcaa", .share = {2, 0});
	assert_rotated("rabcaa", "r.bc.a", .share = {0, SIZE});
	assert_rotated("rabbcaa", "r.bbc.a", .store = {1, 0});
	assert_rotated("rabbcaa", "r.bbc.a", .lacking = 1000);
	assert_rotated("rbca", "rbca", .store = {1, 1}, .forced = true);
}

TEST(a_request_spares_the_newest_of_each_trigger_unless_the_disk_is_short)
{
	assert_rotated("rabaabr", "r..aabr", .store = {5, 0});
	assert_rotated("rabaabr", "r...abr", .store = {2, 0});
	assert_rotated("rabaabr", "r....br", .lacking = 4 * (uint64_t)SIZE);
	assert_rotated("crarr", "c.a.r", .store = {2, 0});
	assert_rotated("crarr", "....r", .lacking = 1000);
	assert_rotated("rrar", "rr.r", .forced = true);
}

static void keep_only(char *store, const char *letters)
{
	char *out = store;

	for (const char *in = store; *in; in++)
		if (strchr(letters, *in))
			*out++ = *in;
	*out = '\0';
}

static void add_file(char *store, char letter, struct rotation rotation)
{
	char grown[FILES_MAX + 2];

	snprintf(grown, sizeof(grown), "%s%c", store, letter);
	snprintf(store, FILES_MAX + 1, "%s", rotated(grown, rotation));
	keep_only(store, "rcab");
}

TEST(automatic_snapshots_never_change_which_others_are_kept)
{
	unsigned seed = 1;

	for (int round = 0; round < 200; round++) {
		struct rotation rotation = {
			.store = {1 + rand_r(&seed) % 8, SIZE * (uint64_t)(rand_r(&seed) % 8)},
			.share = {1 + rand_r(&seed) % 4, 0}};
		char with[FILES_MAX + 1] = "", without[FILES_MAX + 1] = "", others[FILES_MAX + 1];

		for (int i = 0; i < 50; i++) {
			char letter = "rrcaaab"[rand_r(&seed) % 7];

			add_file(with, letter, rotation);
			if (strchr("rc", letter))
				add_file(without, letter, rotation);
			memcpy(others, with, sizeof(others));
			keep_only(others, "rc");
			assert_string_equal(others, without);
			assert_in_range(strlen(with), 1, rotation.store.max_files + 2);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_trigger_removes_only_its_own_files),
		cmocka_unit_test(a_request_spares_the_newest_of_each_trigger_unless_the_disk_is_short),
		cmocka_unit_test(automatic_snapshots_never_change_which_others_are_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
