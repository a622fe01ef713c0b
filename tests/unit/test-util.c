#include "tests/unit/test.h"

#include "common/error.h"
#include "common/hashmap.h"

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

TEST(each_layer_adds_its_context_to_an_error)
{
	struct error error = {0};

	assert_int_equal(error_set(&error, -ENOENT, "cannot open %s: %m", "x"), -ENOENT);
	assert_int_equal(error_wrap(&error, -ENOENT, "cpu%d", 3), -ENOENT);
	assert_string_equal(error.text, "cpu3: cannot open x: No such file or directory");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hashmap_agrees_with_an_array),
		cmocka_unit_test(each_layer_adds_its_context_to_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
