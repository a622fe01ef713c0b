/* The views' exact output, on a file whose trace is small enough to follow by eye. */
#include "tests/unit/journal-builder.h"

#include <sys/mman.h>

#include "client/cli-table.h"
#include "common/base/text.h"
#include "common/format/archive/archive.h"

enum { PID = 7, BASE = 0x4000, TRIGGER = 5000 };

// clang-format off
static const uint8_t program[] = {
	0x90, 0xe8, 0x0a, 0, 0, 0, 0x0f, 0x05, /* main: nop; call leaf; syscall */
	[0x10] = 0x90, 0xc3,                   /* leaf: nop; ret */
};

static const uint8_t trace[] = {
	2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, /* PSB */
	0x19, 0xe8, 0x03, 0, 0, 0, 0, 0, /* TSC 1000 */
	0x99, 0x01, 0x02, 0x23,          /* MODE.Exec 64, PSBEND */
	0x71, 0x00, 0x40, 0, 0, 0, 0,    /* TIP.PGE main */
	0x2d, 0x06, 0x40,                /* TIP main+6 */
	0x01,                            /* TIP.PGD */
	0x19, 0x70, 0x17, 0, 0, 0, 0, 0, /* TSC 6000 */
	0x02, 0xf3,                      /* OVF */
};
// clang-format on

static char path[32];
static int file;

static void add_program(struct archive_writer *writer, const uint8_t *digest)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	CLEANUP(buffer_done) struct buffer image = {0};
	char name[128] = CODE_MEMBER_PREFIX;

	assert_int_equal(object_builder_new(&(struct object_info){0}, &builder), 0);
	assert_int_equal(object_add_extent(builder, EXTENT_CODE, 0, 0, program, sizeof(program)), 0);
	assert_int_equal(object_add_symbol(builder, 0, 8, "main", RANK_GLOBAL), 0);
	assert_int_equal(object_add_symbol(builder, 0x10, 2, "le\naf", RANK_GLOBAL), 0);
	assert_int_equal(object_builder_finish(builder, &image), 0);
	text_hex(name + strlen(name), digest, DIGEST_SIZE);
	assert_int_equal(archive_add(writer, name, image.data, image.size), 0);
}

static void add_manifest(struct archive_writer *writer, size_t events_size)
{
	struct cpu_info cpu = {.cpu = 3, .frozen_at = 7000};
	struct manifest manifest = {
		.host = "db1",
		.kernel_start = 1ULL << 63,
		.trigger = {"signal", "signal", "SIGUSR2", TRIGGER, 86400 * NSEC_PER_SEC},
		.recorder = {.source = "intel_pt", .user = true},
		.trace_format = TRACE_INTEL_PT,
		.pt = {.tsc = true},
		.tsc = {.mult = 1, .reference = 7000},
		.layouts[STREAM_EVENTS] = {.sample_type = PERF_SAMPLE_TID, .sample_id_all = true},
		.cpus = &cpu,
		.cpu_count = 1,
	};

	cpu.streams[STREAM_TRACE] = (struct stream_info){.present = true, .size = sizeof(trace)};
	cpu.streams[STREAM_EVENTS] = (struct stream_info){.present = true, .size = events_size};

	json_auto_t *json = manifest_to_json(&manifest);
	CLEANUP(freep) char *text = json_dumps(json, 0);

	assert_int_equal(archive_add(writer, MANIFEST_MEMBER, text, strlen(text)), 0);
}

static void write_snapshot(bool with_code)
{
	const struct {
		struct perf_event_header header;
		int32_t ids[4];
	} start = {{PERF_RECORD_ITRACE_START, 0, sizeof(start)}, {PID, PID, PID, PID}};
	CLEANUP(archive_writer_freep) struct archive_writer *writer = NULL;
	CLEANUP(buffer_done) struct buffer journal = {0};

	add_horizon(&journal, 10);
	add_task(&journal, JOURNAL_PROCESS, 10, PID, PID, "prog");
	add_map(&journal, 10, PID, MAP_KIND_FILE, BASE, 4096, "/bin/prog")->code_id = 1;
	add_code(&journal, 10, 1, CODE_COPIED)->digest[0] = 1;

	file = memfd_create("snapshot", MFD_CLOEXEC);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	assert_int_equal(archive_writer_new(file, 0, &writer), 0);
	add_manifest(writer, sizeof(start));
	assert_int_equal(archive_add(writer, JOURNAL_MEMBER, journal.data, journal.size), 0);
	assert_int_equal(archive_add(writer, "cpu3/trace", trace, sizeof(trace)), 0);
	assert_int_equal(archive_add(writer, "cpu3/events", &start, sizeof(start)), 0);
	if (with_code)
		add_program(writer, (uint8_t[DIGEST_SIZE]){1});
	assert_int_equal(archive_finish(writer), 0);
}

static const char *run(int expected_status, char **argv)
{
	CLEANUP(closep) int captured = memfd_create("output", MFD_CLOEXEC), saved = dup(STDOUT_FILENO);
	static char text[8192];
	struct cli cli;

#ifndef HAVE_LIBIPT
	SKIP_BECAUSE("this build has no libipt");
#endif
	assert_int_equal(cli_parse(1, argv, &cli), 0);
	fflush(stdout);
	dup2(captured, STDOUT_FILENO);

	int status = cli.command->run(&cli);

	dup2(saved, STDOUT_FILENO);
	assert_int_equal(status, expected_status);
	memset(text, 0, sizeof(text));
	assert_in_range(pread(captured, text, sizeof(text) - 1, 0), 0, sizeof(text) - 2);
	return text;
}

#define RUN(status, ...) run(status, (char *[]){"lookback", __VA_ARGS__, path, NULL})
#define OVERFLOW_LINE "[003] +0.000001000 0 => 0  gap: overflow: the CPU dropped trace packets\n"

static int set_up(void **state UNUSED)
{
	write_snapshot(true);
	return 0;
}

static int tear_down(void **state UNUSED)
{
	return close(file);
}

TEST(branches_are_listed_with_their_names)
{
	const char *expected = "[003] -0.000004000 0 => 4000  prog/7 begin - => main+0x0\n"
			       "[003] -0.000004000 4001 => 4010  prog/7 call main+0x1 => le\\x0aaf+0x0\n"
			       "[003] -0.000004000 4011 => 4006  prog/7 return le\\x0aaf+0x1 => main+0x6\n"
			       "[003] -0.000004000 4006 => 0  prog/7 end main+0x6 => -\n" OVERFLOW_LINE;

	assert_string_equal(RUN(0, "dump", "--branches"), expected);
	assert_string_equal(RUN(0, "--comm=prog", "dump", "--branches", "--pid", "7", "--last", "4us"),
			    expected);
}

TEST(filters_hide_branches_and_never_gaps)
{
	assert_string_equal(RUN(0, "dump", "--branches", "--pid", "8"), OVERFLOW_LINE);
	assert_string_equal(RUN(0, "dump", "--branches", "--comm", "pro"), OVERFLOW_LINE);
	assert_string_equal(RUN(0, "dump", "--branches", "--last", "3us"), OVERFLOW_LINE);
}

TEST(instructions_are_listed_with_their_text)
{
	assert_string_equal(RUN(0, "dump", "--instructions"),
			    "[003] -0.000004000 4000  prog/7 main+0x0  nop\n"
			    "[003] -0.000004000 4001  prog/7 main+0x1  call 0x4010\n"
			    "[003] -0.000004000 4010  prog/7 le\\x0aaf+0x0  nop\n"
			    "[003] -0.000004000 4011  prog/7 le\\x0aaf+0x1  ret\n"
			    "[003] -0.000004000 4006  prog/7 main+0x6  syscall\n" OVERFLOW_LINE);
}

TEST(json_has_one_object_a_line)
{
	assert_non_null(strstr(
		RUN(0, "dump", "--branches", "--json"),
		"\n{\"type\":\"branch\",\"cpu\":3,\"time\":-4000,\"task\":{\"pid\":7,\"tid\":7,\"comm\":"
		"\"prog\"},"
		"\"kind\":\"call\","
		"\"from\":{\"address\":\"0x4001\",\"object\":\"/bin/prog\",\"symbol\":\"main\","
		"\"demangled\":null,\"offset\":1},"
		"\"to\":{\"address\":\"0x4010\",\"object\":\"/bin/"
		"prog\",\"symbol\":\"le\\naf\",\"demangled\":null,\"offset\":0}}\n"));
}

TEST(an_overflow_is_a_gap_and_no_error)
{
	json_auto_t *result = json_loads(RUN(0, "check", "--json"), 0, NULL);
	int instructions, branches, errors, time, error;
	const char *cause;

	assert_int_equal(json_unpack(result, "{s:i, s:i, s:i, s:[{s:s, s:i, s:b}!]}", "instructions",
				     &instructions, "branches", &branches, "errors", &errors, "gaps", "cause",
				     &cause, "time", &time, "error", &error),
			 0);
	assert_int_equal(instructions, 5);
	assert_int_equal(branches, 2);
	assert_int_equal(errors + error, 0);
	assert_int_equal(time, 1000);
	assert_string_equal(cause, "overflow");
}

TEST(show_gives_the_place_at_the_trigger)
{
	assert_string_equal(
		RUN(0, "show"),
		"db1 1970-01-02 00:00:00.000 UTC  SIGUSR2  intel_pt\n"
		"incomplete: trace 4 us (1 gap)\n"
		"recorded only: user code\n"
		"gap: overflow: the CPU dropped trace packets (on cpu3 at 1 us)\n"
		"cpu3      4 us  prog/7  (left the trace at -4 us) (callers unknown) > main > [kernel]\n"
		"\nprivate data: names and paths, programs' code\n");
}

TEST(missing_code_is_damage_and_is_not_walked)
{
	close(file);
	write_snapshot(false);

	const char *output = RUN(1, "check");

	assert_non_null(strstr(output, "\nerror: damaged: the file is damaged, in /bin/prog (on cpu3 at "));
	assert_non_null(strstr(output, "(/bin/prog) is missing\ndamaged: 0 instructions, 0 branches"));
	assert_null(strstr(RUN(1, "dump", "--branches"), "call"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(branches_are_listed_with_their_names, set_up, tear_down),
		cmocka_unit_test_setup_teardown(filters_hide_branches_and_never_gaps, set_up, tear_down),
		cmocka_unit_test_setup_teardown(instructions_are_listed_with_their_text, set_up, tear_down),
		cmocka_unit_test_setup_teardown(json_has_one_object_a_line, set_up, tear_down),
		cmocka_unit_test_setup_teardown(an_overflow_is_a_gap_and_no_error, set_up, tear_down),
		cmocka_unit_test_setup_teardown(show_gives_the_place_at_the_trigger, set_up, tear_down),
		cmocka_unit_test_setup_teardown(missing_code_is_damage_and_is_not_walked, set_up, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
