/* A journal that is cut to fit MaxSnapshot gives the same answers, or none. */
#include "tests/unit/journal-builder.h"

#include "common/format/archive/archive.h"
#include "daemon/code/journal-budget.h"

enum { PAGE = 4096, PAGES = 4000, PROCESSES = 8, RECORDS = 6000, USES = 100 };
#define KERNEL 0xffffffff81000000

static struct code_use uses[USES];

static void make_journal(struct buffer *journal, uint64_t *seed)
{
	add_horizon(journal, 1);
	add_map(journal, 1, KERNEL_PID, MAP_KIND_KERNEL, KERNEL, MIB, "[kernel]");
	add_task(journal, JOURNAL_PROCESS, 1, 1, 1, "first");
	for (uint64_t time = 2, last = 1; time < RECORDS; time++) {
		int32_t pid = 1 + (int32_t)random_below(seed, last);

		if (time % (RECORDS / PROCESSES) == 0) {
			last++;
			add_fork(journal, time, (int32_t)last, (int32_t)last, pid);
			continue;
		}
		add_map(journal, time, pid, time % 2 ? MAP_KIND_FILE : MAP_KIND_ANONYMOUS,
			PAGE * (1 + random_below(seed, PAGES)), PAGE * (1 + random_below(seed, 8)), "code")
			->inode = time;
	}
	for (size_t i = 0; i < USES; i++) {
		uint64_t time = 2 + random_below(seed, RECORDS - 2);

		uses[i] = (struct code_use){1 + (int32_t)random_below(seed, PROCESSES),
					    PAGE * (1 + random_below(seed, PAGES)),
					    {time, time + 1}};
	}
}

/* The inode, which tells the maps apart; 0 for none. */
static uint64_t map_at(const struct history *history, int32_t pid, uint64_t address, uint64_t time)
{
	struct region region;

	history_find(history, pid, address, time, &region);
	return region.mapping ? region.mapping->map->inode : 0;
}

/* Returns how many uses have lost their mapping. */
static size_t cut_to(uint64_t limit, const char *warning, bool shared)
{
	CLEANUP(buffer_done) struct buffer whole = {0};
	CLEANUP(buffer_done) struct buffer cut = {0};
	CLEANUP(buffer_done) struct buffer frames = {0};
	CLEANUP(manifest_done) struct manifest manifest = {0};
	const struct code_request request = {{1, RECORDS}, uses, USES, .journal_limit = limit};
	uint64_t seed = 12;
	struct region region;
	size_t lost = 0;

	make_journal(&whole, &seed);
	if (shared)
		share_journal(&whole, TIME_NEVER);
	assert_int_equal(buffer_append(&cut, whole.data, whole.size), 0);
	assert_int_equal(journal_fit_budget(&cut, &request, &manifest), 0);
	assert_int_equal(archive_compress(cut.data, cut.size, ARCHIVE_FAST_LEVEL, &frames), 0);
	assert_true(frames.size <= limit);
	assert_int_equal(manifest.warning_count, warning != NULL);
	if (warning)
		assert_non_null(startswith(manifest.warnings[0], warning));

	CLEANUP(history_freep) struct history *before = history_of(&whole);
	CLEANUP(history_freep) struct history *after = history_of(&cut);

	for (size_t i = 0; i < 100000; i++) {
		int32_t pid = 1 + (int32_t)random_below(&seed, PROCESSES);
		uint64_t address = PAGE * random_below(&seed, PAGES),
			 time = random_below(&seed, RECORDS + 100);
		uint64_t found = map_at(after, pid, address, time);

		if (found)
			assert_int_equal(found, map_at(before, pid, address, time));
	}
	for (const struct code_use *use = uses; use < uses + USES; use++)
		if (map_at(after, use->pid, use->address, use->span.from) !=
		    map_at(before, use->pid, use->address, use->span.from)) {
			history_find(after, use->pid, use->address, use->span.from, &region);
			assert_int_not_equal(region.doubt, DOUBT_NONE);
			lost++;
		}
	history_find(after, KERNEL_PID, KERNEL, RECORDS, &region);
	assert_non_null(region.mapping);
	return lost;
}

TEST(what_is_used_goes_last_and_nothing_shows_through)
{
	assert_int_equal(cut_to(MIB, NULL, false), 0);
	assert_int_equal(cut_to(16 * KIB, "mappings that nothing recorded ran in", false), 0);
	assert_true(cut_to(4 * KIB, "mappings of generated code", false) > 0);
	assert_true(cut_to(1500, "the oldest tasks", false) > 0);
	assert_true(cut_to(200, "all tasks", false) > 0);
	assert_int_equal(cut_to(16 * KIB, "mappings that nothing recorded ran in", true), 0);
	assert_true(cut_to(200, "all tasks", true) > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_is_used_goes_last_and_nothing_shows_through)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
