#include "common/elf/filter-event.h"
#include "daemon/code/kernel/generated.h"
#include "tests/unit/test.h"

static void on_overflow(void *context UNUSED, uint64_t since UNUSED, bool afresh UNUSED)
{
}

/* How many of so many programs, compiled at even intervals within a second, are to be copied. */
static unsigned copied_of(struct kernel_generated *generated, const char *name, unsigned count,
			  uint64_t second)
{
	CLEANUP(buffer_done) struct buffer records = {0};
	struct kernel_part part = {
		.kind = MAP_KIND_BPF, .name = name, .start = 0xffffffffc0000000, .size = 64};
	const struct journal_header *record;
	unsigned copied = 0;

	for (unsigned i = 0; i < count; i++) {
		uint64_t time = second * NSEC_PER_SEC + i * (NSEC_PER_SEC / count);

		assert_int_equal(kernel_part_journal(&part, JOURNAL_MAP, time, 0, &records), 0);
	}
	kernel_generated_notice(generated, &records);
	for (size_t offset = 0; journal_next(records.data, records.size, &offset, &record) > 0;)
		copied += ((const struct journal_map *)record)->code_id != 0;
	return copied;
}

TEST(a_flood_of_filters_is_copied_at_a_bounded_rate_and_holds_up_nothing_else)
{
	CLEANUP(live_journal_freep) struct live_journal *journal = NULL;
	struct kernel_copier copier = {0};
	struct kernel_generated *generated;

	assert_int_equal(live_journal_new(LIVE_JOURNAL_MIN, on_overflow, NULL, &journal, NULL), 0);
	copier.journal = journal;
	assert_int_equal(kernel_generated_new(&copier, &generated), 0);
	assert_int_equal(copied_of(generated, FILTER_NAME, 10000, 1), 1200);
	assert_int_equal(copied_of(generated, FILTER_NAME, 10000, 2), 200);
	assert_int_equal(copied_of(generated, "bpf_prog_tag_name", 500, 2), 500);
	assert_int_equal(copied_of(generated, FILTER_NAME, 1000, 10), 1000);
	kernel_generated_free(generated);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_flood_of_filters_is_copied_at_a_bounded_rate_and_holds_up_nothing_else),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
