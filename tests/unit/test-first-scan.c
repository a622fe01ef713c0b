/* The order of a scan that recording has overtaken, and what it may say of the time before. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "daemon/code/first-scan.h"
#include "daemon/sys/clock.h"
#include "tests/unit/test.h"

enum { THREAD = 1 << 24, OTHER_THREAD };

static struct first_scan *scan;
static pid_t sleeper;
static uint64_t began;

/* When the sleeper's records are dated: its own, its mapping's, and those of two more threads. */
static struct {
	uint64_t process, map, thread, other_thread;
} dates;
static size_t visits, own_turn, sleepers_turn;

static void add_task(struct buffer *records, enum journal_type type, int32_t tid)
{
	struct journal_task task = {{type, 0, perf_clock_now()}, sleeper, tid, sleeper, sleeper, "name"};

	assert_int_equal(journal_append(records, &task, sizeof(task), NULL, 0), 0);
}

static void add_map(struct buffer *records)
{
	struct journal_map map = {{JOURNAL_MAP, 0, perf_clock_now()}, sleeper, MAP_KIND_FILE, .size = 1};

	assert_int_equal(journal_append(records, &map, sizeof(map), "file", 5), 0);
}

static int visit(void *context UNUSED, int32_t pid)
{
	CLEANUP(buffer_done) struct buffer records = {0};
	uint64_t *const times[] = {&dates.process, &dates.map, &dates.thread, &dates.other_thread};
	const struct journal_header *record;

	visits++;
	if (pid == getpid())
		own_turn = visits;
	if (pid != sleeper)
		return 0;
	sleepers_turn = visits;
	add_task(&records, JOURNAL_PROCESS, pid);
	add_map(&records);
	add_task(&records, JOURNAL_COMM, THREAD);
	add_task(&records, JOURNAL_COMM, OTHER_THREAD);
	first_scan_backdate(scan, pid, &records);
	for (size_t offset = 0, i = 0; journal_next(records.data, records.size, &offset, &record) > 0;)
		*times[i++] = record->time;
	return 0;
}

static int set_up(void **state UNUSED)
{
	if (!(sleeper = fork())) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		_exit(raise(SIGSTOP));
	}
	waitpid(sleeper, NULL, WUNTRACED);
	visits = 0;
	if (first_scan_new(&scan) < 0)
		return -1;
	first_scan_fall_behind(scan);
	began = perf_clock_now();
	while (perf_clock_now() == began)
		;
	return 0;
}

static int tear_down(void **state UNUSED)
{
	kill(sleeper, SIGKILL);
	waitpid(sleeper, NULL, 0);
	first_scan_free(scan);
	return 0;
}

static size_t holes_from(uint64_t from)
{
	CLEANUP(manifest_done) struct manifest manifest = {0};

	assert_int_equal(first_scan_describe(scan, (struct time_span){from, TIME_NEVER}, &manifest), 0);
	assert_int_equal(manifest.warning_count, manifest.hole_count);
	return manifest.hole_count;
}

static void scan_after(enum journal_type type, int32_t tid)
{
	CLEANUP(buffer_done) struct buffer records = {0};

	if (type == JOURNAL_MAP)
		add_map(&records);
	else
		add_task(&records, type, tid);
	first_scan_notice(scan, &records);
	assert_int_equal(first_scan_run(scan, visit, NULL), 0);
}

TEST(what_is_running_comes_first_and_what_is_unchanged_counts_from_the_start)
{
	assert_int_equal(holes_from(perf_clock_now()), 1);
	scan_after(JOURNAL_EXIT, THREAD);
	assert_true(own_turn < sleepers_turn);
	assert_true(dates.process <= began && dates.map == dates.process && dates.thread == dates.process);
	assert_int_equal(holes_from(began), 0);
}

static void assert_dated_late(void)
{
	assert_true(dates.process > began && dates.map > began && dates.thread > began);
	assert_int_equal(holes_from(began), 1);
	assert_int_equal(holes_from(perf_clock_now()), 0);
}

TEST(a_process_that_has_mapped_code_counts_from_its_scan)
{
	scan_after(JOURNAL_MAP, 0);
	assert_dated_late();
}

TEST(so_does_one_that_has_called_exec)
{
	scan_after(JOURNAL_EXEC, THREAD);
	assert_dated_late();
}

TEST(so_does_one_that_was_renamed)
{
	scan_after(JOURNAL_COMM, sleeper);
	assert_dated_late();
}

TEST(so_do_all_after_a_loss)
{
	first_scan_note_loss(scan);
	scan_after(JOURNAL_EXIT, THREAD);
	assert_dated_late();
}

TEST(a_new_thread_does_not_lend_its_name_to_an_earlier_owner_of_its_id)
{
	scan_after(JOURNAL_FORK, THREAD);
	assert_true(dates.map <= began && dates.other_thread <= began && dates.thread > began);
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		CASE(what_is_running_comes_first_and_what_is_unchanged_counts_from_the_start),
		CASE(a_process_that_has_mapped_code_counts_from_its_scan),
		CASE(so_does_one_that_has_called_exec),
		CASE(so_does_one_that_was_renamed),
		CASE(so_do_all_after_a_loss),
		CASE(a_new_thread_does_not_lend_its_name_to_an_earlier_owner_of_its_id),
	};

	perf_clock_init();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
