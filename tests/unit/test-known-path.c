#include "client/selftest/known-path.h"
#include "tests/unit/test.h"

/* The true path with `removed` edges taken out at a place, and others put in. */
static struct path_difference compare_edited(size_t at, size_t removed, const uint8_t *added, size_t count)
{
	CLEANUP(buffer_done) struct buffer expected = {0}, decoded = {0};

	assert_int_equal(path_expect(&expected), 0);
	removed = MIN(removed, expected.size - at);
	assert_int_equal(buffer_append(&decoded, expected.data, at), 0);
	assert_int_equal(buffer_append(&decoded, added, count), 0);
	assert_int_equal(buffer_append(&decoded, expected.data + at + removed, expected.size - at - removed),
			 0);
	return path_compare(&expected, &decoded);
}

TEST(the_path_takes_every_edge_and_equals_itself)
{
	CLEANUP(buffer_done) struct buffer path = {0};

	assert_int_equal(path_expect(&path), 0);
	for (enum edge edge = 0; edge < EDGES; edge++) {
		assert_non_null(memchr(path.data, edge, path.size));
		assert_int_equal(
			edge_find(edge_kind(edge), selftest_edges[edge].from, selftest_edges[edge].to), edge);
		assert_int_equal(edge_find(BRANCH_FAR, selftest_edges[edge].from, selftest_edges[edge].to),
				 EDGE_UNKNOWN);
	}

	struct path_difference found = path_compare(&path, &path);

	assert_int_equal(found.right, path.size);
	assert_int_equal(found.wrong + found.missing, 0);
}

TEST(any_one_edge_that_is_changed_lost_or_added_is_a_difference)
{
	CLEANUP(buffer_done) struct buffer path = {0};
	uint64_t seed = 1;

	assert_int_equal(path_expect(&path), 0);
	for (int i = 0; i < 300; i++) {
		size_t at = random_below(&seed, path.size);
		uint8_t other = (uint8_t)((path.data[at] + 1 + random_below(&seed, EDGES)) % (EDGES + 1));
		struct path_difference changed = compare_edited(at, 1, &other, 1);
		struct path_difference lost = compare_edited(at, 1, NULL, 0),
				       added = compare_edited(at, 0, &other, 1);

		assert_true(path_differs(&changed) && path_differs(&lost) && path_differs(&added));
		assert_int_equal(changed.first, at);
		assert_int_equal(changed.wrong, 1);
		assert_int_equal(changed.missing, 1);
		assert_int_equal(lost.wrong, 0);
		assert_int_equal(lost.missing, 1);
		assert_int_equal(added.wrong, 1);
		assert_int_equal(added.missing, 0);
	}
}

TEST(only_an_excused_gap_may_hide_edges)
{
	uint64_t seed = 2;

	for (int i = 0; i < 300; i++) {
		size_t at = random_below(&seed, 20000), length = 1 + random_below(&seed, 2000);
		struct path_difference excused = compare_edited(at, length, &(uint8_t){EDGE_EXCUSED_GAP}, 1);
		struct path_difference other = compare_edited(at, length, &(uint8_t){EDGE_GAP}, 1);

		assert_false(path_differs(&excused));
		assert_int_equal(excused.missing, length);
		assert_true(path_differs(&other));
		assert_int_equal(other.missing, length);
		assert_int_equal(other.wrong, 0);
	}
}

TEST(a_gap_excuses_no_wrong_edge)
{
	struct path_difference found =
		compare_edited(1000, 50, (uint8_t[]){EDGE_EXCUSED_GAP, EDGE_UNKNOWN}, 2);

	assert_int_equal(found.wrong, 1);
	assert_int_equal(found.excused, 50);
}

TEST(a_path_that_starts_late_or_ends_early_differs)
{
	struct path_difference late = compare_edited(0, 100, NULL, 0),
			       early = compare_edited(100, SIZE_MAX, NULL, 0);

	assert_true(path_differs(&late) && path_differs(&early));
	assert_int_equal(late.missing, 100);
	assert_int_equal(early.right, 100);
	assert_int_equal(early.missing, early.expected - 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_path_takes_every_edge_and_equals_itself),
		cmocka_unit_test(any_one_edge_that_is_changed_lost_or_added_is_a_difference),
		cmocka_unit_test(only_an_excused_gap_may_hide_edges),
		cmocka_unit_test(a_gap_excuses_no_wrong_edge),
		cmocka_unit_test(a_path_that_starts_late_or_ends_early_differs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
