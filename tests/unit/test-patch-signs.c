/* A program's code that is reported a second time may have been patched, unless a scan reported it. */
#include "tests/unit/journal-builder.h"

#include "daemon/code/patch-signs.h"

enum { PID = 7, START = 0x10000, SIZE = 0x4000, LATER = 30 };

static void add_program(struct buffer *journal, uint64_t time)
{
	add_map(journal, time, PID, MAP_KIND_FILE, START, SIZE, "/bin/program")->inode = 5;
}

static bool is_suspect_later(struct buffer *journal, uint64_t horizon)
{
	struct region region;

	compact_journal(journal, horizon);

	CLEANUP(history_freep) struct history *history = history_of(journal);

	history_find(history, PID, START, 2 * (uint64_t)LATER, &region);
	assert_non_null(region.mapping);
	return region.mapping && may_be_patched(history, region.mapping->map, true);
}

static void start_program(struct buffer *journal)
{
	add_horizon(journal, 1);
	add_task(journal, JOURNAL_EXEC, 10, PID, PID, "program");
	add_program(journal, 20);
}

static void a_program_that_is_older_than_the_horizon_is_not_suspect(void **state UNUSED)
{
	CLEANUP(buffer_done) struct buffer journal = {0};

	start_program(&journal);
	assert_false(is_suspect_later(&journal, LATER));
}

static void a_program_that_is_made_executable_again_is(void **state UNUSED)
{
	CLEANUP(buffer_done) struct buffer journal = {0};

	start_program(&journal);
	add_program(&journal, LATER);
	assert_true(is_suspect_later(&journal, 1));
}

static void a_program_that_a_scan_lists_again_is_not(void **state UNUSED)
{
	CLEANUP(buffer_done) struct buffer journal = {0};

	start_program(&journal);
	add_task(&journal, JOURNAL_PROCESS, LATER, PID, PID, "program");
	add_program(&journal, LATER);
	assert_false(is_suspect_later(&journal, 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_program_that_is_older_than_the_horizon_is_not_suspect),
		cmocka_unit_test(a_program_that_is_made_executable_again_is),
		cmocka_unit_test(a_program_that_a_scan_lists_again_is_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
