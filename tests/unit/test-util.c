#include "tests/unit/test.h"

#include <sched.h>

#include "common/base/error.h"
#include "common/base/hashmap.h"
#include "common/base/pipeline.h"

TEST(hashmap_agrees_with_an_array)
{
	enum { KEYS = 300 };
	CLEANUP(hashmap_done) struct hashmap map = {0};
	void *model[KEYS] = {0};
	uint64_t seed = 1;

	for (int round = 0; round < 50000; round++) {
		uint64_t key = random_below(&seed, KEYS);

		assert_ptr_equal(hashmap_get(&map, key << 12), model[key]);
		if (random_below(&seed, 2)) {
			model[key] = &model[random_below(&seed, KEYS)];
			assert_int_equal(hashmap_put(&map, key << 12, model[key]), 0);
		} else {
			assert_ptr_equal(hashmap_remove(&map, key << 12), model[key]);
			model[key] = NULL;
		}
	}
}

TEST(values_that_share_a_hash_are_told_apart)
{
	CLEANUP(hashmap_done) struct hashmap map = {0};
	int values[40], *found;

	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < (int)ARRAY_SIZE(values); i++) {
			uint64_t key = UINT64_MAX - i % 3;

			values[i] = i;
			assert_ptr_equal(HASHMAP_FIND(&map, key, found, *found == i),
					 round ? &values[i] : NULL);
			assert_int_equal(hashmap_put(&map, key, &values[i]), 0);
		}
	}
	assert_int_equal(map.count, ARRAY_SIZE(values));
}

TEST(each_layer_adds_its_context_to_an_error)
{
	struct error error = {0};

	assert_int_equal(error_set(&error, -ENOENT, "cannot open %s: %m", "x"), -ENOENT);
	assert_int_equal(error_wrap(&error, -ENOENT, "cpu%d", 3), -ENOENT);
	assert_string_equal(error.text, "cpu3: cannot open x: No such file or directory");
}

static int compare_bytes(const void *a, const void *b)
{
	return COMPARE(*(const uint8_t *)a, *(const uint8_t *)b);
}

TEST(sorting_only_what_is_needed_sorts_all)
{
	for (uint64_t round = 0, seed = 1; round < 2000; round++) {
		uint8_t items[20], expected[20];
		size_t count = random_below(&seed, sizeof(items) + 1),
		       ordered = random_below(&seed, count + 1);

		for (size_t i = 0; i < sizeof(items); i++)
			expected[i] = items[i] = (uint8_t)(i < ordered ? i : random_below(&seed, 25));
		qsort(expected, count, 1, compare_bytes);
		sort_if_needed(items, count, 1, compare_bytes);
		assert_memory_equal(items, expected, sizeof(items));
	}
}

struct squares {
	uint64_t next, end, failing, delivered;
	uint64_t slots[PIPELINE_SLOTS];
};

static int take_number(void *context, size_t slot)
{
	struct squares *squares = context;

	squares->slots[slot] = squares->next;
	return squares->next++ < squares->end;
}

static int square(void *context, size_t slot, size_t thread UNUSED)
{
	struct squares *squares = context;
	uint64_t number = squares->slots[slot];

	if (number % 7 == 0)
		sched_yield();
	squares->slots[slot] = number * number;
	return number == squares->failing ? -EDOM : 0;
}

static int expect_square(void *context, size_t slot)
{
	struct squares *squares = context;
	uint64_t number = squares->delivered++;

	return squares->slots[slot] == number * number ? 0 : -EILSEQ;
}

TEST(a_pipeline_delivers_in_order_and_nothing_after_an_error)
{
	static const struct pipeline_ops ops = {take_number, square, expect_square};

	for (unsigned threads = 1; threads <= PIPELINE_THREADS_MAX + 1; threads++) {
		struct squares whole = {.end = 3000, .failing = UINT64_MAX},
			       cut = {.end = 3000, .failing = 1000};

		assert_int_equal(pipeline_run(threads, &ops, &whole), 0);
		assert_int_equal(whole.delivered, whole.end);
		assert_int_equal(pipeline_run(threads, &ops, &cut), -EDOM);
		assert_in_range(cut.delivered, cut.failing - PIPELINE_SLOTS, cut.failing);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hashmap_agrees_with_an_array),
		cmocka_unit_test(values_that_share_a_hash_are_told_apart),
		cmocka_unit_test(sorting_only_what_is_needed_sorts_all),
		cmocka_unit_test(a_pipeline_delivers_in_order_and_nothing_after_an_error),
		cmocka_unit_test(each_layer_adds_its_context_to_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
