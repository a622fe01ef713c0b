/* An opened recording gives the same answers however often, and in whatever order, it is asked. */
#include "tests/unit/test.h"

#include "lib/analysis/overview.h"
#include "lib/export/export.h"

#ifndef TEST_DATA
#define TEST_DATA "tests/data"
#endif

static struct reader *open_file(const char *name, bool holds_samples)
{
	struct reader *reader = NULL;
	char path[PATH_MAX];

#ifndef HAVE_LIBIPT
	SKIP_BECAUSE("this build has no libipt");
#endif
	snprintf(path, sizeof(path), "%s/%s", TEST_DATA, name);
	assert_int_equal(
		reader_open(path, &(struct reader_options){.holds_samples = holds_samples}, &reader, NULL),
		0);
	return reader;
}

static char *export_text(struct reader *reader, const struct query *query, const char *format, bool samples)
{
	const struct export_job job = {.reader = reader, .query = query, .samples = samples};
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	assert_non_null(out);
	assert_int_equal(export_format_find(format)->write(&job, out), 0);
	assert_int_equal(fclose(out), 0);
	assert_true(size > 0);
	return text;
}

static void assert_same_exports(struct reader *asked, struct reader *fresh)
{
	const struct query of_asked = query_all(asked->recording), of_fresh = query_all(fresh->recording);

	for (int samples = 0; samples < 2; samples++) {
		CLEANUP(freep) char *got = export_text(asked, &of_asked, "svg", samples);
		CLEANUP(freep) char *expected = export_text(fresh, &of_fresh, "svg", samples);

		assert_string_equal(got, expected);
	}
}

static void assert_overview(struct reader *reader, uint64_t samples)
{
	const struct query all = query_all(reader->recording);
	CLEANUP(overview_done) struct overview overview = {0};

	assert_int_equal(overview_take(reader, &all, &overview, NULL), 0);
	assert_int_equal(overview.summary.samples, samples);
	assert_int_equal(overview.hot.profile.root.samples, samples);
}

TEST(samples_that_are_read_again_are_those_that_would_be_held)
{
	CLEANUP(reader_freep) struct reader *reader = open_file("format-1.lbk", false);
	CLEANUP(reader_freep) struct reader *holding = open_file("format-1.lbk", true);

	for (int round = 0; round < 2; round++) {
		assert_overview(reader, 3);
		assert_same_exports(reader, holding);
	}
}

TEST(an_export_of_some_tasks_hides_nothing_from_later_queries)
{
	CLEANUP(reader_freep) struct reader *reader = open_file("format-1.lbk", false);
	CLEANUP(reader_freep) struct reader *fresh = open_file("format-1.lbk", false);
	const char *scope = fresh->recording->manifest.recorder.scope;
	struct query narrow = query_all(reader->recording);

	narrow.tasks = (struct task_filter){.comms = (const char *[]){"sample-program"}, .comm_count = 1};

	CLEANUP(freep) char *picture = export_text(reader, &narrow, "svg", false);

	assert_non_null(scope);
	assert_non_null(strstr(picture, "recorded only: (trimmed)"));
	assert_string_equal(reader->recording->manifest.recorder.scope, scope);
	assert_same_exports(reader, fresh);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_that_are_read_again_are_those_that_would_be_held),
		cmocka_unit_test(an_export_of_some_tasks_hides_nothing_from_later_queries),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
