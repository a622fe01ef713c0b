#include "tests/unit/test.h"

#include "daemon/triggers/rate-limit.h"

#define INTERVAL (600 * NSEC_PER_SEC)

static struct rate_limit limit;
static uint64_t now;

static int set_up(void **state UNUSED)
{
	limit = (struct rate_limit){.burst = 3, .interval = INTERVAL, .hold_off = NSEC_PER_MSEC};
	now = 1;
	return 0;
}

static struct rate_verdict crash(uint32_t user, int program)
{
	struct event_origin origin = {.user = user};

	snprintf(origin.program, sizeof(origin.program), "p%d", program);
	return rate_limit_judge(&limit, &origin, now);
}

/* Each of the user's programs crashes that often. Returns how many snapshots that gives. */
static int storm(uint32_t user, int programs, int times)
{
	int fired = 0;

	for (int program = 0; program < programs; program++) {
		for (int i = 0; i < times; i++) {
			now += NSEC_PER_MSEC;
			fired += !crash(user, program).refusal;
		}
	}
	return fired;
}

TEST(a_program_uses_up_only_its_own_burst)
{
	assert_int_equal(storm(1000, 1, 50), 3);
	assert_null(crash(1000, 1).refusal);
	assert_null(crash(0, 0).refusal);
	assert_string_equal(crash(0, 0).refusal, "the snapshot just before");
	assert_int_equal(crash(1000, 0).retry_at, 1 + NSEC_PER_MSEC + INTERVAL);
	now += INTERVAL;
	assert_int_equal(storm(1000, 1, 50), 3);
}

TEST(a_user_and_the_machine_have_larger_bounds)
{
	for (uint32_t user = 1; user <= 3; user++)
		assert_int_equal(storm(user, 2 * ALLOWANCES_MAX, 1), 9);
	assert_int_equal(storm(4, 9, 1), 3);
	assert_string_equal(crash(5, 0).refusal, "the machine's rate limit");
}

TEST(crash_loops_leave_room_for_a_first_crash)
{
	for (uint32_t user = 0; user < 10; user++)
		storm(user, 2, 50);
	assert_null(crash(0, 2).refusal);
}

TEST(an_incident_lasts_until_its_program_has_been_quiet_for_an_hour)
{
	uint64_t first = crash(0, 0).incident;

	assert_int_not_equal(first, 0);
	for (int i = 0; i < 10; i++) {
		now += 5 * INTERVAL;
		assert_int_equal(crash(0, 0).incident, first);
	}
	now += 6 * INTERVAL;
	assert_true(crash(0, 0).incident > first);
}

TEST(one_flood_does_not_keep_another_program_out_of_the_log)
{
	int lines = 0;

	for (int i = 0; i < 1000; i++)
		lines += crash(0, 0).worth_logging;
	assert_int_equal(lines, 10);
	crash(0, 1);
	assert_true(crash(0, 1).worth_logging);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_program_uses_up_only_its_own_burst, set_up),
		cmocka_unit_test_setup(a_user_and_the_machine_have_larger_bounds, set_up),
		cmocka_unit_test_setup(crash_loops_leave_room_for_a_first_crash, set_up),
		cmocka_unit_test_setup(an_incident_lasts_until_its_program_has_been_quiet_for_an_hour,
				       set_up),
		cmocka_unit_test_setup(one_flood_does_not_keep_another_program_out_of_the_log, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
