/*
 * With random parts of the code withheld, every branch that is decoded is one that ran, at that time.
 * An argument says over how many branches, for the soak suite.
 */
#include "tests/unit/pt-random-cpu.h"

#include <inttypes.h>

enum { FIRST_TSC = 1000000007, RUN_INSTRUCTIONS = 20000, MTC_TICKS = TSC_PER_CTC << MTC_PERIOD };

static uint64_t branches_wanted = 3000000;

/* How many branches the events hold, if they are the true ones from `first` on; else SIZE_MAX. */
static size_t match(const struct random_run *run, size_t first, const struct flow_event *e,
		    const struct flow_event *end)
{
	/* With CYC, the frequency may be misreported fivefold. */
	uint64_t time_error = (run->fixture.manifest.pt.cyc ? 6 : 3) * (uint64_t)MTC_TICKS;
	size_t next = first;

	for (; e < end; e++) {
		if (!flow_is_branch(e))
			continue;

		const struct taken *taken = &run->branches[next];

		if (next++ == run->branch_count || taken->from != e->from || taken->to != e->to ||
		    taken->tsc + time_error < e->time || taken->tsc > e->time + time_error)
			return SIZE_MAX;
	}
	return next - first;
}

/* What lies between two gaps is an unbroken stretch of the truth, and later than the one before. */
static void assert_only_truth(const struct random_run *run, const struct decoded *decoded, uint64_t seed)
{
	const struct flow_event *start = decoded->events, *last = start + decoded->count;
	size_t next = 0, matched;

	for (const struct flow_event *end; start < last; start = end + 1, next += matched) {
		for (end = start; end < last && end->kind != FLOW_GAP;)
			end++;
		while ((matched = match(run, next, start, end)) == SIZE_MAX)
			if (next++ == run->branch_count)
				fail_msg("seed %" PRIu64 ": a wrong branch after event %td", seed,
					 start - decoded->events);
		if (end < last && gap_is_error(end->gap.cause))
			fail_msg("seed %" PRIu64 ": %s", seed, gap_cause_name(end->gap.cause));
	}
}

TEST(no_branch_is_wrong_where_code_is_withheld)
{
	struct {
		uint64_t ran, decoded;
	} by_deferral[2] = {0};
	uint64_t seed = 0;

	for (; by_deferral[0].ran + by_deferral[1].ran < branches_wanted; seed++) {
		unsigned habits = (unsigned)(seed * 37 % (2 * HABITS)) | HABIT_WITHHELD_CODE;
		CLEANUP(random_run_done) struct random_run run;

		random_run(&run, seed, habits, FIRST_TSC, RUN_INSTRUCTIONS);

		CLEANUP(decoded_done) struct decoded decoded = decode_fixture(&run.fixture);

		assert_only_truth(&run, &decoded, seed);
		by_deferral[!!(habits & HABIT_DEFERRED_TIP)].ran += run.branch_count;
		by_deferral[!!(habits & HABIT_DEFERRED_TIP)].decoded += decoded.totals.branches;
	}
	for (size_t i = 0; i < ARRAY_SIZE(by_deferral); i++) {
		print_message("# %s deferred TIPs: %.1f%% of %" PRIu64 " branches decoded\n",
			      i ? "with" : "without",
			      100.0 * (double)by_deferral[i].decoded / (double)by_deferral[i].ran,
			      by_deferral[i].ran);
		/* A decoder that gave up would have no wrong branch either. */
		assert_true(by_deferral[i].decoded > by_deferral[i].ran / 4);
	}
	print_message("# %" PRIu64 " seeds\n", seed);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(no_branch_is_wrong_where_code_is_withheld)};

	if (argc > 1)
		branches_wanted = strtoull(argv[1], NULL, 10);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
