/* The parts of crash recovery that need no dump: rings as a dump may leave them, the log, and the marks. */
#include "tests/unit/pt-fixture.h"

#include "lib/input/vmcore/kernel-log.h"
#include "lib/input/vmcore/loaded-code.h"
#include "lib/input/vmcore/sideband-records.h"
#include "lib/input/vmcore/trace-ring.h"
#include "lib/trace/pt/packets.h"

enum { PAGE = 256, PAGES = 16, RING = PAGE * PAGES, SEGMENT_TIME = 1000 };

static struct ring_image new_ring(size_t size, size_t page_size)
{
	struct ring_image ring = {.bytes = calloc(1, size),
				  .present = malloc(size / page_size),
				  .size = size,
				  .page_size = page_size};

	memset(ring.present, true, size / page_size);
	return ring;
}

static void write_around(struct ring_image *ring, uint64_t position, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		memcpy(ring->bytes + (position + i) % ring->size, (const uint8_t *)bytes + i, 1);
}

static void lose_page(struct ring_image *ring, size_t page)
{
	ring->missing += ring->present[page];
	ring->present[page] = false;
	memset(ring->bytes + page * ring->page_size, 0, ring->page_size);
}

/* A loop whose Nth segment is dated N * SEGMENT_TIME, and has ten jumps. */
static struct ring_image trace_segments(struct fixture *fixture, size_t count)
{
	struct ring_image ring = new_ring(RING, PAGE);

	fixture_init(fixture);
	fixture_map(fixture, 0, KERNEL_PID, 0x1000, "\xff\xe0", 2, NULL);
	for (size_t segment = 1; segment <= count; segment++) {
		put_sync(fixture, segment * SEGMENT_TIME, 0x1000);
		for (int i = 0; i < 10; i++)
			put_ip(fixture, ppt_tip, 0x1000);
	}
	write_around(&ring, 0, fixture->trace, fixture->size);
	ring.header.aux_head = fixture->size % RING;
	return ring;
}

static struct recovered_trace order(const struct fixture *fixture, const struct ring_image *ring,
				    uint64_t stopped_at, uint64_t crash_end)
{
	struct recovered_trace trace;

	assert_int_equal(trace_ring_order(&fixture->manifest, ring, stopped_at, crash_end, &trace), 0);
	return trace;
}

TEST(a_stopped_ring_ends_at_its_head)
{
	for (size_t count = 3; count < 400; count += 99) {
		CLEANUP(fixture_done) struct fixture f;
		CLEANUP(ring_image_done) struct ring_image ring = trace_segments(&f, count);
		struct recovered_trace trace = order(&f, &ring, count * SEGMENT_TIME + 1, TIME_NEVER);

		assert_false(trace.unfrozen);
		assert_int_equal(trace.wrapped, f.size > RING);
		assert_int_equal(trace.bytes.size, MIN(f.size, (size_t)RING));
		assert_memory_equal(trace.bytes.data, f.trace + f.size - trace.bytes.size, trace.bytes.size);
		buffer_done(&trace.bytes);
	}
}

static void assert_unfrozen_until(struct fixture *fixture, struct recovered_trace *trace, uint64_t end)
{
	fixture->unfrozen = true;

	struct decoded decoded =
		decode_bytes(fixture, trace->bytes.data, trace->bytes.size, (struct flow_options){0});

	assert_true(trace->unfrozen);
	assert_int_equal(decoded.totals.window.until, end);
	assert_true(decoded.totals.branches > 300);
	assert_int_equal(decoded.totals.branches, (end - decoded.totals.window.from) / SEGMENT_TIME * 10);
	assert_int_equal(count_gaps(&decoded, GAP_UNFROZEN), 1);
	decoded_done(&decoded);
	buffer_done(&trace->bytes);
}

TEST(a_stale_head_gives_way_to_the_timestamps)
{
	for (uint64_t head = 0; head < RING; head += 397) {
		CLEANUP(fixture_done) struct fixture f;
		CLEANUP(ring_image_done) struct ring_image ring = trace_segments(&f, 200);

		ring.header.aux_head = head;

		struct recovered_trace whole = order(&f, &ring, 5 * SEGMENT_TIME, TIME_NEVER);
		struct recovered_trace cut = order(&f, &ring, 0, 190 * SEGMENT_TIME);

		assert_false(whole.overwritten);
		assert_true(cut.overwritten);
		assert_unfrozen_until(&f, &whole, 200 * SEGMENT_TIME);
		assert_unfrozen_until(&f, &cut, 190 * SEGMENT_TIME);
	}
}

TEST(missing_pages_are_gaps_and_never_read_as_padding)
{
	for (uint64_t seed = 1; seed <= 200; seed++) {
		uint64_t dice = seed;
		CLEANUP(fixture_done) struct fixture f;
		CLEANUP(ring_image_done)
		struct ring_image ring = trace_segments(&f, 100 + random_below(&dice, 100));
		size_t newest_page = (ring.header.aux_head + RING - 1) % RING / PAGE;

		lose_page(&ring, (newest_page + 3 + random_below(&dice, 4)) % PAGES);
		lose_page(&ring, (newest_page + 10 + random_below(&dice, 7)) % PAGES);

		struct recovered_trace trace = order(&f, &ring, TIME_NEVER - 1, TIME_NEVER);
		struct decoded decoded =
			decode_bytes(&f, trace.bytes.data, trace.bytes.size, (struct flow_options){0});
		size_t gaps = 0;

		for (size_t i = 0; i < decoded.count; i++)
			gaps += decoded.events[i].kind == FLOW_GAP;
		assert_int_equal(gaps, 2);
		assert_int_equal(count_gaps(&decoded, GAP_LOST_TRACE), 2);
		assert_true(decoded.totals.branches > 400 && decoded.totals.branches % 10 == 0);
		decoded_done(&decoded);
		buffer_done(&trace.bytes);
	}
}

struct comm_record {
	struct perf_event_header header;
	int32_t pid, tid;
	char name[8];
	int32_t ids[2];
	uint64_t time, cpu, identifier;
};

/* Record N is dated N. */
static struct ring_image sideband_ring(uint64_t written, uint64_t drained)
{
	struct ring_image ring = new_ring(64 * KIB, 4 * KIB);

	for (uint64_t i = 0; i < written; i++) {
		struct comm_record record = {
			{PERF_RECORD_COMM, 0, sizeof(record)}, 7, 7, "name", {7, 7}, i + 1, 0, 0};

		write_around(&ring, i * sizeof(record), &record, sizeof(record));
	}
	ring.header.data_head = written * sizeof(struct comm_record);
	ring.header.data_tail = drained * sizeof(struct comm_record);
	return ring;
}

/* Returns the start of the loss that ends them, or 0. */
static uint64_t assert_records(struct buffer *journal, uint64_t first, uint64_t last)
{
	const struct journal_header *record;
	size_t offset = 0;
	uint64_t lost = 0;

	for (uint64_t time = first; time <= last; time++) {
		assert_int_equal(journal_next(journal->data, journal->size, &offset, &record), 1);
		assert_int_equal(record->type, JOURNAL_COMM);
		assert_int_equal(record->time, time);
	}
	if (journal_next(journal->data, journal->size, &offset, &record) > 0 && record->type == JOURNAL_LOST)
		lost = record->time;
	assert_int_equal(offset, journal->size);
	buffer_done(journal);
	return lost;
}

static const struct module_tracepoints no_tracepoints;

TEST(undrained_records_count_and_a_full_ring_admits_a_loss)
{
	CLEANUP(ring_image_done) struct ring_image some = sideband_ring(1200, 1150);
	CLEANUP(ring_image_done) struct ring_image full = sideband_ring(1200, 40);
	struct buffer journal = {0};

	assert_int_equal(sideband_records_undrained(&some, &no_tracepoints, &journal), 0);
	assert_int_equal(assert_records(&journal, 1151, 1200), 0);
	assert_int_equal(sideband_records_undrained(&full, &no_tracepoints, &journal), 0);
	assert_in_range(assert_records(&journal, 41, 1200), 1000, 1135);
	lose_page(&some, 0);
	assert_int_equal(sideband_records_undrained(&some, &no_tracepoints, &journal), -ENODATA);
}

TEST(without_a_journal_the_drained_records_serve)
{
	for (uint64_t written = 100; written < 5000; written += 333) {
		CLEANUP(ring_image_done) struct ring_image ring = sideband_ring(written, written);
		struct buffer journal = {0};
		uint64_t since;

		assert_int_equal(sideband_records_all(&ring, &no_tracepoints, &journal, &since), 0);
		if (written < 1000)
			assert_int_equal(since, 0);
		else
			assert_in_range(written - since, 1000, 1170);
		assert_int_equal(assert_records(&journal, MAX(since, 1), written), 0);
	}
}

static void assert_unchanged_since(const struct buffer *journal, uint64_t expected)
{
	CLEANUP(history_freep) struct history *history = history_of(journal);
	const struct kernel_part part = {.start = 0x4000, .size = 0x1000};

	assert_int_equal(loaded_code_unchanged_since(journal, history, &part), expected);
}

TEST(code_without_a_record_is_dated_by_its_own_place_alone)
{
	CLEANUP(buffer_done) struct buffer journal = {0};

	add_horizon(&journal, 10);
	for (uint64_t time = 100; time < 500; time += 2) {
		add_map(&journal, time, KERNEL_PID, MAP_KIND_BPF, 0x5000, 0x100, "bpf_filter");
		add_unmap(&journal, time + 1, KERNEL_PID, 0x5000, 0x100);
	}
	add_unmap(&journal, 500, KERNEL_PID, 0x3000, 0x1000);
	add_map(&journal, 500, 7, MAP_KIND_FILE, 0x4000, 0x1000, "/program");
	assert_unchanged_since(&journal, 10);
	add_unmap(&journal, 20, KERNEL_PID, 0x3000, 0x1001);
	assert_unchanged_since(&journal, 20);
	add_unmap(&journal, 30, KERNEL_PID, 0x4fff, 1);
	assert_unchanged_since(&journal, 30);
	add_span(&journal, JOURNAL_LOST, 40, 50, -1);
	assert_unchanged_since(&journal, 50);
	add_span(&journal, JOURNAL_LOST, 600, TIME_NEVER, -1);
	assert_unchanged_since(&journal, 600);
}

static void assert_words(const char *message, uint64_t line, const char *const *log)
{
	struct last_words words = {0};

	for (uint64_t i = 0; log[i]; i++)
		last_words_note(&words, log[i], i + 1);
	assert_string_equal(words.message, message);
	assert_int_equal(words.time, line);
}
#define ASSERT_WORDS(message, line, ...) assert_words(message, line, (const char *const[]){__VA_ARGS__, NULL})

TEST(the_message_is_that_of_what_killed_the_kernel)
{
	static const char bug[] = "BUG: kernel NULL pointer dereference, address: 0000000000000008";
	static const char oops[] = "Oops: 0002 [#1] PREEMPT SMP PTI";

	ASSERT_WORDS("", 0, "eth0: link up", "BUG: sleeping function called from invalid context");
	ASSERT_WORDS(bug, 2, "eth0: link up", bug, "#PF: supervisor write access in kernel mode", oops,
		     "CPU: 1");
	ASSERT_WORDS(bug, 1, bug, oops, "Kernel panic - not syncing: Fatal exception in interrupt");
	ASSERT_WORDS("Kernel panic - not syncing: softlockup: hung tasks", 3, bug, oops,
		     "Kernel panic - not syncing: softlockup: hung tasks\nCPU: 0");
	ASSERT_WORDS("general protection fault, maybe for address 0x1: 0000", 3, bug, oops,
		     "general protection fault, maybe for address 0x1: 0000 [#2] SMP");
	ASSERT_WORDS("kernel BUG at mm/slub.c:419!", 1, "kernel BUG at mm/slub.c:419!",
		     "invalid opcode: 0000 [#1] SMP");
}

TEST(the_log_dates_the_last_suspend_and_its_waking)
{
	struct last_words words = {0};

	last_words_note(&words, "Disabling non-boot CPUs ...", 10);
	last_words_note(&words, "ACPI: PM: Low-level resume complete", 20);
	last_words_note(&words, "ACPI: PM: Waking up from system sleep state S3", 30);
	assert_int_equal(words.suspended_at, 10);
	assert_int_equal(words.woke_at, 20);
	last_words_note(&words, "Disabling non-boot CPUs ...", 40);
	assert_int_equal(words.suspended_at, 40);
	assert_int_equal(words.woke_at, 0);
}

TEST(a_torn_description_is_refused)
{
	char host[] = "db1", cache[] = "/var/cache/lookback";
	struct recorder_description written = {.facts = {.generation = 3},
					       .cache = cache,
					       .manifest.host = host},
				    read;
	struct ring_mark mark = {0};
	int size = recorder_description_pack(&written, mark.description);

	assert_in_range(size, 1, RING_MARK_ROOM / 2);
	mark.description_size = (uint32_t)size;
	assert_int_equal(recorder_description_unpack(&mark, &read), 0);
	assert_int_equal(read.facts.generation, 3);
	assert_string_equal(read.cache, cache);
	assert_string_equal(read.manifest.host, host);
	recorder_description_done(&read);
	for (int whole = size - 1; whole >= 0; whole--) {
		mark.description[whole] ^= 0x55;
		assert_int_equal(recorder_description_unpack(&mark, &read), -EBADMSG);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_stopped_ring_ends_at_its_head),
		cmocka_unit_test(a_stale_head_gives_way_to_the_timestamps),
		cmocka_unit_test(missing_pages_are_gaps_and_never_read_as_padding),
		cmocka_unit_test(undrained_records_count_and_a_full_ring_admits_a_loss),
		cmocka_unit_test(without_a_journal_the_drained_records_serve),
		cmocka_unit_test(code_without_a_record_is_dated_by_its_own_place_alone),
		cmocka_unit_test(the_message_is_that_of_what_killed_the_kernel),
		cmocka_unit_test(the_log_dates_the_last_suspend_and_its_waking),
		cmocka_unit_test(a_torn_description_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
