/* A build without libipt: what reads Intel PT is refused with the cause, and nothing else is. */
#include <sys/mman.h>

#include "client/cli-table.h"
#include "common/format/snapshot-parts.h"
#include "tests/unit/scratch.h"

#define CAUSE "cannot decode Intel PT: this lookback was built without libipt\n"
#define PSB "\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82"

static void write_snapshot(enum trace_format format)
{
	CLEANUP(snapshot_parts_done)
	struct snapshot_parts parts = {.manifest = {.trace_format = format,
						    .trigger.time = 200,
						    .layouts[STREAM_SAMPLES].sample_type = PERF_SAMPLE_IP |
											   PERF_SAMPLE_TID |
											   PERF_SAMPLE_TIME}};
	CLEANUP(closep) int fd = open("in", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	const struct {
		struct perf_event_header header;
		uint64_t ip;
		int32_t pid, tid;
		uint64_t time;
	} sample = {{PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, sizeof(sample)}, 0x1234, 7, 7, 100};
	struct snapshot_streams streams = {0};

	if (format == TRACE_INTEL_PT)
		assert_int_equal(buffer_append(&streams.of[STREAM_TRACE], PSB, strlen(PSB)), 0);
	assert_int_equal(buffer_append(&streams.of[STREAM_SAMPLES], &sample, sizeof(sample)), 0);
	assert_int_equal(snapshot_add_cpu(&parts, &(struct cpu_info){0}, &streams), 0);
	assert_int_equal(snapshot_write(&parts, fd, NULL), 0);
}

/* Returns what the command wrote to both outputs. */
static const char *run(int expected_status, char **argv)
{
	CLEANUP(closep) int captured = memfd_create("output", MFD_CLOEXEC);
	CLEANUP(closep) int out = dup(STDOUT_FILENO);
	CLEANUP(closep) int err = dup(STDERR_FILENO);
	static char text[8192];
	struct cli cli;

	assert_int_equal(cli_parse(1, argv, &cli), 0);
	fflush(stdout);
	dup2(captured, STDOUT_FILENO);
	dup2(captured, STDERR_FILENO);

	int status = cli.command->run(&cli);

	dup2(out, STDOUT_FILENO);
	dup2(err, STDERR_FILENO);
	memset(text, 0, sizeof(text));
	assert_in_range(pread(captured, text, sizeof(text) - 1, 0), 0, sizeof(text) - 2);
	if (status != expected_status)
		fail_msg("%s ended with status %d: %s", argv[1], status, text);
	return text;
}

#define RUN(status, ...) run(status, (char *[]){"lookback", __VA_ARGS__, NULL})

static void assert_refusal(const char *output)
{
	if (!strstr(output, CAUSE))
		fail_msg("the cause is not in: %s", output);
	assert_int_equal(access("out", F_OK), -1);
}

TEST(commands_that_read_the_trace_name_the_cause)
{
	write_snapshot(TRACE_INTEL_PT);
	assert_refusal(RUN(1, "show", "in"));
	assert_refusal(RUN(1, "check", "in"));
	assert_refusal(RUN(1, "check", "in", "--decoder", "libipt"));
	assert_refusal(RUN(1, "tree", "in"));
	assert_refusal(RUN(1, "calls", "in"));
	assert_refusal(RUN(1, "dump", "in", "--branches"));
	assert_refusal(RUN(1, "dump", "in", "--packets"));
	assert_refusal(RUN(1, "trim", "in", "-o", "out"));
	assert_refusal(RUN(1, "export", "in", "--format", "perf", "-o", "out"));
	assert_refusal(RUN(1, "export", "in", "--format", "perfetto", "-o", "out"));
}

TEST(so_does_an_import)
{
	scratch_write("in", PSB, strlen(PSB));
	assert_refusal(RUN(1, "import", "--pt", "in", "--cpu-model", "6/85/7", "-o", "out"));
}

TEST(samples_beside_the_trace_are_listed)
{
	write_snapshot(TRACE_INTEL_PT);
	assert_non_null(strstr(RUN(0, "dump", "in", "--samples"), "1234"));
}

TEST(a_snapshot_of_samples_is_trimmed_and_exported)
{
	write_snapshot(TRACE_NONE);
	RUN(0, "trim", "in", "-o", "out");
	assert_non_null(strstr(RUN(0, "dump", "out", "--samples"), "1234"));
	RUN(0, "export", "in", "--format", "perf", "-o", "folder");
	assert_non_null(strstr(RUN(0, "dump", "folder", "--samples"), "1234"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(commands_that_read_the_trace_name_the_cause),
		SCRATCH_TEST(so_does_an_import),
		SCRATCH_TEST(samples_beside_the_trace_are_listed),
		SCRATCH_TEST(a_snapshot_of_samples_is_trimmed_and_exported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
