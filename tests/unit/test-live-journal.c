#include "common/format/journal/history.h"
#include "daemon/sideband/live-journal.h"
#include "daemon/sys/clock.h"
#include "tests/unit/test.h"

enum { RESIDENT = 7, RESTLESS = 100, ADDRESS = 0x1000 };

static void count_reset(void *context, uint64_t since UNUSED, bool afresh)
{
	__atomic_add_fetch((int *)context, afresh, __ATOMIC_RELAXED);
}

static void add_task(struct live_journal *journal, enum journal_type type, int32_t pid)
{
	struct journal_task task = {{type, sizeof(task), perf_clock_now()}, pid, pid, 0, 0, "task"};

	live_journal_append(journal, &task, sizeof(task));
}

static void add_process(struct live_journal *journal, int32_t pid)
{
	CLEANUP(buffer_done) struct buffer record = {0};

	add_task(journal, JOURNAL_PROCESS, pid);

	struct journal_map map = {
		{JOURNAL_MAP, 0, perf_clock_now()}, pid, MAP_KIND_FILE, .start = ADDRESS, .size = 0x1000};

	assert_int_equal(journal_append(&record, &map, sizeof(map), "/program", sizeof("/program")), 0);
	live_journal_append(journal, record.data, record.size);
}

static bool is_mapped(const void *records, size_t size, int32_t pid)
{
	CLEANUP(history_freep) struct history *history = NULL;
	struct region region;

	assert_int_equal(history_new(records, size, &history), 0);
	assert_false(history_damaged(history));
	history_find(history, pid, ADDRESS, perf_clock_now(), &region);
	return region.mapping != NULL;
}

/* As a crash dump would be read. The next flip but one needs more appends, so the half stays whole. */
static bool area_has(const struct journal_area *area, int32_t pid)
{
	uint64_t state = __atomic_load_n(&area->state, __ATOMIC_ACQUIRE);

	assert_string_equal(area->magic, JOURNAL_AREA_MAGIC);
	assert_true(journal_area_length(state) <= area->half_size);
	return is_mapped((const uint8_t *)area + journal_area_offset(area, journal_area_active(state)),
			 journal_area_length(state), pid);
}

TEST(the_living_outlast_many_compactions)
{
	CLEANUP(live_journal_freep) struct live_journal *journal = NULL;
	struct journal_copy copy = {0};
	int resets = 0;

	assert_int_equal(live_journal_new(LIVE_JOURNAL_MIN, count_reset, &resets, &journal, NULL), 0);
	add_process(journal, RESIDENT);
	add_process(journal, RESIDENT + 1);
	assert_int_equal(live_journal_attach(journal, &copy), 0);
	for (int round = 0; round < 5000; round++) {
		add_process(journal, RESTLESS);
		if (round % 50 == 0)
			assert_true(area_has(live_journal_area(journal), RESIDENT) &&
				    area_has(live_journal_area(journal), RESTLESS));
	}
	add_task(journal, JOURNAL_EXEC, RESIDENT + 1);
	assert_false(area_has(live_journal_area(journal), RESIDENT + 1));
	live_journal_set_code(journal, 1, &(struct code_result){.status = CODE_GONE});
	live_journal_detach(journal, &copy);
	assert_int_equal(resets, 0);

	/* A snapshot that was being collected all the while has lost nothing. */
	assert_true(is_mapped(copy.records.data, copy.records.size, RESIDENT + 1));
	assert_int_equal(copy.later_code.size, sizeof(struct journal_code));
	buffer_done(&copy.records);
	buffer_done(&copy.later_code);
}

TEST(a_present_that_does_not_fit_starts_the_journal_afresh)
{
	CLEANUP(live_journal_freep) struct live_journal *journal = NULL;
	int resets = 0;

	assert_int_equal(live_journal_new(LIVE_JOURNAL_MIN, count_reset, &resets, &journal, NULL), 0);
	for (int32_t pid = RESIDENT; pid < 1000; pid++)
		add_process(journal, pid);
	assert_true(__atomic_load_n(&resets, __ATOMIC_RELAXED) > 0);
	assert_false(area_has(live_journal_area(journal), RESIDENT));

	CLEANUP(buffer_done) struct buffer records = {0};
	CLEANUP(history_freep) struct history *history = NULL;
	struct time_span lost;

	assert_int_equal(live_journal_present(journal, &records), 0);
	assert_int_equal(history_new(records.data, records.size, &history), 0);
	assert_true(history_loss(history, 0, &lost) && lost.until == TIME_NEVER);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_living_outlast_many_compactions),
		cmocka_unit_test(a_present_that_does_not_fit_starts_the_journal_afresh),
	};

	perf_clock_init();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
