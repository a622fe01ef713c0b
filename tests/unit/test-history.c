#include "tests/unit/journal-builder.h"

#define JOURNAL(name) CLEANUP(buffer_done) struct buffer name = {0}
#define HISTORY(name, journal)                                                                               \
	CLEANUP(history_freep)                                                                               \
	struct history *name = history_of(journal) /* NOLINT(bugprone-macro-parentheses) */

#define PAGE 4096ULL
#define MUCH_LATER (100 * NSEC_PER_SEC)

static struct region find(const struct history *history, int32_t pid, uint64_t address, uint64_t time)
{
	struct region region;

	history_find(history, pid, address, time, &region);
	return region;
}

static const char *name_at(const struct buffer *journal, int32_t pid, uint64_t address, uint64_t time)
{
	HISTORY(history, journal);
	const struct mapping *mapping = find(history, pid, address, time).mapping;

	return mapping ? mapping->map->name : "";
}

TEST(a_region_ends_only_at_what_changes_it)
{
	JOURNAL(journal);

	add_map(&journal, 10, 1, MAP_KIND_FILE, 100, 100, "a");
	add_map(&journal, 20, 1, MAP_KIND_FILE, 300, 100, "b");
	add_map(&journal, 30, 1, MAP_KIND_FILE, 150, 10, "c");
	add_task(&journal, JOURNAL_EXEC, 40, 1, 1, "new");
	HISTORY(history, &journal);
	struct region whole = find(history, 1, 170, 25), piece = find(history, 1, 170, 30);

	assert_true(whole.start == 100 && whole.end == 200 && whole.span.from == 10 &&
		    whole.span.until == 30);
	assert_true(piece.start == 160 && piece.end == 200 && piece.span.until == 40);
	assert_ptr_equal(whole.mapping, piece.mapping);
	assert_null(find(history, 1, 170, 40).mapping);
}

TEST(only_the_kernel_proper_is_known_before_the_horizon)
{
	JOURNAL(journal);

	add_map(&journal, 5, KERNEL_PID, MAP_KIND_MODULE, 200, 100, "module");
	add_map(&journal, 5, 1, MAP_KIND_FILE, 0, 100, "program");
	add_horizon(&journal, 50);
	add_map(&journal, 60, KERNEL_PID, MAP_KIND_KERNEL, 100, 100, "kernel");
	HISTORY(history, &journal);

	assert_string_equal(name_at(&journal, KERNEL_PID, 150, 10), "kernel");
	assert_int_equal(find(history, KERNEL_PID, 150, 10).doubt, DOUBT_BEFORE_HORIZON);
	assert_int_equal(find(history, KERNEL_PID, 150, 10).span.until, 50);
	assert_string_equal(name_at(&journal, KERNEL_PID, 250, 10), "");
	assert_string_equal(name_at(&journal, 1, 50, 49), "");
	assert_string_equal(name_at(&journal, 1, 50, 50), "program");
}

static int note_name(void *context, const struct mapping *mapping)
{
	*(unsigned *)context |= 1U << (mapping->map->name[0] - 'a');
	return 0;
}

TEST(the_mappings_of_a_span_cross_fork_and_exec)
{
	JOURNAL(journal);
	unsigned seen = 0;

	add_map(&journal, 1, 1, MAP_KIND_FILE, 0, 10, "a: replaced");
	add_map(&journal, 2, 1, MAP_KIND_FILE, 0, 10, "b: inherited");
	add_fork(&journal, 3, 2, 2, 1);
	add_map(&journal, 4, 1, MAP_KIND_FILE, 20, 10, "c: the parent's alone");
	add_task(&journal, JOURNAL_EXEC, 5, 2, 2, "child");
	add_map(&journal, 6, 2, MAP_KIND_FILE, 0, 10, "d: its own");
	add_map(&journal, 7, 2, MAP_KIND_FILE, 0, 10, "e: too late");
	HISTORY(history, &journal);

	assert_int_equal(history_mappings(history, 2, (struct time_span){0, 7}, note_name, &seen), 0);
	assert_int_equal(seen, 1 << 1 | 1 << 3);
}

TEST(pauses_are_ordered_and_replaced)
{
	JOURNAL(journal);
	size_t count;

	add_span(&journal, JOURNAL_PAUSE, 30, TIME_NEVER, 1);
	add_span(&journal, JOURNAL_PAUSE, 30, 35, 0);
	add_span(&journal, JOURNAL_PAUSE, 10, 20, 1);
	add_span(&journal, JOURNAL_PAUSE, 1, 2, 1);
	add_span(&journal, JOURNAL_PAUSE, 30, 40, 1);
	compact_journal(&journal, 15);
	HISTORY(history, &journal);
	const struct time_span *pauses = history_pauses(history, 1, &count);

	assert_int_equal(count, 2);
	assert_true(pauses[0].from == 10 && pauses[0].until == 20 && pauses[1].from == 30 &&
		    pauses[1].until == 40);
}

TEST(damage_costs_only_what_follows_it)
{
	JOURNAL(journal);
	CLEANUP(history_freep) struct history *history = NULL;

	add_map(&journal, 1, 1, MAP_KIND_FILE, 0, 10, "whole");
	memset(add_map(&journal, 2, 1, MAP_KIND_FILE, 0, 10, "endless")->name, 'x', 8);
	assert_int_equal(history_new(journal.data, journal.size, &history), 0);
	assert_true(history_damaged(history));
	assert_string_equal(find(history, 1, 5, 3).mapping->map->name, "whole");
}

TEST(short_processes_leave_nothing_behind)
{
	JOURNAL(journal);

	add_task(&journal, JOURNAL_PROCESS, 1, 1, 1, "shell");
	for (uint64_t i = 1; i <= 200000; i++) {
		int32_t pid = 2 + i % 30000;

		add_fork(&journal, i * 4, pid, pid, 1);
		add_task(&journal, JOURNAL_EXEC, i * 4 + 1, pid, pid, "true");
		add_map(&journal, i * 4 + 2, pid, MAP_KIND_FILE, 0, PAGE, "true")->code_id = 1 + i % 2000;
		add_task(&journal, JOURNAL_EXIT, i * 4 + 3, pid, pid, "");
	}
	for (uint64_t id = 1; id <= 2000; id++)
		add_code(&journal, id, id, CODE_COPIED);
	compact_journal(&journal, NSEC_PER_SEC);
	assert_int_equal(count_records(&journal, JOURNAL_MAP), 30000);
	compact_journal(&journal, MUCH_LATER);
	assert_in_range(journal.size, 1, 200);
}

TEST(children_share_their_parents_maps)
{
	JOURNAL(journal);

	for (uint64_t i = 0; i < 1000; i++)
		add_map(&journal, 1, 1, MAP_KIND_FILE, i * PAGE, PAGE, "library");
	for (int32_t pid = 2; pid < 10002; pid++)
		add_fork(&journal, pid, pid, pid, 1);
	add_task(&journal, JOURNAL_EXIT, 20000, 1, 1, "");
	compact_journal(&journal, MUCH_LATER);
	assert_int_equal(count_records(&journal, JOURNAL_MAP), 1000);
	assert_string_equal(name_at(&journal, 10001, 999 * PAGE, MUCH_LATER), "library");
}

TEST(a_long_line_of_forks_collapses)
{
	enum { LAST = 100000 };
	JOURNAL(journal);

	add_map(&journal, 1, 1, MAP_KIND_FILE, 0, PAGE, "daemon");
	for (int32_t pid = 2; pid <= LAST; pid++) {
		add_fork(&journal, pid, pid, pid, pid - 1);
		add_task(&journal, JOURNAL_EXIT, pid, pid - 1, pid - 1, "");
	}
	compact_journal(&journal, MUCH_LATER);
	assert_int_equal(count_records(&journal, JOURNAL_FORK), 2);
	assert_string_equal(name_at(&journal, LAST, 0, MUCH_LATER), "daemon");
}

TEST(a_jit_keeps_each_version_until_compaction)
{
	enum { PAGES = 5000, CHANGES = 50000 };
	JOURNAL(journal);

	for (uint64_t i = 0; i < CHANGES; i++)
		add_map(&journal, i, 1, MAP_KIND_ANONYMOUS, i * 7 % PAGES * PAGE, PAGE, "//anon");
	HISTORY(history, &journal);
	JOURNAL(compacted);

	for (uint64_t i = 0; i < CHANGES; i++)
		assert_int_equal(
			find(history, 1, i * 7 % PAGES * PAGE, i + PAGES - 1).mapping->map->header.time, i);
	assert_int_equal(history_compact(history, MUCH_LATER, &compacted), 0);
	assert_int_equal(count_records(&compacted, JOURNAL_MAP), PAGES);
}

TEST(of_many_pokes_only_the_last_outside_the_kernel_proper_stay)
{
	enum { POKES = 100000 };
	JOURNAL(journal);

	add_map(&journal, 0, KERNEL_PID, MAP_KIND_KERNEL, 0, PAGE, "kernel");
	add_map(&journal, 0, KERNEL_PID, MAP_KIND_MODULE, PAGE, PAGE, "module");
	for (uint64_t i = 0; i < POKES; i++) {
		add_poke(&journal, i, 14, 4, 4, i % 2 ? "callnop!" : "nop!call");
		add_poke(&journal, i, PAGE + 14, 4, 4, i % 2 ? "callnop!" : "nop!call");
	}
	HISTORY(history, &journal);
	JOURNAL(compacted);

	for (uint64_t i = 0; i < POKES; i++) {
		const struct mapping *kernel = find(history, KERNEL_PID, 14, i).mapping;
		uint8_t bytes[] = "......";
		bool known[6] = {0};

		assert_true(history_patch(history, kernel, i, 13, bytes, known, 6, NULL));
		assert_memory_equal(bytes, i % 2 ? ".nop!." : ".call.", 6);
		assert_false(history_patch(history, kernel, i, 18, bytes, known, 6, NULL));
	}
	assert_int_equal(history_compact(history, MUCH_LATER, &compacted), 0);
	assert_int_equal(count_records(&compacted, JOURNAL_POKE), 1);
}

TEST(a_poke_may_have_been_undone_in_a_loss)
{
	uint8_t bytes[] = "nop!";
	bool known[4] = {0};
	JOURNAL(journal);

	add_map(&journal, 0, KERNEL_PID, MAP_KIND_KERNEL, 0, PAGE, "kernel");
	add_poke(&journal, 10, 14, 4, 4, "nop!call");
	add_span(&journal, JOURNAL_LOST, 20, 30, -1);
	HISTORY(history, &journal);

	assert_false(history_patch(history, find(history, KERNEL_PID, 14, 30).mapping, 30, 14, bytes, known,
				   4, NULL));
	assert_memory_equal(bytes, "nop!", 4);
}

TEST(a_loss_does_not_leak_what_ended_unseen)
{
	JOURNAL(journal);

	add_task(&journal, JOURNAL_PROCESS, 1, 1, 1, "gone");
	add_map(&journal, 1, 1, MAP_KIND_FILE, 0, PAGE, "gone");
	add_map(&journal, 1, KERNEL_PID, MAP_KIND_BPF, 0, PAGE, "gone");
	add_poke(&journal, 2, 0, 1, 1, "ab");
	add_span(&journal, JOURNAL_LOST, 3, 4, -1);
	add_span(&journal, JOURNAL_LOST, 10, 20, -1);
	add_map(&journal, 30, KERNEL_PID, MAP_KIND_BPF, PAGE, PAGE, "unloaded");
	add_unmap(&journal, 31, KERNEL_PID, PAGE, PAGE);
	compact_journal(&journal, 40);
	assert_int_equal(journal.size, sizeof(struct journal_horizon) + sizeof(struct journal_span));
}

TEST(altered_journals_stay_within_bounds_and_compact_to_whole_ones)
{
	static const uint64_t values[] = {0, 1, 2, 7, 48, UINT32_MAX, INT32_MAX, UINT64_MAX - 1, UINT64_MAX};
	uint64_t seed = 1;

	for (int round = 0; round < 20000; round++) {
		JOURNAL(journal);
		JOURNAL(compacted);
		CLEANUP(history_freep) struct history *history = NULL;
		uint64_t time = values[random_below(&seed, ARRAY_SIZE(values))];

		add_task(&journal, JOURNAL_PROCESS, 1, 1, 1, "a");
		add_map(&journal, 1, 1, MAP_KIND_FILE, 0, 9, "a");
		add_fork(&journal, 2, 2, 2, 1);
		add_task(&journal, JOURNAL_EXIT, 2, 1, 1, "");
		add_map(&journal, 1, KERNEL_PID, MAP_KIND_MODULE, 0, 9, "m");
		add_poke(&journal, 2, 1, 2, 2, "abcd");
		add_span(&journal, JOURNAL_LOST, 0, 1, -1);
		for (int i = 0; i < 3; i++)
			memcpy(journal.data + random_below(&seed, journal.size / 4 - 1) * 4,
			       &values[random_below(&seed, ARRAY_SIZE(values))], 4 << random_below(&seed, 2));
		assert_int_equal(history_new(journal.data, journal.size, &history), 0);
		assert_true(find(history, 2, 1, time).span.from <= time);
		assert_int_equal(history_compact(history, time, &compacted), 0);
		history_free(history_of(&compacted));
	}
}

TEST(a_move_of_the_process_comes_on_top_of_a_fork_that_it_overtook)
{
	JOURNAL(journal);

	add_task(&journal, JOURNAL_PROCESS, 1, 7, 7, "server");
	add_fork(&journal, 10, 7, 8, 7);
	add_membership(&journal, MEMBERSHIP_PROCESS, 11, 7, 7, 2);
	add_membership(&journal, MEMBERSHIP_FORK, 12, 7, 8, 1)->ns_pid = 1;
	add_cgroup(&journal, 20, 1, "/old");
	add_cgroup(&journal, 20, 2, "/new");
	HISTORY(history, &journal);
	struct time_span span;

	assert_null(history_membership(history, 8, 9, NULL).cgroup);
	assert_string_equal(history_membership(history, 8, 10, &span).cgroup, "/old");
	assert_true(span.from == 10 && span.until == 11);
	assert_string_equal(history_membership(history, 8, 12, NULL).cgroup, "/new");
	assert_int_equal(history_membership(history, 8, 12, NULL).ns_pid, 1);
}

TEST(a_reused_tid_does_not_keep_the_cgroup)
{
	JOURNAL(journal);

	add_cgroup(&journal, 1, 1, "/old");
	add_membership(&journal, MEMBERSHIP_PROCESS, 1, 7, 7, 1);
	add_fork(&journal, 10, 7, 7, 1);
	HISTORY(history, &journal);

	assert_string_equal(history_membership(history, 7, 9, NULL).cgroup, "/old");
	assert_null(history_membership(history, 7, 10, NULL).cgroup);
}

TEST(compaction_keeps_only_the_cgroups_that_live_threads_are_in)
{
	JOURNAL(journal);

	add_task(&journal, JOURNAL_PROCESS, 1, 1, 1, "init");
	for (int i = 2; i < 100; i++) {
		add_fork(&journal, i, i, i, 1);
		add_cgroup(&journal, i, i, "/job");
		add_membership(&journal, MEMBERSHIP_FORK, i, i, i, i);
		add_task(&journal, JOURNAL_EXIT, i, i, i, "");
		add_cgroup(&journal, i, 1, "/init.scope");
		add_membership(&journal, MEMBERSHIP_PROCESS, i, 1, 1, 1);
	}
	compact_journal(&journal, MUCH_LATER);
	HISTORY(history, &journal);

	assert_int_equal(count_records(&journal, JOURNAL_MEMBERSHIP), 1);
	assert_int_equal(count_records(&journal, JOURNAL_CGROUP), 1);
	assert_string_equal(history_cgroup_path(history, 0), "/init.scope");
	assert_null(history_cgroup_path(history, 1));
}

/* The journal can fill up between a path and the move that it came with. */
TEST(compaction_keeps_a_recent_path_of_a_cgroup_that_had_emptied)
{
	JOURNAL(journal);

	add_task(&journal, JOURNAL_PROCESS, 1, 7, 7, "server");
	add_cgroup(&journal, 1, 1, "/job");
	add_cgroup(&journal, 20, 1, "/job");
	compact_journal(&journal, 10);
	add_membership(&journal, MEMBERSHIP_PROCESS, 20, 7, 7, 1);
	HISTORY(history, &journal);
	const char *path = history_membership(history, 7, 20, NULL).cgroup;

	assert_string_equal(path ?: "unknown", "/job");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_region_ends_only_at_what_changes_it),
		cmocka_unit_test(only_the_kernel_proper_is_known_before_the_horizon),
		cmocka_unit_test(the_mappings_of_a_span_cross_fork_and_exec),
		cmocka_unit_test(pauses_are_ordered_and_replaced),
		cmocka_unit_test(damage_costs_only_what_follows_it),
		cmocka_unit_test(short_processes_leave_nothing_behind),
		cmocka_unit_test(children_share_their_parents_maps),
		cmocka_unit_test(a_long_line_of_forks_collapses),
		cmocka_unit_test(a_jit_keeps_each_version_until_compaction),
		cmocka_unit_test(of_many_pokes_only_the_last_outside_the_kernel_proper_stay),
		cmocka_unit_test(a_poke_may_have_been_undone_in_a_loss),
		cmocka_unit_test(a_loss_does_not_leak_what_ended_unseen),
		cmocka_unit_test(altered_journals_stay_within_bounds_and_compact_to_whole_ones),
		cmocka_unit_test(a_move_of_the_process_comes_on_top_of_a_fork_that_it_overtook),
		cmocka_unit_test(a_reused_tid_does_not_keep_the_cgroup),
		cmocka_unit_test(compaction_keeps_only_the_cgroups_that_live_threads_are_in),
		cmocka_unit_test(compaction_keeps_a_recent_path_of_a_cgroup_that_had_emptied),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
