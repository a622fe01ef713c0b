/* Both decoders, against what a random program really did. */
#include "tests/unit/pt-random-cpu.h"

#include "lib/trace/outline.h"
#include "lib/trace/pt/packets.h"

#define FIRST_TSC 123456789012ULL

/* Asserts that the instructions are the run's from `first` on, and returns the index after the last. */
static size_t assert_truth_from(const struct random_run *run, const struct decoded *decoded, size_t first)
{
	size_t next = first, branches = 0;

	for (const struct flow_event *e = decoded->events; e < decoded->events + decoded->count; e++) {
		uint64_t address = e->start;

		if (e->kind != FLOW_RANGE)
			continue;
		for (uint32_t i = 0; i < e->instructions; i++) {
			assert_true(next < run->count);
			assert_int_equal(address, run->truth[next++].address);
			address += instruction_at(run, address)->size;
		}
		assert_int_equal(address, e->from + e->size);
		if (e->size)
			assert_int_equal(e->branch, instruction_at(run, e->from)->kind);
		branches += flow_is_branch(e);
	}
	assert_int_equal(decoded->totals.instructions, next - first);
	assert_int_equal(decoded->totals.branches, branches);
	return next;
}

static void assert_whole_truth(const struct random_run *run, struct flow_options options)
{
	const struct fixture *f = &run->fixture;
	CLEANUP(decoded_done) struct decoded decoded = decode_bytes(f, f->trace, f->size, options);

	assert_int_equal(count_gaps(&decoded, GAP_NONE), run->overflows);
	assert_int_equal(count_gaps(&decoded, GAP_OVERFLOW), run->overflows);
	assert_int_equal(assert_truth_from(run, &decoded, 0), run->count);
	assert_int_equal(decoded.totals.decoded_bytes, f->size);
}

TEST(every_mix_of_habits_decodes_exactly)
{
	for (unsigned habits = 0; habits < HABITS; habits++) {
		CLEANUP(random_run_done) struct random_run run;

		random_run(&run, habits, habits, FIRST_TSC, 6000);
		assert_whole_truth(&run, (struct flow_options){.threads = 1});
	}
}

TEST(libipt_agrees)
{
	for (unsigned habits = 0; habits < HABIT_RETPOLINES; habits++) {
		CLEANUP(random_run_done) struct random_run run;

		random_run(&run, 1000 + habits, habits, FIRST_TSC, 3000);
		assert_whole_truth(&run, (struct flow_options){.decoder = DECODER_LIBIPT});
		assert_whole_truth(&run, (struct flow_options){.threads = 1});
	}
}

TEST(threads_and_skipping_change_nothing)
{
	CLEANUP(random_run_done) struct random_run run;
	const struct fixture *f = &run.fixture;

	random_run(&run, 7, HABIT_OVERFLOWS | HABIT_CYC | HABIT_RETPOLINES, FIRST_TSC, 200000);
	assert_true(f->size > 300 * KIB);
	assert_whole_truth(&run, (struct flow_options){.threads = 5});

	CLEANUP(decoded_done) struct decoded one = decode_fixture(f);
	CLEANUP(decoded_done)
	struct decoded many = decode_bytes(f, f->trace, f->size, (struct flow_options){.threads = 4});
	CLEANUP(decoded_done)
	struct decoded counted =
		decode_bytes(f, f->trace, f->size, (struct flow_options){.skip_ranges = true});

	assert_int_equal(one.count, many.count);
	for (size_t i = 0; i < one.count; i++) {
		assert_int_equal(one.events[i].kind, many.events[i].kind);
		assert_int_equal(one.events[i].time, many.events[i].time);
	}
	assert_memory_equal(&one.totals, &counted.totals, sizeof(one.totals));
	assert_int_equal(count_gaps(&counted, GAP_NONE), run.overflows);
}

/* The trace fits in one chunk, since each is outlined by itself. */
TEST(call_memos_change_neither_counts_nor_outline)
{
	for (unsigned habits = 0; habits < HABITS; habits += 5) {
		CLEANUP(random_run_done) struct random_run run;
		struct fixture *f = &run.fixture;
		struct perf_sample samples[40] = {0};

		random_run(&run, habits, habits | HABIT_ROUTINE, FIRST_TSC, 10000);
		assert_true(f->size < 32 * KIB);
		f->manifest.trigger.time = run.truth[run.count * 9 / 10].tsc;
		for (f->samples = samples; f->sample_count < ARRAY_SIZE(samples); f->sample_count++)
			samples[f->sample_count].origin.time = run.truth[f->sample_count * 241].tsc;
		assert_whole_truth(&run, (struct flow_options){.threads = 1});

		CLEANUP(decoded_done)
		struct decoded counted =
			decode_bytes(f, f->trace, f->size, (struct flow_options){.skip_ranges = true});
		CLEANUP(decoded_done)
		struct decoded calls =
			decode_bytes(f, f->trace, f->size, (struct flow_options){.detail = DETAIL_CALLS});
		CLEANUP(decoded_done)
		struct decoded outline =
			decode_bytes(f, f->trace, f->size, (struct flow_options){.detail = DETAIL_OUTLINE});
		struct flow_chunk expected = {.events = calls.events, .count = calls.count};

		assert_memory_equal(&counted.totals, &calls.totals, sizeof(calls.totals));
		assert_memory_equal(&outline.totals, &calls.totals, sizeof(calls.totals));
		flow_chunk_outline(&expected, &calls.recording->cpus[0], f->manifest.trigger.time);
		assert_int_equal(outline.count, expected.count);
		assert_memory_equal(outline.events, expected.events,
				    expected.count * sizeof(*expected.events));
	}
}

/* So that an outline does not depend on which thread decodes it. */
TEST(call_memos_leave_the_last_event_of_a_chunk)
{
	CLEANUP(random_run_done) struct random_run run;
	struct fixture *f = &run.fixture;

	random_run(&run, 3, HABIT_ROUTINE, FIRST_TSC, 3000);
	f->manifest.trigger.time = TIME_NEVER - 1;
	for (size_t size = f->size - 200; size < f->size; size++) {
		CLEANUP(decoded_done)
		struct decoded calls =
			decode_bytes(f, f->trace, size, (struct flow_options){.detail = DETAIL_CALLS});
		CLEANUP(decoded_done)
		struct decoded outline =
			decode_bytes(f, f->trace, size, (struct flow_options){.detail = DETAIL_OUTLINE});

		assert_memory_equal(&outline.events[outline.count - 1], &calls.events[calls.count - 1],
				    sizeof(*calls.events));
	}
}

/* Either sign of time_zero, a year of uptime, and a TSC that outgrows the 56 bits of its packet. */
TEST(branches_are_dated_to_an_mtc_period_on_any_clock)
{
	static const struct {
		uint64_t tsc, zero;
	} clocks[] = {
		{FIRST_TSC, 5000000000},
		{FIRST_TSC, (uint64_t)-5000000000},
		{3 * 365 * 86400 * NSEC_PER_SEC, (uint64_t)-77},
		{(1ULL << 56) - 50000, 0},
	};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(clocks); i++) {
		CLEANUP(random_run_done) struct random_run run;
		struct tsc_conversion *conversion = &run.fixture.manifest.tsc;
		size_t next = 0;

		random_run(&run, 3, i % 2 ? HABIT_CYC : 0, clocks[i / 2].tsc, 20000);
		*conversion = (struct tsc_conversion){clocks[i / 2].zero, 715827883, 31, clocks[i / 2].tsc};

		CLEANUP(decoded_done) struct decoded decoded = decode_fixture(&run.fixture);

		assert_int_equal(assert_truth_from(&run, &decoded, 0), run.count);
		for (const struct flow_event *e = decoded.events; e < decoded.events + decoded.count; e++) {
			next += e->kind == FLOW_RANGE ? e->instructions : 0;
			if (e->kind != FLOW_RANGE || e->branch != BRANCH_INDIRECT_JUMP)
				continue;

			uint64_t tsc = run.truth[next - 1].tsc, period = TSC_PER_CTC << MTC_PERIOD;
			uint64_t time =
				conversion->zero + (uint64_t)((long double)tsc * 715827883 / (1U << 31));

			/* With CYC, the fixture's frequency may be misreported threefold or more. */
			assert_in_range(e->time, time - period / 3 - 2, time + (i % 2 ? 2 * period : 2));
		}
	}
}

TEST(a_ring_may_wrap_at_any_byte)
{
	CLEANUP(random_run_done) struct random_run run;
	const struct fixture *f = &run.fixture;

	random_run(&run, 11, HABIT_SIDE_PACKETS | HABIT_CYC | HABIT_LONG_TNT, FIRST_TSC, 1500);
	for (size_t cut = 0; cut <= f->size; cut++) {
		size_t size = f->size - cut, sync = pt_find_psb(f->trace, f->size, cut) - cut;
		CLEANUP(decoded_done)
		struct decoded decoded =
			decode_bytes(f, f->trace + cut, size, (struct flow_options){.threads = 1});

		assert_int_equal(assert_truth_from(&run, &decoded, run.count - decoded.totals.instructions),
				 run.count);
		assert_int_equal(decoded.totals.first_sync, sync);
		assert_int_equal(decoded.totals.decoded_bytes, size - sync);
		assert_int_equal(count_gaps(&decoded, GAP_NO_SYNC), size && sync == size);
		assert_int_equal(count_gaps(&decoded, GAP_NONE), size && sync == size);
	}
}

TEST(a_trace_may_end_at_any_byte)
{
	CLEANUP(random_run_done) struct random_run run;
	size_t most = 0;

	random_run(&run, 12, HABIT_SIDE_PACKETS | HABIT_TRANSACTIONS, FIRST_TSC, 1500);
	for (size_t size = 64; size <= run.fixture.size; size++) {
		CLEANUP(decoded_done)
		struct decoded decoded = decode_bytes(&run.fixture, run.fixture.trace, size,
						      (struct flow_options){.threads = 1});
		size_t count = assert_truth_from(&run, &decoded, 0);

		assert_int_equal(count_gaps(&decoded, GAP_NONE), 0);
		assert_true(count >= most);
		most = count;
	}
	assert_int_equal(most, run.count);
}

TEST(a_ring_that_never_stopped_is_ordered_by_its_timestamps)
{
	enum { RING = 4096 };
	CLEANUP(random_run_done) struct random_run run;
	struct fixture *f = &run.fixture;
	uint8_t ring[RING];

	random_run(&run, 13, 0, FIRST_TSC, 10000);
	for (size_t head = f->size - RING; head < f->size; head += 61) {
		for (size_t i = 0; i < head; i++)
			ring[i % RING] = f->trace[i];

		size_t oldest = pt_find_psb(f->trace, head, head - RING);

		f->unfrozen = false;

		CLEANUP(decoded_done)
		struct decoded rest =
			decode_bytes(f, f->trace + oldest, f->size - oldest, (struct flow_options){0});

		f->unfrozen = true;

		CLEANUP(decoded_done)
		struct decoded decoded = decode_bytes(f, ring, RING, (struct flow_options){0});

		assert_truth_from(&run, &decoded, run.count - rest.totals.instructions);
		assert_true(decoded.totals.decoded_bytes > RING / 2);
		assert_int_equal(count_gaps(&decoded, GAP_NONE), 1);
		assert_int_equal(decoded.events[decoded.count - 1].gap.cause, GAP_UNFROZEN);
	}
}

TEST(a_psb_that_the_writer_had_not_finished_is_not_dated_by_the_lap_before)
{
	CLEANUP(random_run_done) struct random_run run;
	CLEANUP(buffer_done) struct buffer ring = {0};
	struct fixture *f = &run.fixture;

	random_run(&run, 13, 0, FIRST_TSC, 10000);

	size_t oldest = pt_find_psb(f->trace, f->size, f->size / 4);
	size_t newest = pt_find_psb(f->trace, f->size, f->size / 2);
	const uint8_t *psbend = memmem(f->trace + newest, f->size - newest, "\x02\x23", 2);

	assert_non_null(psbend);
	assert_int_equal(buffer_append(&ring, f->trace + newest, psbend - (f->trace + newest)), 0);
	assert_int_equal(buffer_append(&ring, "\x1e\x42", 2), 0); /* two TNTs */
	assert_int_equal(buffer_append(&ring, f->trace + oldest, newest - oldest), 0);
	f->unfrozen = true;

	CLEANUP(decoded_done)
	struct decoded decoded = decode_bytes(f, ring.data, ring.size, (struct flow_options){0});

	assert_true(decoded.totals.decoded_bytes > ring.size / 2);
	assert_int_equal(count_gaps(&decoded, GAP_NONE), 1);
	assert_int_equal(decoded.events[decoded.count - 1].gap.cause, GAP_UNFROZEN);
}

/*
 * Pieces of a trace, repeated elsewhere, bring older timestamps with them. decode_bytes() checks the order.
 */
TEST(time_never_decreases_in_a_spliced_trace)
{
	for (uint64_t round = 0, seed = 1; round < 300; round++) {
		CLEANUP(random_run_done) struct random_run run;
		const struct fixture *f = &run.fixture;

		random_run(&run, round, round % HABITS, FIRST_TSC, 1500);
		for (int i = 0; i < 6; i++) {
			size_t size = 1 + random_below(&seed, MIN(f->size / 2, 120));
			size_t from = random_below(&seed, f->size - size);

			memmove(f->trace + random_below(&seed, f->size - size), f->trace + from, size);
		}

		CLEANUP(decoded_done) struct decoded decoded = decode_fixture(f);

		assert_true(!decoded.count ||
			    decoded.events[decoded.count - 1].time <= decoded.totals.window.until);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_mix_of_habits_decodes_exactly),
		cmocka_unit_test(libipt_agrees),
		cmocka_unit_test(a_psb_that_the_writer_had_not_finished_is_not_dated_by_the_lap_before),
		cmocka_unit_test(time_never_decreases_in_a_spliced_trace),
		cmocka_unit_test(threads_and_skipping_change_nothing),
		cmocka_unit_test(call_memos_change_neither_counts_nor_outline),
		cmocka_unit_test(call_memos_leave_the_last_event_of_a_chunk),
		cmocka_unit_test(branches_are_dated_to_an_mtc_period_on_any_clock),
		cmocka_unit_test(a_ring_may_wrap_at_any_byte),
		cmocka_unit_test(a_trace_may_end_at_any_byte),
		cmocka_unit_test(a_ring_that_never_stopped_is_ordered_by_its_timestamps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
