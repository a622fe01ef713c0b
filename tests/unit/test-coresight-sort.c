/* What a loss in a sink means for each CPU that shares it. */
#include "tests/unit/test.h"

#include "lib/trace/coresight/sort.h"

enum { FRAME_SIZE = 16, CPUS = 2, FIRST_ID = 16 };

/* The sink stops, with one frame of this CPU's trace. A wrapped one has the driver's barrier before it. */
static void add_stop(struct recording_cpu *owner, struct buffer *ring, int cpu, bool wrapped, uint64_t flags)
{
	static const uint32_t barrier[] = {0x7fffffff, 0x7fffffff, 0x7fffffff, 0x7fffffff};
	const uint8_t frame[FRAME_SIZE] = {(uint8_t)((FIRST_ID + cpu) << 1 | 1)};
	struct perf_aux_record record = {{PERF_RECORD_AUX, 0, sizeof(record)}, ring->size, 0, flags};

	assert_int_equal(buffer_append(ring, barrier, wrapped ? sizeof(barrier) : 0), 0);
	assert_int_equal(buffer_append(ring, frame, sizeof(frame)), 0);
	record.size = ring->size - record.offset;
	assert_int_equal(buffer_append(&owner->aux_records, &record, sizeof(record)), 0);
}

/* Between two stops with trace of CPU 1 comes one with none. */
static bool second_cpu_has_loss(bool wrapped, uint64_t flags)
{
	struct manifest manifest = {.trace_format = TRACE_CORESIGHT,
				    .cpus = calloc(CPUS, sizeof(*manifest.cpus)),
				    .cpu_count = CPUS,
				    .units = calloc(CPUS, sizeof(*manifest.units)),
				    .unit_count = CPUS};
	CLEANUP(recording_freep) struct recording *recording = NULL;
	struct buffer ring = {0};

	for (int cpu = 0; cpu < CPUS; cpu++) {
		manifest.cpus[cpu].cpu = cpu;
		manifest.units[cpu] = (struct trace_unit){.cpu = cpu, .trace_id = (uint8_t)(FIRST_ID + cpu)};
	}
	assert_int_equal(recording_new(&manifest, &(struct buffer){0}, NULL, &recording), 0);
	add_stop(recording->cpus, &ring, 1, false, 0);
	add_stop(recording->cpus, &ring, 0, wrapped, flags);
	add_stop(recording->cpus, &ring, 1, false, 0);
	recording->manifest.cpus->trace_head = ring.size;
	assert_int_equal(blob_from_buffer(&ring, &recording->cpus->trace), 0);
	assert_int_equal(coresight_sort(recording), 0);
	assert_int_equal(recording->cpus[1].fragment_count, 2);
	assert_false(recording->cpus[1].fragments[0].after_loss);
	return recording->cpus[1].fragments[1].after_loss;
}

TEST(a_cpu_may_have_lost_all_that_it_wrote_between_two_stops)
{
	assert_false(second_cpu_has_loss(false, 0));
	assert_true(second_cpu_has_loss(true, 0));
	assert_true(second_cpu_has_loss(false, PERF_AUX_FLAG_TRUNCATED));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cpu_may_have_lost_all_that_it_wrote_between_two_stops)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
