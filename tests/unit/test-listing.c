/* Listings of a flow: what a time filter leaves, and which order a merge of CPUs may claim. */
#include "tests/unit/pt-random-cpu.h"

#include "lib/analysis/listing/flow.h"
#include "lib/analysis/listing/sample-runs.h"
#include "lib/analysis/listing/samples.h"
#include "lib/trace/pt/packets.h"

enum { FIRST_TSC = 1000000007, SWITCHES = 400, TASK = 7 };

struct line {
	struct flow_event event;
	int cpu;
	int32_t tid;
	bool unordered;
	uint64_t true_time;
};

struct lines {
	struct line *items;
	size_t count, capacity;
};

static void lines_done(struct lines *lines)
{
	free(lines->items);
}

static struct lines list(struct recording *recording, const struct query *query, bool by_time,
			 unsigned threads)
{
	struct reader reader = {.recording = recording, .options.threads = threads};
	CLEANUP(flow_listing_freep) struct flow_listing *listing = NULL;
	static struct listing_piece piece;
	struct lines lines = {0};
	int r;

	assert_int_equal(flow_listing_open(&reader, query, (struct flow_listing_options){.by_time = by_time},
					   &listing, NULL),
			 0);
	while ((r = flow_listing_next(listing, &piece, NULL)) > 0) {
		const struct flow_event *event = piece.events;

		assert_int_equal(ARRAY_RESERVE(lines.items, lines.capacity, lines.count + PIECE_EVENTS), 0);
		for (const struct listing_run *run = piece.runs; run < piece.runs + piece.run_count; run++)
			for (size_t i = 0; i < run->count; i++)
				lines.items[lines.count++] = (struct line){
					*event++, run->cpu, run->task.task.tid, run->unordered, 0};
	}
	assert_int_equal(r, 0);
	return lines;
}

static void assert_same(const struct line *a, const struct line *b)
{
	assert_int_equal(a->cpu, b->cpu);
	assert_int_equal(a->tid, b->tid);
	assert_int_equal(a->event.kind, b->event.kind);
	assert_int_equal(a->event.time, b->event.time);
	assert_int_equal(a->event.start, b->event.start);
	assert_int_equal(a->event.from, b->event.from);
}

/* Two tasks take turns. The second CPU has the same switches, the other way round. */
static void switch_tasks(struct random_run *run, struct task_switch switches[static SWITCHES], int cpu)
{
	uint64_t seed = 1, length = run->truth[run->count - 1].tsc - run->truth[0].tsc, time = FIRST_TSC;

	for (size_t i = 0; i < SWITCHES; i++) {
		int32_t tid = TASK + (int32_t)(i + (size_t)cpu) % 2;

		time += 100 + random_below(&seed, 4 * length / SWITCHES) * (i % 100 < 25);
		time += i % 100 == 99 ? length / 8 : 0;
		switches[i] = (struct task_switch){
			.task = {tid, tid}, .out_time = i ? time - 50 : 0, .in_time = i ? time : 0};
	}
	run->fixture.switches = switches;
	run->fixture.switch_count = SWITCHES;
}

static void assert_filters_alike(struct recording *recording, const struct lines *whole, uint64_t *seed)
{
	struct query query = query_all(recording);
	size_t first = random_below(seed, whole->count), count = 0;
	size_t last = MIN(first + random_below(seed, 20000), whole->count - 1);

	query.from = whole->items[first].event.time + random_below(seed, 2);
	query.until = whole->items[last].event.time - random_below(seed, 2);

	CLEANUP(lines_done)
	struct lines some = list(recording, &query, false, 1 + (unsigned)random_below(seed, 3));

	for (const struct line *line = whole->items; line < whole->items + whole->count; line++) {
		if (!query_has_time(&query, line->event.time))
			continue;
		assert_true(count < some.count);
		assert_same(&some.items[count++], line);
	}
	assert_int_equal(count, some.count);
}

TEST(a_time_filter_leaves_what_the_whole_listing_has_then)
{
	static const unsigned habits[] = {HABIT_OVERFLOWS | HABIT_WITHHELD_CODE,
					  HABIT_CYC | HABIT_SIDE_PACKETS};

	for (uint64_t round = 0, seed = 1; round < ARRAY_SIZE(habits); round++) {
		CLEANUP(random_run_done) struct random_run run;
		struct task_switch switches[SWITCHES];

		random_run(&run, round, habits[round], FIRST_TSC, 100000);
		switch_tasks(&run, switches, 0);
		/* For smaller chunks. */
		run.fixture.idle_cpus = 100;

		CLEANUP(decoded_done) struct decoded all = decode_fixture(&run.fixture);
		const struct query query = query_all(all.recording);
		CLEANUP(lines_done) struct lines whole = list(all.recording, &query, false, 1);
		CLEANUP(decoded_done)
		struct decoded late = decode_bytes(&run.fixture, run.fixture.trace, run.fixture.size,
						   (struct flow_options){.from = all.totals.window.until});

		assert_true(late.totals.instructions < all.totals.instructions * 3 / 4);
		for (int i = 0; i < 25; i++)
			assert_filters_alike(all.recording, &whole, &seed);
	}
}

TEST(a_time_that_is_far_ahead_dates_the_chunks_after_it_in_a_filter_too)
{
	CLEANUP(random_run_done) struct random_run run;
	uint64_t seed = 2;

	random_run(&run, 3, 0, FIRST_TSC, 100000);
	run.fixture.idle_cpus = 100;

	/* Into the middle of the first chunk, where only its packets show it. */
	struct fixture *f = &run.fixture;
	size_t size = f->size, psb = pt_find_psb(f->trace, size, 2000);
	CLEANUP(buffer_done) struct buffer trace = {0};

	put_tsc(f, FIRST_TSC + NSEC_PER_SEC);
	put_stop(f, run.program[0].address);
	assert_int_equal(buffer_append(&trace, f->trace, psb), 0);
	assert_int_equal(buffer_append(&trace, f->trace + size, f->size - size), 0);
	assert_int_equal(buffer_append(&trace, f->trace + psb, size - psb), 0);

	CLEANUP(decoded_done)
	struct decoded all = decode_bytes(f, trace.data, trace.size, (struct flow_options){0});
	const struct query query = query_all(all.recording);
	CLEANUP(lines_done) struct lines whole = list(all.recording, &query, false, 1);

	for (int i = 0; i < 5; i++)
		assert_filters_alike(all.recording, &whole, &seed);
}

/* Gives the branches their true times, and returns the first line of the second CPU. */
static struct line *add_truth(struct lines *lines, const struct random_run runs[static 2])
{
	struct line *second = lines->items;
	size_t taken[2] = {0};

	for (struct line *line = lines->items; line < lines->items + lines->count; line++) {
		second += line->cpu == 0;
		if (!flow_is_branch(&line->event))
			continue;

		const struct taken *truth = &runs[line->cpu].branches[taken[line->cpu]++];

		assert_int_equal(line->event.to, truth->to);
		line->true_time = truth->tsc;
	}
	return second;
}

TEST(lines_without_a_mark_are_in_their_true_order)
{
	size_t marked = 0, crossings = 0, inverted = 0;

	for (unsigned round = 0; round < 8; round++) {
		struct task_switch switches[2][SWITCHES];
		struct random_run runs[2];

		for (int cpu = 0; cpu < 2; cpu++) {
			random_run(&runs[cpu], round, round % 4, FIRST_TSC + cpu * (1234 + round), 30000);
			switch_tasks(&runs[cpu], switches[cpu], cpu);
		}
		runs[0].fixture.twin = &runs[1].fixture;
		runs[0].fixture.idle_cpus = round / 4 * 100;

		CLEANUP(decoded_done) struct decoded decoded = decode_fixture(&runs[0].fixture);
		struct query query = query_all(decoded.recording);
		CLEANUP(lines_done) struct lines whole = list(decoded.recording, &query, false, 1);
		const struct line *next[] = {whole.items, add_truth(&whole, runs)}, *sure = NULL,
				  *last = NULL;
		size_t expected = 0;

		query.tasks = (struct task_filter){.pids = &(int32_t){TASK}, .pid_count = 1};

		CLEANUP(lines_done) struct lines merged = list(decoded.recording, &query, true, 2);

		for (size_t i = 0; i < whole.count; i++)
			expected += whole.items[i].tid == TASK;
		assert_int_equal(merged.count, expected);
		for (const struct line *line = merged.items; line < merged.items + merged.count; line++) {
			while (next[line->cpu]->tid != TASK)
				next[line->cpu]++;

			const struct line *known = next[line->cpu]++;

			assert_same(line, known);
			assert_true(line == merged.items || line[-1].event.time <= line->event.time);
			if (!known->true_time)
				continue;
			inverted += last && last->true_time > known->true_time;
			last = known;
			marked += line->unordered;
			if (line->unordered)
				continue;
			assert_true(!sure || sure->true_time <= known->true_time);
			crossings += sure && sure->cpu != known->cpu;
			sure = known;
		}
		random_run_done(&runs[0]);
		random_run_done(&runs[1]);
	}
	assert_true(inverted > 10 && marked > 100 && crossings > 100);
}

static int note_sample(void *context, int cpu, const struct perf_sample *sample,
		       const struct task_name *task UNUSED)
{
	sprintf(strchr(context, '\0'), " %d:%d", cpu, (int)sample->origin.time);
	return 0;
}

TEST(samples_come_cpu_after_cpu_or_by_time)
{
	static struct perf_sample samples[][2] = {{{.origin.time = 4}, {.origin.time = 9}},
						  {{.origin.time = 1}, {.origin.time = 4}},
						  {{.origin.time = 7}, {.origin.time = 8}},
						  {{.origin.time = 2}, {.origin.time = 3}}};
	struct cpu_info infos[ARRAY_SIZE(samples)];
	struct recording_cpu cpus[ARRAY_SIZE(samples)];
	struct recording recording = {.manifest = {.cpus = infos, .cpu_count = ARRAY_SIZE(infos)},
				      .cpus = cpus};
	struct query query = query_all(&recording);
	struct reader reader = {.recording = &recording};
	char by_cpu[64] = "", by_time[64] = "";

	for (size_t i = 0; i < ARRAY_SIZE(samples); i++) {
		infos[i] = (struct cpu_info){.cpu = (int)i};
		cpus[i] = (struct recording_cpu){.info = &infos[i], .samples = samples[i], .sample_count = 2};
	}
	query.from = 2;
	assert_int_equal(
		list_samples(&reader, &query, false, &(struct sample_visitor){by_cpu, note_sample}, NULL), 0);
	assert_int_equal(
		list_samples(&reader, &query, true, &(struct sample_visitor){by_time, note_sample}, NULL), 0);
	assert_string_equal(by_cpu, " 0:4 0:9 1:4 2:7 2:8 3:2 3:3");
	assert_string_equal(by_time, " 3:2 3:3 0:4 1:4 2:7 2:8 0:9");
}

/* Chains are empty, short, or longer than one read of the file. */
static void runs_give_back_their_samples_from_memory_and_from_disk(void **state UNUSED)
{
	enum { RUNS = 3, SAMPLES = 400, CHAIN_MAX = 5000 };
	static struct perf_sample samples[RUNS][SAMPLES];
	static uint64_t addresses[SAMPLES + CHAIN_MAX];
	static const size_t budgets[] = {0, MIB, 64 * MIB};

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
		addresses[i] = i * 0x9e3779b97f4a7c15;
	for (size_t run = 0; run < RUNS; run++)
		for (size_t i = 0; i < SAMPLES; i++)
			samples[run][i] = (struct perf_sample){
				.origin.time = run * SAMPLES + i,
				.chain = &addresses[i],
				.chain_count = i % 50 == run ? CHAIN_MAX : i * (run + 1) % 127};

	for (size_t budget = 0; budget < ARRAY_SIZE(budgets); budget++) {
		CLEANUP(sample_runs_done) struct sample_runs runs = {.budget = budgets[budget], .fd = -1};

		for (size_t run = 0; run < RUNS; run++) {
			const struct recording_cpu cpu = {.info = &(struct cpu_info){0},
							  .samples = samples[run],
							  .sample_count = SAMPLES};

			assert_int_equal(sample_runs_add(&runs, &cpu), 0);
		}
		assert_int_equal(runs.items[0].end > 0, budget == 0);
		assert_int_equal(runs.items[RUNS - 1].end > 0, budget < 2);
		for (size_t i = 0; i < (size_t)RUNS * SAMPLES; i++) {
			const struct perf_sample *got = &runs.items[i % RUNS].sample,
						 *put = &samples[i % RUNS][i / RUNS];

			assert_int_equal(sample_runs_advance(&runs, i % RUNS), 1);
			assert_int_equal(got->origin.time, put->origin.time);
			assert_int_equal(got->chain_count, put->chain_count);
			assert_memory_equal(got->chain, put->chain, put->chain_count * sizeof(*put->chain));
		}
		for (size_t run = 0; run < RUNS; run++)
			assert_int_equal(sample_runs_advance(&runs, run), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_time_filter_leaves_what_the_whole_listing_has_then),
		cmocka_unit_test(a_time_that_is_far_ahead_dates_the_chunks_after_it_in_a_filter_too),
		cmocka_unit_test(lines_without_a_mark_are_in_their_true_order),
		cmocka_unit_test(samples_come_cpu_after_cpu_or_by_time),
		cmocka_unit_test(runs_give_back_their_samples_from_memory_and_from_disk),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
