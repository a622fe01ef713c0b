#include "tests/unit/test.h"

#include "common/format/manifest.h"

#define START "{\"format\":\"lookback\",\"version\":1,\"trace_format\":\"none\","

TEST(a_manifest_survives_json)
{
	struct cpu_info cpu = {
		.cpu = 7, .frozen_at = UINT64_MAX - 1, .streams[STREAM_SAMPLES] = {true, true, 4096}};
	char *warning = "no kcore";
	struct manifest written = {
		.host = "db\xff",
		.kernel_start = 0xffff800000000000,
		.trace_format = TRACE_INTEL_PT,
		.pt = {.model = 183, .cyc = true, .ranges = {{0x1000, 0x2000}}, .range_count = 1},
		.tsc.zero = (uint64_t)-5,
		.layouts[STREAM_SAMPLES].sample_type = 0x27,
		.cpus = &cpu,
		.cpu_count = 1,
		.warnings = &warning,
		.warning_count = 1,
	};
	json_auto_t *json = manifest_to_json(&written), *again = NULL;
	CLEANUP(freep) char *text = json_dumps(json, 0);
	CLEANUP(manifest_done) struct manifest read = {0};

	assert_int_equal(manifest_parse(text, strlen(text), &read, NULL), 0);
	assert_string_equal(read.host, "db\\xff");
	assert_null(read.boot_id);
	assert_int_equal(read.tsc.zero, written.tsc.zero);
	assert_int_equal(read.pt.model, 183);
	assert_int_equal(read.cpus[0].frozen_at, cpu.frozen_at);
	assert_false(read.cpus[0].streams[STREAM_TRACE].present);
	again = manifest_to_json(&read);
	assert_true(json_equal(json, again));
}

static void assert_refused(const char *text, int code, const char *reason)
{
	struct manifest manifest;
	struct error error;

	assert_int_equal(manifest_parse(text, strlen(text), &manifest, &error), code);
	assert_non_null(strstr(error.text, reason));
}

TEST(a_bad_manifest_is_refused_with_the_cause)
{
	assert_refused("{\"format\":\"lookback\",\"version\":99}", -EPROTONOSUPPORT,
		       "version 99, which is newer");
	assert_refused("{}", -EBADMSG, "not that of a Lookback snapshot");
	assert_refused(START, -EBADMSG, "line 1");
	assert_refused(START "\"host\":\"a\",\"intel_pt\":{\"model\":256}}", -EBADMSG, "intel_pt.model");
	assert_refused(START "\"cpus\":[{\"cpu\":1},{\"cpu\":1}]}", -EBADMSG, "out of order");
	assert_refused(START "\"holes\":[{\"kinds\":[],\"cpu\":-3}]}", -EBADMSG, "a hole has no valid");
	assert_refused(START "\"holes\":[{\"kinds\":[],\"cpu\":0,\"cause\":7}]}", -EBADMSG, "holes.cause");
	assert_refused(START "\"cpus\":[],\"warnings\":[\"a\",1]}", -EBADMSG, "warning");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_manifest_survives_json),
		cmocka_unit_test(a_bad_manifest_is_refused_with_the_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
