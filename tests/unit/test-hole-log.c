#include "tests/unit/test.h"

#include "daemon/rings/hole-log.h"

static bool covers(const struct hole_log *log, uint64_t time)
{
	for (size_t i = 0; i < log->count; i++)
		if (time >= log->holes[i].from && time < log->holes[i].until)
			return true;
	return false;
}

TEST(a_full_log_forgets_no_hole_and_keeps_the_newest_apart)
{
	struct recorded_hole open = {5000, TIME_NEVER, HOLE_ALL_CPUS, KNOWLEDGE_OF_RINGS, HOLE_SUSPEND};
	struct hole_log log = {0};

	hole_log_add(&log, (struct recorded_hole){0, 5, HOLE_OTHER_CPU, KNOWLEDGE_OF_RINGS, HOLE_HOTPLUG});
	hole_log_add(&log, open);
	for (uint64_t time = 10; time <= 1000; time += 10)
		hole_log_add(&log, (struct recorded_hole){time, time + 1, HOLE_ALL_CPUS, KNOWLEDGE_OF_RINGS,
							  HOLE_CGROUP});
	open.until = 5001;
	hole_log_add(&log, open);

	assert_int_equal(log.count, HOLE_LOG_MAX);
	for (uint64_t time = 10; time <= 1000; time += 10)
		assert_true(covers(&log, time));
	assert_true(covers(&log, 5000));
	assert_false(covers(&log, 7) || covers(&log, 995) || covers(&log, 5001));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_log_forgets_no_hole_and_keeps_the_newest_apart)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
