#include "tests/unit/journal-builder.h"

#include "lib/input/streams.h"
#include "lib/model/recording.h"

enum { IN = 0, OUT = PERF_RECORD_MISC_SWITCH_OUT, U = TASK_UNKNOWN };

/* One CPU's input. Every task is a process of its own, so one number names it. */
static struct buffer streams[STREAM_KINDS], journal;
static bool wrapped, in_namespace, in_scope;

static void add(enum stream_kind kind, uint32_t type, uint16_t misc, const void *body, size_t size,
		int32_t task, uint64_t time)
{
	struct perf_event_header header = {type, misc, sizeof(header) + size + 16};

	assert_int_equal(buffer_append(&streams[kind], &header, sizeof(header)), 0);
	assert_int_equal(buffer_append(&streams[kind], body, size), 0);
	assert_int_equal(buffer_append(&streams[kind], (int32_t[]){task, task}, 8), 0);
	assert_int_equal(buffer_append(&streams[kind], &time, 8), 0);
}

static void half(uint16_t direction, uint64_t time, int32_t own, int32_t other)
{
	add(STREAM_SWITCHES, PERF_RECORD_SWITCH_CPU_WIDE, direction, (int32_t[]){other, other}, 8, own, time);
}

static void whole(uint64_t time, int32_t previous, int32_t next)
{
	half(OUT, time, previous, next);
	half(IN, time + 5, next, previous);
}

static void lost(uint64_t time)
{
	add(STREAM_SWITCHES, PERF_RECORD_LOST, 0, NULL, 16, 0, time);
}

static void sample(uint64_t time, int32_t task)
{
	add(STREAM_SAMPLES, PERF_RECORD_SAMPLE, 0, NULL, 0, task, time);
}

static struct recording *assemble(void)
{
	struct manifest manifest = {.cpus = calloc(1, sizeof(struct cpu_info)), .cpu_count = 1};
	struct blob *blobs[STREAM_KINDS] = {0};
	struct recording *recording;

	for (enum stream_kind kind = STREAM_EVENTS; kind < STREAM_KINDS; kind++) {
		manifest.layouts[kind] = (struct perf_layout){
			.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME, .sample_id_all = true};
		manifest.cpus[0].streams[kind] =
			(struct stream_info){.present = true, .wrapped = wrapped, .size = streams[kind].size};
		assert_int_equal(blob_from_buffer(&streams[kind], &blobs[kind]), 0);
	}
	manifest.recorder.pid_namespace = in_namespace;
	manifest.recorder.scope = in_scope ? strdup("some") : NULL;
	wrapped = in_namespace = in_scope = false;
	assert_int_equal(recording_new(&manifest, &journal, NULL, &recording), 0);
	assert_int_equal(recording_add_streams(recording, 0, blobs), 0);
	return recording;
}

static void expect(const int64_t (*entries)[3], size_t count, size_t damage)
{
	CLEANUP(recording_freep) struct recording *recording = assemble();
	const struct recording_cpu *cpu = recording->cpus;

	assert_int_equal(recording->damage_count, damage);
	assert_int_equal(cpu->switch_count, count);
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(cpu->switches[i].out_time, entries[i][0]);
		assert_int_equal(cpu->switches[i].in_time, entries[i][1]);
		assert_int_equal(cpu->switches[i].task.tid, entries[i][2]);
	}
}

/* Each entry is {out_time, in_time, task}. */
#define EXPECT_WITH_DAMAGE(damage, ...)                                                                      \
	expect((const int64_t[][3]){__VA_ARGS__}, ARRAY_SIZE(((const int64_t[][3]){__VA_ARGS__})), damage)
#define EXPECT(...) EXPECT_WITH_DAMAGE(0, __VA_ARGS__)

TEST(out_and_in_make_one_switch)
{
	whole(100, 7, 8);
	whole(200, 8, 0);
	EXPECT({0, 0, 7}, {100, 105, 8}, {200, 205, 0});
}

static void preempted(uint64_t time, int32_t previous, int32_t next)
{
	half(OUT | PERF_RECORD_MISC_SWITCH_OUT_PREEMPT, time, previous, next);
	half(IN, time + 5, next, previous);
}

TEST(in_a_pid_namespace_the_id_0_is_busy_or_unknown)
{
	enum { O = TASK_OUTSIDE };

	in_namespace = true;
	whole(100, 7, 0);
	whole(200, 0, 0);
	preempted(300, 0, 0);
	add(STREAM_SAMPLES, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, NULL, 0, 0, 350);
	preempted(400, 0, 0);
	add(STREAM_SAMPLES, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, NULL, 0, 0, 450);
	preempted(500, 0, 7);
	EXPECT({0, 0, 7}, {100, 105, O}, {200, 205, U}, {300, 305, O}, {400, 405, U}, {500, 505, 7});
}

TEST(runs_outside_a_pid_namespace_are_not_one_task)
{
	in_namespace = true;
	for (uint64_t time = 100; time <= 400; time += 100)
		whole(time, 0, 0);
	add(STREAM_SAMPLES, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, NULL, 0, 0, 250);

	CLEANUP(recording_freep) struct recording *recording = assemble();
	const struct recording_cpu *cpu = recording->cpus;

	for (size_t i = 1; i < 4; i++) {
		assert_int_equal(cpu->switches[i].task.tid, TASK_OUTSIDE);
		assert_int_not_equal(cpu->switches[i].task.pid, cpu->switches[i - 1].task.pid);
	}
	assert_int_equal(cpu->samples[0].origin.tid, TASK_OUTSIDE);
}

TEST(nothing_is_known_before_a_wrapped_ring)
{
	wrapped = true;
	half(IN, 105, 8, 7);
	whole(200, 8, 9);
	EXPECT({0, 0, U}, {105, 105, 8}, {200, 205, 9});
}

TEST(an_exiting_task_keeps_its_id)
{
	sample(50, 7);
	whole(100, -1, 8);
	whole(200, -1, 9);
	EXPECT({0, 0, 7}, {100, 105, 8}, {200, 205, 9});
}

TEST(a_task_out_of_scope_is_unknown)
{
	half(OUT, 100, 7, 50);
	half(IN, 300, 7, 51);
	EXPECT({0, 0, 7}, {100, 100, U}, {100, 300, 7});

	add(STREAM_SWITCHES, PERF_RECORD_SWITCH, OUT, NULL, 0, 7, 100);
	add(STREAM_SWITCHES, PERF_RECORD_SWITCH, IN, NULL, 0, 8, 300);
	EXPECT({0, 0, 7}, {100, 100, U}, {100, 300, 8});
}

TEST(a_cgroup_does_not_tell_for_how_long_a_cpu_was_idle)
{
	in_scope = true;
	half(IN, 50, 7, 0);
	half(OUT, 100, 7, 0);
	half(IN, 300, 7, 0);
	whole(400, 7, 8);
	half(OUT, 500, 8, 0);
	EXPECT({0, 0, U}, {0, 50, 7}, {100, 100, U}, {100, 300, 7}, {400, 405, 8}, {500, 500, U});
}

TEST(a_command_runs_from_its_exec_and_until_its_exit)
{
	in_scope = true;
	add_task(&journal, JOURNAL_EXEC, 40, 7, 7, "command");
	add(STREAM_SWITCHES, PERF_RECORD_SWITCH, OUT, NULL, 0, 7, 100);
	add(STREAM_SWITCHES, PERF_RECORD_SWITCH, IN, NULL, 0, 8, 300);
	add_task(&journal, JOURNAL_EXIT, 350, 8, 8, "");
	/* Of this one's end, not even the journal knows. */
	add(STREAM_SWITCHES, PERF_RECORD_SWITCH, IN, NULL, 0, 9, 600);
	add(STREAM_SWITCHES, PERF_RECORD_SWITCH, IN, NULL, 0, 7, 900);
	add_task(&journal, JOURNAL_EXIT, 950, 7, 7, "");
	EXPECT({0, 0, U}, {0, 40, 7}, {100, 100, U}, {100, 300, 8}, {350, 350, U}, {350, 600, U},
	       {600, 900, 7}, {950, 950, U});
}

TEST(a_loss_makes_the_task_unknown)
{
	whole(100, 7, 8);
	lost(500);
	whole(500, 8, 9);
	EXPECT({0, 0, 7}, {100, 105, U}, {500, 505, 9});
}

TEST(a_loss_is_noted_after_the_record_that_ends_it)
{
	whole(100, 7, 8);
	/* In the order of a backward ring. */
	half(OUT, 500, 9, 10);
	lost(500);
	half(IN, 505, 10, 9);
	EXPECT({0, 0, 7}, {100, 105, U}, {500, 505, 10});
}

TEST(a_cpu_that_never_switched_has_the_task_that_others_saw)
{
	add(STREAM_EVENTS, PERF_RECORD_AUX, 0, NULL, 24, 7, 900);
	EXPECT({0, 0, 7});

	sample(100, 8);
	EXPECT({0, 0, 8});

	sample(100, 8);
	sample(200, 9);
	EXPECT({0, 0, U});
}

TEST(nothing_is_known_after_a_broken_record)
{
	whole(100, 7, 8);
	whole(200, 8, 9);
	assert_int_equal(buffer_append(&streams[STREAM_SWITCHES], "\1\0\0\0\0\0\xff\x7f", 8), 0);
	EXPECT_WITH_DAMAGE(1, {0, 0, 7}, {100, 105, 8}, {200, 205, U});
}

TEST(a_switch_counts_once_it_is_complete)
{
	whole(100, 7, 8);
	whole(200, 8, 9);

	CLEANUP(recording_freep) struct recording *recording = assemble();

	assert_int_equal(recording_switch_at(recording->cpus, 0), 0);
	assert_int_equal(recording_switch_at(recording->cpus, 104), 0);
	assert_int_equal(recording_switch_at(recording->cpus, 105), 1);
	assert_int_equal(recording_switch_at(recording->cpus, TIME_NEVER), 2);
}

TEST(any_records_give_a_list_in_time_order)
{
	uint64_t seed = 1;

	for (int round = 0; round < 500; round++) {
		wrapped = random_below(&seed, 2);
		for (uint64_t i = random_below(&seed, 20); i > 0; i--) {
			if (random_below(&seed, 8) == 0)
				lost(random_below(&seed, 1000));
			half(random_below(&seed, 2) ? IN : OUT, random_below(&seed, 1000),
			     (int32_t)random_below(&seed, 4) - 1, (int32_t)random_below(&seed, 4) - 1);
		}

		CLEANUP(recording_freep) struct recording *recording = assemble();
		const struct task_switch *list = recording->cpus->switches;

		assert_int_equal(list[0].in_time, 0);
		for (size_t i = 1; i < recording->cpus->switch_count; i++)
			assert_in_range(list[i].out_time, list[i - 1].in_time, list[i].in_time);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(out_and_in_make_one_switch),
		cmocka_unit_test(nothing_is_known_before_a_wrapped_ring),
		cmocka_unit_test(an_exiting_task_keeps_its_id),
		cmocka_unit_test(a_task_out_of_scope_is_unknown),
		cmocka_unit_test(a_cgroup_does_not_tell_for_how_long_a_cpu_was_idle),
		cmocka_unit_test(a_command_runs_from_its_exec_and_until_its_exit),
		cmocka_unit_test(a_loss_makes_the_task_unknown),
		cmocka_unit_test(a_loss_is_noted_after_the_record_that_ends_it),
		cmocka_unit_test(a_cpu_that_never_switched_has_the_task_that_others_saw),
		cmocka_unit_test(nothing_is_known_after_a_broken_record),
		cmocka_unit_test(a_switch_counts_once_it_is_complete),
		cmocka_unit_test(any_records_give_a_list_in_time_order),
		cmocka_unit_test(in_a_pid_namespace_the_id_0_is_busy_or_unknown),
		cmocka_unit_test(runs_outside_a_pid_namespace_are_not_one_task),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
