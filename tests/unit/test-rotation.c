#include "tests/unit/test.h"

#include <ctype.h>

#include "daemon/snapshot/rotation.h"

enum { SIZE = 10, FILES_MAX = 64 };

/*
 * A store is a text with a letter for each file, oldest first: a request, a named one, a kernel crash, an
 * oops without a note of its incident, and crashes of a server and of a toy. A digit is a crash of another of
 * the toy's user's programs, and a capital is pinned.
 */
static const char *reason_of(char letter)
{
	const char *reasons[] = {"request", "outage", KERNEL_CRASH, "auto-oops"}, *letters = "rnko";

	return strchr(letters, letter) ? reasons[strchr(letters, letter) - letters] : "auto-process-crash";
}

static void strike_out(void *store, const struct ranked_file *file, const char *limit UNUSED)
{
	((char *)store)[file->entry->name.sequence] = '.';
}

static bool is_capital(void *store, const struct snapshot_entry *entry)
{
	return isupper(((char *)store)[entry->name.sequence]);
}

static uint64_t reclaim_nothing(void *store UNUSED, uint64_t least UNUSED, uint64_t most UNUSED)
{
	return 0;
}

/* For the last file, written or else lacking that much room. Returns the store with a dot for each that went.
 */
static const char *rotated(const char *before, struct rotation_limits limits, uint64_t lacking)
{
	static const struct rotation_ops ops = {strike_out, is_capital, reclaim_nothing};
	static char after[FILES_MAX + 1];
	struct snapshot_entry entries[FILES_MAX];
	struct ranked_file files[FILES_MAX];
	struct rotation rotation = {.ops = &ops, .context = after, .files = files, .count = strlen(before)};

	for (size_t i = 0; i < rotation.count; i++) {
		char letter = (char)tolower(before[i]);

		entries[i] = (struct snapshot_entry){.size = SIZE, .allocated = SIZE};
		snapshot_name_init(&entries[i].name, "host", 200 * i, i, reason_of(letter));
		files[i] = (struct ranked_file){.entry = &entries[i]};
		if (!strchr("rnko", letter))
			files[i].incident = (struct incident){(uint64_t)letter, letter != 's'};
	}
	snprintf(after, sizeof(after), "%s", before);
	rotation_rank(&rotation);
	if (lacking)
		rotation_make_room(&rotation, lacking);
	else
		rotation_meet_limits(&rotation, &limits);
	return after;
}

#define assert_rotated(before, after, ...)                                                                   \
	assert_string_equal(rotated(before, (struct rotation_limits){__VA_ARGS__}, 0), after)
#define assert_room_made(before, after, lacking)                                                             \
	assert_string_equal(rotated(before, (struct rotation_limits){0}, lacking), after)

TEST(repeats_go_first_then_requests_then_incidents_then_kernel_crashes)
{
	assert_rotated("ksrsk", "ksr.k", .store = {4, 0});
	assert_rotated("ksrsk", "ks..k", .store = {0, 3 * (uint64_t)SIZE});
	assert_rotated("ksrsk", "k...k", .shortfall = 3 * (uint64_t)SIZE);
	assert_rotated("ksrsk", "....k", .store = {1, 0});
}

TEST(a_snapshot_costs_no_better_one)
{
	assert_rotated("ksr", "ksr", .store = {1, 0});
	assert_rotated("ksrr", "ks.r", .store = {1, 0});
	assert_rotated("rsss", "rs.s", .store = {2, 0});
	assert_room_made("kosr", "kosr", 1);
}

TEST(the_many_of_a_kind_go_before_the_few)
{
	assert_rotated("nssrrrrrr", "nss.rrrrr", .store = {8, 0});
	assert_rotated("s1234567", "s..34567", .share = {6, 0});
	assert_rotated("rstttt", "rst..t", .share = {3, 0});
}

TEST(without_a_note_the_times_tell_the_incidents)
{
	assert_rotated("oo123o4", "o.123o4", .store = {6, 0});
	assert_rotated("o123o4", ".123o4", .store = {5, 0});
}

TEST(nothing_goes_for_a_limit_that_is_out_of_reach)
{
	assert_rotated("kornr", "kornr", .shortfall = 2 * SIZE + 1);
	assert_rotated("kornr", "ko..r", .shortfall = 2 * (uint64_t)SIZE);
	assert_room_made("rrs", "rrs", 2 * SIZE + 1);
	assert_room_made("rrs", "..s", 2 * (uint64_t)SIZE);
}

TEST(the_store_does_not_fill_the_rest_of_a_short_disk)
{
	assert_rotated("korrr", "korrr", .shortfall = 1000, .ceiling = 5 * (uint64_t)SIZE);
	assert_rotated("korrrrrr", "ko.rrrrr", .shortfall = 1000, .ceiling = 5 * (uint64_t)SIZE);
	assert_rotated("ossss", "os..s", .shortfall = 1000, .ceiling = 3 * (uint64_t)SIZE);
	assert_rotated("rs123", "rs123", .shortfall = 1000, .ceiling = 3 * (uint64_t)SIZE);
}

TEST(a_pinned_file_stays_and_no_better_one_goes_for_it)
{
	assert_rotated("sSrsk", "sSr.k", .store = {3, 0});
	assert_room_made("Rrs", "R.s", SIZE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(repeats_go_first_then_requests_then_incidents_then_kernel_crashes),
		cmocka_unit_test(a_snapshot_costs_no_better_one),
		cmocka_unit_test(the_many_of_a_kind_go_before_the_few),
		cmocka_unit_test(without_a_note_the_times_tell_the_incidents),
		cmocka_unit_test(nothing_goes_for_a_limit_that_is_out_of_reach),
		cmocka_unit_test(the_store_does_not_fill_the_rest_of_a_short_disk),
		cmocka_unit_test(a_pinned_file_stays_and_no_better_one_goes_for_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
