/* Trimming and the perf export, on traces and names that no recorder here produces. */
#include <glob.h>

#include "tests/unit/pt-fixture.h"
#include "tests/unit/scratch.h"

#include "lib/export/export.h"
#include "lib/export/trim/trim.h"
#include "lib/input/open.h"

enum { LOOP = 0x1000, CHOSEN = 7, OTHER = 8 };

/* nop; jz LOOP; jmp LOOP */
static const uint8_t loop[] = {0x90, 0x74, 0xfd, 0xeb, 0xfb};

struct scene {
	struct fixture fixture;
	struct decoded decoded;
	struct query query;
	struct reader reader;
	struct task_filter tasks;
};

static void open_scene(struct scene *scene)
{
	scene->decoded = decode_fixture(&scene->fixture);
	scene->reader.recording = scene->decoded.recording;
	scene->query = query_all(scene->reader.recording);
	scene->query.tasks = scene->tasks;
	assert_int_equal(symbolizer_new(scene->reader.recording, &scene->reader.symbolizer), 0);
}

static void scene_done(struct scene *scene)
{
	symbolizer_free(scene->reader.symbolizer);
	decoded_done(&scene->decoded);
	fixture_done(&scene->fixture);
}

/* Asserts the trimmed file's flow, as "b" for a branch, "[" where it begins and "|" for a trimmed gap. */
static void assert_trimmed_flow(struct scene *scene, const char *expected)
{
	CLEANUP(snapshot_parts_done) struct snapshot_parts parts = {0};
	CLEANUP(closep) int fd = open("part.lbk", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	CLEANUP(recording_freep) struct recording *trimmed = NULL;
	CLEANUP(flow_freep) struct flow *flow = NULL;
	struct flow_batch batch;
	char text[64] = "";
	size_t length = 0;

	assert_int_equal(trim_recording(&scene->reader, &scene->query, 0, &parts, NULL), 0);
	assert_int_equal(snapshot_write(&parts, fd, NULL), 0);
	assert_int_equal(recording_open("part.lbk", &trimmed, NULL), 0);
	assert_int_equal(flow_open(trimmed, &(struct flow_options){.threads = 1}, &flow, NULL), 0);
	while (flow_next(flow, 0, &batch) > 0) {
		for (const struct flow_event *event = batch.events; event < batch.events + batch.count;
		     event++) {
			assert_true(length + 1 < sizeof(text));
			if (event->kind == FLOW_GAP)
				text[length++] = event->gap.cause == GAP_TRIMMED ? '|' : '!';
			else if (event->kind == FLOW_BEGIN || flow_is_branch(event))
				text[length++] = event->kind == FLOW_BEGIN ? '[' : 'b';
		}
	}
	assert_string_equal(text, expected);
}

static void put_segment(struct fixture *fixture, uint64_t time, const char *outcomes)
{
	put_sync(fixture, time, LOOP);
	put_tnt(fixture, outcomes);
}

TEST(test_segments_left_out_are_a_gap_although_the_flow_would_join)
{
	static const struct task_switch switches[] = {
		{0, 0, {CHOSEN, CHOSEN}}, {1500, 1501, {OTHER, OTHER}}, {3500, 3501, {CHOSEN, CHOSEN}}};
	struct scene scene = {.tasks = {.pids = &(int32_t){CHOSEN}, .pid_count = 1}};

	fixture_init(&scene.fixture);
	scene.fixture.switches = switches;
	scene.fixture.switch_count = ARRAY_SIZE(switches);
	fixture_map(&scene.fixture, 1, KERNEL_PID, LOOP, loop, sizeof(loop), "loop");
	put_segment(&scene.fixture, 1000, "T");
	put_segment(&scene.fixture, 2000, "TTTTT");
	put_segment(&scene.fixture, 3000, "TT");
	put_segment(&scene.fixture, 4000, "T");
	open_scene(&scene);
	assert_trimmed_flow(&scene, "[b|[bbb");
	scene_done(&scene);
}

TEST(test_code_that_was_rewritten_is_not_trusted_for_lack_of_what_refuted_it)
{
	/* 2000: jz 2004; jmp *%rax; 2004: jmp *%rax. Other code was there for the first segment. */
	static const uint8_t generated[] = {0x74, 0x02, 0xff, 0xe0, 0xff, 0xe0}, start[] = {0xff, 0xe0};
	struct scene scene = {0};

	fixture_init(&scene.fixture);
	fixture_map(&scene.fixture, 1, KERNEL_PID, LOOP, start, sizeof(start), NULL);
	fixture_map(&scene.fixture, 1, KERNEL_PID, 0x2000, generated, sizeof(generated), NULL)->flags =
		MAP_FLAG_MUTABLE;
	put_sync(&scene.fixture, 1000, 0x2000);
	put_tnt(&scene.fixture, "TTTTTT");
	put_tnt(&scene.fixture, "TTTTTT");
	put_stop(&scene.fixture, 0x2000);
	put_sync(&scene.fixture, 2000, 0x2000);
	put_tnt(&scene.fixture, "N");
	put_ip(&scene.fixture, ppt_tip, LOOP);
	open_scene(&scene);
	assert_trimmed_flow(&scene, "[![b");
	scene_done(&scene);
}

TEST(test_coresight_fragments_of_other_tasks_are_left_out)
{
	static const struct task_switch switches[] = {{0, 0, {CHOSEN, CHOSEN}}, {1500, 1501, {OTHER, OTHER}}};
	static const struct trace_unit unit;
	struct trace_fragment fragments[] = {{0, 4, 1000, 1400, &unit, {CHOSEN, CHOSEN}, false},
					     {4, 12, 1600, 2000, &unit, {OTHER, OTHER}, false}};
	struct scene scene = {.tasks = {.pids = &(int32_t){CHOSEN}, .pid_count = 1}};
	CLEANUP(snapshot_parts_done) struct snapshot_parts parts = {0};

	fixture_init(&scene.fixture);
	scene.fixture.switches = switches;
	scene.fixture.switch_count = ARRAY_SIZE(switches);
	fixture_map(&scene.fixture, 1, KERNEL_PID, LOOP, loop, sizeof(loop), "loop");
	put_segment(&scene.fixture, 1000, "T");
	open_scene(&scene);

	struct recording_cpu cpu = scene.reader.recording->cpus[0];

	cpu.fragments = fragments;
	cpu.fragment_count = ARRAY_SIZE(fragments);
	assert_int_equal(
		trim_cpu(&(struct trim){&scene.reader, &scene.query, .parts = &parts, .first = TIME_NEVER},
			 &cpu),
		0);
	assert_int_equal(parts.streams[0].of[STREAM_TRACE].size, 4);
	scene_done(&scene);
}

TEST(test_a_break_inside_a_packet_stays_a_gap)
{
	struct scene scene = {0};
	uint64_t *breaks = malloc(sizeof(*breaks));

	assert_non_null(breaks);
	fixture_init(&scene.fixture);
	fixture_map(&scene.fixture, 1, KERNEL_PID, LOOP, loop, sizeof(loop), "loop");
	put_segment(&scene.fixture, 1000, "TT");
	put_tnt(&scene.fixture, "TTTTTTTT");

	size_t whole = scene.fixture.size, torn = whole - 3;

	put_segment(&scene.fixture, 2000, "T");
	memmove(scene.fixture.trace + torn, scene.fixture.trace + whole, scene.fixture.size - whole);
	scene.fixture.size -= whole - torn;
	open_scene(&scene);
	*breaks = torn;
	scene.reader.recording->cpus[0].breaks = breaks;
	scene.reader.recording->cpus[0].break_count = 1;
	assert_trimmed_flow(&scene, "[bb![b");
	scene_done(&scene);
}

static void assert_files(const char *pattern, const char *expected)
{
	char text[512] = "";
	size_t length = 0;
	glob_t found;

	assert_int_equal(glob(pattern, 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++)
		length += snprintf(text + length, sizeof(text) - length, "%s%s", i ? " " : "",
				   found.gl_pathv[i]);
	globfree(&found);
	assert_string_equal(text, expected);
}

static int warnings;

static void count_warning(const char *format UNUSED, ...)
{
	warnings++;
}

TEST(test_perf_gets_no_trace_of_code_that_was_rewritten)
{
	static const uint8_t generated[] = {0x74, 0x02, 0xff, 0xe0, 0xff, 0xe0};
	CLEANUP(buffer_done) struct buffer data = {0};
	struct scene scene = {.reader.options.warn = count_warning};
	struct fixture *fixture = &scene.fixture;
	size_t ends[3];

	fixture_init(fixture);
	fixture_map(fixture, 1, KERNEL_PID, LOOP, loop, sizeof(loop), "loop");
	fixture_map(fixture, 1, KERNEL_PID, 0x2000, generated, sizeof(generated), NULL)->flags =
		MAP_FLAG_MUTABLE;
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		put_sync(fixture, 1000 * (i + 1), i == 1 ? 0x2000 : LOOP);
		put_tnt(fixture, "TTTTTT");
		put_tnt(fixture, "TTTTTT");
		put_stop(fixture, i == 1 ? 0x2000 : LOOP);
		ends[i] = fixture->size;
	}
	open_scene(&scene);
	assert_int_equal(
		export_perf(&(struct export_job){.reader = &scene.reader, .query = &scene.query}, "out"), 0);
	assert_int_equal(read_file_at(AT_FDCWD, "out/data", MIB, &data), 0);
	for (size_t i = 0, start = 0; i < ARRAY_SIZE(ends); start = ends[i++])
		assert_int_equal(memmem(data.data, data.size, fixture->trace + start, ends[i] - start) !=
					 NULL,
				 i != 1);
	assert_int_equal(warnings, 1);
	scene_done(&scene);
}

TEST(test_hostile_names_stay_inside_the_export)
{
	static const char *const paths[] = {"../../escaped", "/a/..", "/", "/bin/-x y\n"};
	static const struct task_switch switches[] = {{0, 0, {CHOSEN, CHOSEN}}};
	CLEANUP(buffer_done) struct buffer kallsyms = {0};
	struct scene scene = {0};
	struct fixture *fixture = &scene.fixture;

	fixture_init(fixture);
	fixture->switches = switches;
	fixture->switch_count = 1;
	fixture_map(fixture, 1, KERNEL_PID, LOOP, loop, sizeof(loop), "a\nb\t[c]");
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		uint64_t address = 0x10000 * (i + 1);
		uint64_t id = fixture_map(fixture, 1, OTHER, address, loop, sizeof(loop), NULL)->code_id;

		add_map(&fixture->journal, 1, CHOSEN, MAP_KIND_FILE, address, sizeof(loop), paths[i])
			->code_id = id;
	}
	put_segment(fixture, 1000, "T");
	open_scene(&scene);

	assert_int_equal(
		export_perf(&(struct export_job){.reader = &scene.reader, .query = &scene.query}, "out"), 0);
	assert_files("*", "out");
	assert_files("out/*", "out/data out/kcore_dir out/symfs");
	assert_files("out/symfs/*/*",
		     "out/symfs/1/escaped out/symfs/2/_. out/symfs/3/anon out/symfs/4/_x_y_");
	assert_int_equal(read_file_at(AT_FDCWD, "out/kcore_dir/kallsyms", KIB, &kallsyms), 0);
	assert_string_equal((const char *)kallsyms.data, "0000000000001000 T a_b_[c]\n");
	scene_done(&scene);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(test_segments_left_out_are_a_gap_although_the_flow_would_join),
		SCRATCH_TEST(test_code_that_was_rewritten_is_not_trusted_for_lack_of_what_refuted_it),
		SCRATCH_TEST(test_coresight_fragments_of_other_tasks_are_left_out),
		SCRATCH_TEST(test_perf_gets_no_trace_of_code_that_was_rewritten),
		SCRATCH_TEST(test_a_break_inside_a_packet_stays_a_gap),
		SCRATCH_TEST(test_hostile_names_stay_inside_the_export),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
