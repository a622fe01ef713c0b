#include "tests/unit/test.h"

#include "common/format/perf-record.h"
#include "daemon/rings/ring-copy.h"

enum { RING = 4096 };

struct record {
	struct perf_event_header header;
	uint64_t number, filler;
};

static uint8_t byte_at(size_t position)
{
	return (uint8_t)(1 + position % 251);
}

TEST(trace_unrolls_at_every_offset)
{
	uint8_t ring[RING] = {0};
	struct ring_copy copy;

	assert_int_equal(ring_copy_init(&copy, RING, -1), 0);
	for (size_t written = 0; written <= 2 * RING; written++) {
		size_t kept = MIN(written, RING), wrong = 0;

		ring_copy_trace(&copy, ring, written % RING);
		assert_int_equal(ring_copy_settle(&copy), 0);
		assert_int_equal(copy.size, kept);
		assert_int_equal(copy.wrapped, written >= RING);
		for (size_t i = 0; i < kept; i++)
			wrong += copy.data[i] != byte_at(written - kept + i);
		assert_int_equal(wrong, 0);
		ring[written % RING] = byte_at(written);
	}
	ring_copy_done(&copy);
}

TEST(a_new_ring_goes_on_from_the_trace_that_was_kept)
{
	static const size_t lengths[] = {1000, 0, 500, RING - 1000, 2 * RING + 7, 300};
	struct ring_copy copy;
	size_t written = 0;

	assert_int_equal(ring_copy_init(&copy, RING, -1), 0);
	for (size_t life = 0; life < ARRAY_SIZE(lengths); life++) {
		uint8_t ring[RING] = {0};

		for (size_t head = 0;; head++) {
			size_t kept = MIN(written, RING), wrong = 0;

			ring_copy_trace(&copy, ring, head % RING);
			assert_int_equal(ring_copy_settle(&copy), 0);
			assert_int_equal(copy.size, kept);
			assert_true(written == RING || copy.wrapped == (written > RING));
			for (size_t i = 0; i < kept; i++)
				wrong += copy.data[i] != byte_at(written - kept + i);
			assert_int_equal(wrong, 0);
			if (head == lengths[life])
				break;
			ring[head % RING] = byte_at(written++);
		}
		assert_int_equal(ring_copy_keep(&copy), 0);
	}
	ring_copy_done(&copy);
}

TEST(a_spare_has_the_trace_that_was_kept_and_leaves_the_first_copy_alone)
{
	uint8_t old_ring[RING] = {1, 2, 3}, ring[RING] = {4};
	struct ring_copy copy, spare;

	assert_int_equal(ring_copy_init(&copy, RING, -1), 0);
	ring_copy_trace(&copy, old_ring, 3);
	assert_int_equal(ring_copy_settle(&copy), 0);
	assert_int_equal(ring_copy_keep(&copy), 0);
	ring_copy_trace(&copy, ring, 1);

	ring[1] = 5;
	ring[2] = 6;
	assert_int_equal(ring_copy_init_spare(&spare, &copy), 0);
	ring_copy_trace(&spare, ring, 3);
	assert_int_equal(ring_copy_settle(&spare), 0);
	assert_int_equal(spare.size, 6);
	assert_memory_equal(spare.data, "\1\2\3\4\5\6", 6);
	ring_copy_done(&spare);

	assert_int_equal(ring_copy_settle(&copy), 0);
	assert_int_equal(copy.size, 4);
	assert_memory_equal(copy.data, "\1\2\3\4", 4);
	ring_copy_done(&copy);
}

static void put_record(uint8_t *ring, uint64_t head, const struct record *record)
{
	size_t offset = head % RING, first = MIN(sizeof(*record), RING - offset);

	memcpy(ring + offset, record, first);
	memcpy(ring, (const uint8_t *)record + first, sizeof(*record) - first);
}

static void assert_newest(const struct ring_copy *copy, uint64_t last)
{
	const struct record *records = (const struct record *)copy->data;
	size_t count = copy->size / sizeof(*records);

	assert_int_equal(copy->size % sizeof(*records), 0);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(records[i].number, last - count + 1 + i);
	assert_int_equal(copy->wrapped, count < last);
}

TEST(records_unroll_at_every_offset_beside_a_writer_in_flight)
{
	static const size_t size = sizeof(struct record);
	struct perf_event_mmap_page page = {0};
	uint8_t memory[RING] = {0};
	struct perf_ring ring = {.page = &page, .data = memory, .data_size = RING};
	struct ring_copy copy;

	assert_int_equal(ring_copy_init(&copy, RING, -1), 0);
	for (uint64_t published = 0; published < RING; published++) {
		struct record next = {{.type = PERF_RECORD_SWITCH, .size = size}, published + 1, UINT64_MAX};

		put_record(memory, page.data_head - size, &next);
		ring_copy_records(&copy, &ring, size);
		assert_int_equal(ring_copy_settle(&copy), 0);
		assert_int_equal(copy.size / size, MIN(published, RING / size - 4));
		assert_newest(&copy, published);
		ring_copy_trim(&copy, 3 * size + 1);
		assert_int_equal(copy.size / size, MIN(published, 3));
		assert_newest(&copy, published);
		page.data_head -= size;
	}
	ring_copy_done(&copy);
}

TEST(a_new_ring_goes_on_from_the_records_that_were_kept)
{
	static const size_t size = sizeof(struct record), lengths[] = {10, 0, 150, 30, 400, 5};
	struct ring_copy copy;
	uint64_t number = 0;

	assert_int_equal(ring_copy_init(&copy, RING, -1), 0);
	for (size_t life = 0; life < ARRAY_SIZE(lengths); life++) {
		struct perf_event_mmap_page page = {0};
		uint8_t memory[RING] = {0};

		for (size_t written = 0;; written++) {
			ring_copy_records(&copy, &(struct perf_ring){.page = &page, .data = memory}, size);
			assert_int_equal(ring_copy_settle(&copy), 0);
			assert_in_range(copy.size / size, MIN(number, RING / size - 4), number);
			assert_newest(&copy, number);
			if (written == lengths[life])
				break;
			page.data_head -= size;
			put_record(memory, page.data_head,
				   &(struct record){{.type = PERF_RECORD_AUX, .size = size}, ++number, 0});
		}
		assert_int_equal(ring_copy_keep(&copy), 0);
	}
	ring_copy_done(&copy);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(trace_unrolls_at_every_offset),
		cmocka_unit_test(records_unroll_at_every_offset_beside_a_writer_in_flight),
		cmocka_unit_test(a_new_ring_goes_on_from_the_trace_that_was_kept),
		cmocka_unit_test(a_spare_has_the_trace_that_was_kept_and_leaves_the_first_copy_alone),
		cmocka_unit_test(a_new_ring_goes_on_from_the_records_that_were_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
