/* The sideband rings on the running kernel. Nothing here asks for a drain. */
#include <poll.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "common/format/journal/journal.h"
#include "daemon/sideband/rings.h"
#include "daemon/sys/clock.h"
#include "tests/unit/test.h"

static atomic_int newest_mark;

static void look_for_marks(void *context UNUSED, struct buffer *records)
{
	const uint8_t *at = records->data, *end = at + records->size;

	while (at < end && (at = memmem(at, (size_t)(end - at), "lb-mark-", 8)))
		newest_mark = *(at += 8);
}

static void ignore_loss(void *context UNUSED, uint64_t since UNUSED)
{
}

TEST(a_single_record_is_drained_however_soon_it_follows_a_storm)
{
	SKIP_IF_EMULATED("qemu-user has no perf_event_open");

	const struct sideband_sink sink = {.records = look_for_marks, .lost = ignore_loss};
	CLEANUP(sideband_rings_freep) struct sideband_rings *rings = NULL;
	int r = sideband_rings_new(0, 4 * MIB, &sink, &rings, NULL);

	if ((r == -EACCES || r == -EPERM) && !getenv("CI"))
		skip();
	assert_int_equal(r, 0);
	for (int mark = 'a'; mark <= 'p'; mark++) {
		uint64_t limit = perf_clock_now() + 30 * NSEC_PER_SEC;
		char name[16];

		for (int i = 0; i < 1000; i++)
			prctl(PR_SET_NAME, "storm");
		/* So that the mark meets the drainer at each stage of falling asleep. */
		poll(NULL, 0, 4 * (mark - 'a'));
		snprintf(name, sizeof(name), "lb-mark-%c", mark);
		prctl(PR_SET_NAME, name);
		for (; newest_mark != mark; poll(NULL, 0, 1))
			assert_true(perf_clock_now() < limit);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_single_record_is_drained_however_soon_it_follows_a_storm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
