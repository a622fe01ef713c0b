/* After a seek, a flow gives the batches that it gave before. Given a file, this tests that one instead. */
#include "lib/input/open.h"
#include "tests/unit/pt-random-cpu.h"

enum { FIRST_TSC = 1000000007, SEEKS = 12 };

/* What came after a position. The last of a CPU's is its end, and has no events. */
struct mark {
	struct flow_position position;
	uint64_t digest;
	size_t count;
};

struct marks {
	struct mark *items;
	size_t count, capacity;
};

static void marks_done(struct marks *marks)
{
	free(marks->items);
}

static uint64_t mix(uint64_t digest, uint64_t value)
{
	digest ^= value;
	return random_next(&digest);
}

static uint64_t mix_event(uint64_t digest, const struct flow_event *event)
{
	digest = mix(mix(digest, event->time), event->kind);
	switch (event->kind) {
	case FLOW_TASK:
		return mix(mix(digest, (uint64_t)event->task.pid), (uint64_t)event->task.tid);
	case FLOW_GAP:
		return mix(mix(digest, event->gap.address), event->gap.cause);
	case FLOW_UNFOLLOWED:
		return mix(mix(digest, event->unfollowed.target), event->unfollowed.returns);
	default:
		digest = mix(mix(mix(digest, event->start), event->from), event->to);
		return mix(mix(mix(digest, event->instructions), event->branch), event->flags);
	}
}

static struct mark read_batch(struct flow *flow)
{
	struct mark mark = {.position = flow_tell(flow, 0)};
	struct flow_batch batch;
	int r = flow_next(flow, 0, &batch);

	assert_true(r >= 0);
	for (; r && mark.count < batch.count; mark.count++) {
		assert_true(batch.events[mark.count].time >= mark.position.time);
		mark.digest = mix_event(mark.digest, &batch.events[mark.count]);
	}
	return mark;
}

static struct marks read_all(struct flow *flow)
{
	struct marks marks = {0};

	do {
		assert_int_equal(ARRAY_RESERVE(marks.items, marks.capacity, marks.count + 1), 0);
		marks.items[marks.count] = read_batch(flow);
	} while (marks.items[marks.count++].count);
	return marks;
}

static void assert_same_position(const struct flow_position *a, const struct flow_position *b)
{
	assert_int_equal(a->chunk, b->chunk);
	assert_int_equal(a->batches, b->batches);
	assert_int_equal(a->time, b->time);
}

static void assert_reads(struct flow *flow, const struct mark *first, const struct mark *last)
{
	for (const struct mark *expected = first; expected <= last; expected++) {
		const struct mark mark = read_batch(flow);

		assert_same_position(&mark.position, &expected->position);
		assert_int_equal(mark.count, expected->count);
		assert_int_equal(mark.digest, expected->digest);
	}
}

static struct flow *open_flow(struct recording *recording, struct flow_options options)
{
	struct flow *flow = NULL;

	assert_int_equal(flow_open(recording, &options, &flow, NULL), 0);
	return flow;
}

/* Returns how many batches there are. */
static size_t assert_seeks(struct recording *recording, struct flow_options options)
{
	CLEANUP(flow_freep) struct flow *flow = open_flow(recording, options);
	CLEANUP(marks_done) struct marks marks = read_all(flow);
	const struct mark *end = &marks.items[marks.count - 1];
	uint64_t seed = marks.count + options.threads;

	for (int i = 0; i < SEEKS; i++) {
		const struct mark *first = &marks.items[random_below(&seed, marks.count)];
		const struct mark *last = first + random_below(&seed, (uint64_t)(end - first) + 1) / 2;
		const struct mark *until = first + random_below(&seed, (uint64_t)(end - first) + 1);

		flow_seek(flow, 0, &first->position, i % 3 ? &until->position : NULL);
		if (i % 4)
			assert_reads(flow, first, last);
	}
	/* The last batch may be one that no chunk holds. */
	for (const struct mark *first = end; first >= end - 1; first--) {
		flow_seek(flow, 0, &first->position, NULL);
		assert_reads(flow, first, end);
	}
	flow_seek(flow, 0, &(struct flow_position){0}, NULL);
	assert_reads(flow, marks.items, end);
	return marks.count - 1;
}

static struct decoded record(struct random_run *run, unsigned habits, size_t length, size_t idle_cpus)
{
	random_run(run, habits, habits, FIRST_TSC, length);
	run->fixture.manifest.trigger.time = run->truth[run->count * 9 / 10].tsc;
	run->fixture.idle_cpus = idle_cpus;
	return decode_fixture(&run->fixture);
}

TEST(a_seek_repeats_the_flow_at_any_detail_and_number_of_threads)
{
	/* With many CPUs, a chunk is handed out in several batches. */
	for (size_t idle_cpus = 0; idle_cpus <= 100; idle_cpus += 100) {
		CLEANUP(random_run_done) struct random_run run;
		CLEANUP(decoded_done)
		struct decoded decoded =
			record(&run, HABIT_OVERFLOWS | HABIT_CYC | HABIT_WITHHELD_CODE, 120000, idle_cpus);

		/* A trace that ends before KVM is done with the CPU closes with a gap. */
		decoded.recording->manifest.trigger.time += idle_cpus * NSEC_PER_SEC;
		decoded.recording->manifest.cpus[0].kvm_until = TIME_NEVER;
		for (unsigned i = 0; i < 6; i++)
			assert_true(assert_seeks(decoded.recording,
						 (struct flow_options){.detail = i / 2,
								       .threads = 1 + i % 2 * 3}) > 4);
	}
}

TEST(the_reference_decoder_seeks_too)
{
	CLEANUP(random_run_done) struct random_run run;
	CLEANUP(decoded_done) struct decoded decoded = record(&run, HABIT_OVERFLOWS, 130000, 0);

	assert_true(assert_seeks(decoded.recording, (struct flow_options){.decoder = DECODER_LIBIPT}) > 2);
}

TEST(a_place_between_chunks_holds_for_another_flow_at_another_detail)
{
	CLEANUP(random_run_done) struct random_run run;
	CLEANUP(decoded_done)
	struct decoded decoded =
		record(&run, HABIT_OVERFLOWS | HABIT_ROUTINE | HABIT_WITHHELD_CODE, 200000, 100);
	CLEANUP(flow_freep)
	struct flow *outline = open_flow(decoded.recording, (struct flow_options){.detail = DETAIL_OUTLINE});
	CLEANUP(flow_freep) struct flow *whole = open_flow(decoded.recording, (struct flow_options){0});
	CLEANUP(marks_done) struct marks told = read_all(outline);
	CLEANUP(marks_done) struct marks expected = read_all(whole);
	size_t compared = 0;

	for (const struct mark *a = told.items; a < told.items + told.count; a++) {
		for (const struct mark *b = expected.items; b < expected.items + expected.count; b++) {
			if (a->position.batches || a->position.chunk != b->position.chunk)
				continue;
			flow_seek(whole, 0, &a->position, &a->position);
			assert_reads(whole, b, b);
			compared++;
		}
	}
	assert_true(compared > 4);
}

static const char *path;

TEST(a_seek_repeats_the_flow_of_a_file)
{
	CLEANUP(recording_freep) struct recording *recording = NULL;

	assert_int_equal(recording_open(path, &recording, NULL), 0);
	for (enum flow_detail detail = DETAIL_BRANCHES; detail <= DETAIL_OUTLINE; detail++)
		assert_true(assert_seeks(recording, (struct flow_options){.detail = detail}) > 1);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest of_a_file[] = {cmocka_unit_test(a_seek_repeats_the_flow_of_a_file)};
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_seek_repeats_the_flow_at_any_detail_and_number_of_threads),
		cmocka_unit_test(the_reference_decoder_seeks_too),
		cmocka_unit_test(a_place_between_chunks_holds_for_another_flow_at_another_detail),
	};

	path = argv[1];
	return argc > 1 ? cmocka_run_group_tests(of_a_file, NULL, NULL)
			: cmocka_run_group_tests(tests, NULL, NULL);
}
