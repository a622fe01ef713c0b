#include "tests/unit/journal-builder.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "common/format/journal/perf-journal.h"

#define PAIR(low, high) ((uint32_t)(low) | (uint64_t)(high) << 32)
#define WORDS(...) (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__})

static const struct perf_layout state_layout = {
	.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
		       PERF_SAMPLE_IDENTIFIER,
	.sample_id_all = true,
};

union record {
	struct perf_event_header header;
	uint64_t words[64];
};

static void extend(union record *record, const void *data, size_t size)
{
	memcpy((uint8_t *)record + record->header.size, data, size);
	record->header.size += align_up(size, 8);
}

static union record make_record(uint32_t type, uint16_t misc, const uint64_t *body, size_t size,
				const char *tail)
{
	union record record = {.words = {0}};

	record.header = (struct perf_event_header){type, misc, sizeof(record.header)};
	extend(&record, body, size);
	if (tail)
		extend(&record, tail, strlen(tail) + 1);
	return record;
}

/* Converts a record at time 77, after checking that it is refused without its last word of body. */
static const void *convert(struct buffer *journal, union record record)
{
	union record cut = record;

	cut.header.size -= 8;
	extend(&cut, WORDS(PAIR(1, 2), 77, 3, 4));
	extend(&record, WORDS(PAIR(1, 2), 77, 3, 4));
	journal->size = 0;
	assert_int_equal(perf_record_to_journal(&state_layout, &cut.header, journal), -EBADMSG);
	assert_int_equal(perf_record_to_journal(&state_layout, &record.header, journal), 1);
	assert_int_equal(((struct journal_header *)journal->data)->time, 77);
	return journal->data;
}

TEST(a_sample_with_every_field_is_parsed_and_refused_if_cut)
{
	struct perf_layout layout = {
		.sample_type = PERF_SAMPLE_WEIGHT_STRUCT - 1,
		.read_format = 0x1f,
		.branch_sample_type = PERF_SAMPLE_BRANCH_HW_INDEX | 1 << 19,
		.regs_user = 0x101,
		.regs_intr = 1,
	};
	union record record =
		make_record(PERF_RECORD_SAMPLE, 0, WORDS(9, 0x1000, PAIR(5, 6), 77, 0, 9, 0, 3, 100), NULL);
	struct perf_sample sample;

	extend(&record, WORDS(1, 0, 0, 0, 0, 0));           /* a group of one counter */
	extend(&record, WORDS(2, 0xa, 0xb, PAIR(4, 0xc)));  /* call chain, raw */
	extend(&record, WORDS(1, 0, 0, 0, 0, 0));           /* one branch */
	extend(&record, WORDS(2, 0xd, 0xe, 16, 0xf, 0, 8)); /* user registers and stack */
	extend(&record,
	       WORDS(0, 0, 0, 2, 0, 0, 0, 0, 0, 8, 0, 0)); /* weight to AUX, and one from the future */
	assert_int_equal(perf_parse_sample(&layout, &record.header, &sample), 0);
	assert_true(sample.origin.id == 9 && sample.origin.pid == 5 && sample.origin.tid == 6);
	assert_true(sample.origin.time == 77 && sample.origin.cpu == 3 && sample.ip == 0x1000 &&
		    sample.period == 100);
	assert_true(sample.chain_count == 2 && sample.chain[1] == 0xb && sample.raw_size == 4 &&
		    *sample.raw == 0xc);
	assert_true(sample.regs[1] == 0xe && sample.stack_size == 8 && *sample.stack == 0xf);
	for (record.header.size -= 16; record.header.size; record.header.size -= 8)
		assert_int_equal(perf_parse_sample(&layout, &record.header, &sample), -EBADMSG);
}

TEST(a_count_that_overflows_is_refused)
{
	struct perf_layout layout = {.sample_type = PERF_SAMPLE_CALLCHAIN};
	union record record = make_record(PERF_RECORD_SAMPLE, 0, WORDS(1ULL << 61, 0), NULL);
	struct perf_sample sample;

	assert_int_equal(perf_parse_sample(&layout, &record.header, &sample), -EBADMSG);
}

TEST(a_backward_ring_unrolls_at_every_fill)
{
	enum { RING_WORDS = 16 };
	uint64_t ring[RING_WORDS] = {0}, head = 0;

	for (uint64_t count = 0; count < 40; count++) {
		CLEANUP(buffer_done) struct buffer records = {0};
		union record next = make_record(PERF_RECORD_SAMPLE, 0, WORDS(0, count), NULL);
		uint64_t kept = MIN(count, RING_WORDS / 3);
		bool wrapped;

		assert_int_equal(perf_unroll_backward((uint8_t *)ring, sizeof(ring), head, sizeof(ring),
						      &records, &wrapped),
				 0);
		assert_int_equal(records.size, kept * 24);
		assert_int_equal(wrapped, kept < count);
		for (uint64_t i = 0; i < kept; i++)
			assert_int_equal(((uint64_t *)records.data)[i * 3 + 2], count - kept + i);
		head -= 24;
		for (uint64_t i = 0; i < 3; i++)
			ring[(head / 8 + i) % RING_WORDS] = next.words[i];
	}
}

static const struct journal_map *convert_map(struct buffer *journal, unsigned protection, const char *name)
{
	return convert(journal,
		       make_record(PERF_RECORD_MMAP2, 0,
				   WORDS(PAIR(5, 6), 0x1000, 0x2000, 0x30, PAIR(259, 300), 7, 8, protection),
				   name));
}

TEST(the_samples_before_that_of_an_exiting_task_are_not_lost)
{
	enum { ID = 9, WORDS_IN_RING = 64, ABI = PERF_SAMPLE_REGS_ABI_64 };
#define HEADER(mode, words)                                                                                  \
	(PERF_RECORD_SAMPLE | (uint64_t)PERF_RECORD_MISC_##mode << 32 | (words)*8ULL << 48)
	static const struct perf_layout layout = {.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP |
								 PERF_SAMPLE_REGS_USER |
								 PERF_SAMPLE_STACK_USER,
						  .regs_user = 1};
	// clang-format off
	static const uint64_t written[] = {
		HEADER(KERNEL, 5), ID, -0x1000ULL, PERF_SAMPLE_REGS_ABI_NONE, 0,
		HEADER(USER, 9), ID, 0x1000, ABI, 7, 16, HEADER(USER, 2), ID, 16,
		HEADER(KERNEL, 6), ID, -0x2000ULL, ABI, 7, 0,
		HEADER(KERNEL, 6), ID, -0x3000ULL, ABI, 7, 0,
	};
	// clang-format on

	/* Wherever the ring's end cuts them. */
	for (uint64_t filler = 0; filler < WORDS_IN_RING; filler++) {
		CLEANUP(buffer_done) struct buffer records = {0};
		uint64_t ring[WORDS_IN_RING] = {0}, head = -filler;
		bool wrapped;

		for (size_t at = 0, size; at < ARRAY_SIZE(written); at += size) {
			size = written[at] >> 48 >> 3;
			head -= size;
			for (size_t i = 0; i < size; i++)
				ring[(head + i) % WORDS_IN_RING] = written[at + i];
			if (size == 6)
				ring[(head + size) % WORDS_IN_RING] = 0;
		}
		perf_mend_backward(&layout, (uint8_t *)ring, sizeof(ring), head * 8, sizeof(ring));
		assert_int_equal(perf_unroll_backward((uint8_t *)ring, sizeof(ring), head * 8, sizeof(ring),
						      &records, &wrapped),
				 0);
		assert_int_equal(records.size, sizeof(written));
		assert_memory_equal(records.data, written, sizeof(written));
	}
}

TEST(user_maps_are_classified)
{
	CLEANUP(buffer_done) struct buffer journal = {0};
	const struct journal_map *map = convert_map(&journal, PROT_EXEC, "/memfd:x (deleted)");

	assert_true(map->kind == MAP_KIND_FILE && !map->flags && map->pid == 5 && map->offset == 0x30);
	assert_true(map->device == makedev(259, 300) && map->inode == 7 && map->generation == 8);
	assert_int_equal(convert_map(&journal, PROT_EXEC | PROT_WRITE, "/bin/x")->flags, MAP_FLAG_MUTABLE);
	map = convert_map(&journal, PROT_EXEC, "//anon");
	assert_true(map->kind == MAP_KIND_ANONYMOUS && map->flags == MAP_FLAG_MUTABLE &&
		    map->offset == 0x1000);
	assert_int_equal(convert_map(&journal, PROT_EXEC, "[vdso]")->kind, MAP_KIND_VDSO);
	assert_int_equal(convert_map(&journal, PROT_EXEC, "[uprobes]")->kind, MAP_KIND_SPECIAL);
}

TEST(kernel_code_records_are_converted)
{
	CLEANUP(buffer_done) struct buffer journal = {0};
	const struct journal_poke *poke;
	const struct journal_map *map =
		convert(&journal, make_record(PERF_RECORD_MMAP, 0, WORDS(PAIR(-1, 0), 1, 2, 3),
					      "[kernel.kallsyms]_text"));

	assert_true(map->kind == MAP_KIND_KERNEL && map->pid == KERNEL_PID);
	map = convert(&journal, make_record(PERF_RECORD_KSYMBOL, 0, WORDS(0x1000, PAIR(64, 1)), "bpf_prog"));
	assert_true(map->header.type == JOURNAL_MAP && map->kind == MAP_KIND_BPF && map->offset == 0x1000);
	map = convert(&journal,
		      make_record(PERF_RECORD_KSYMBOL, 0, WORDS(0x1000, PAIR(64, 2 | 1 << 16)), "slot"));
	assert_true(map->header.type == JOURNAL_UNMAP && map->size == 64);
	poke = convert(&journal,
		       make_record(PERF_RECORD_TEXT_POKE, 0, WORDS(0x1000, PAIR(1 | 1 << 16, 0xcc90)), NULL));
	assert_true(poke->old_size == 1 && poke->new_size == 1 && poke->bytes[0] == 0x90 &&
		    poke->bytes[1] == 0xcc);
}

TEST(task_records_are_converted)
{
	CLEANUP(buffer_done) struct buffer journal = {0};
	union record fork = make_record(PERF_RECORD_FORK, 0, WORDS(PAIR(5, 1), PAIR(5, 2), 77), NULL);
	union record exec =
		make_record(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, WORDS(PAIR(5, 5)), "sh");
	const struct journal_task *task = convert(&journal, fork);

	assert_true(task->header.type == JOURNAL_FORK && task->parent_pid == 1 && task->parent_tid == 2);
	fork.header.misc = PERF_RECORD_MISC_FORK_EXEC;
	task = convert(&journal, fork);
	assert_int_equal(task->header.type, JOURNAL_PROCESS);
	task = convert(&journal, exec);
	assert_true(task->header.type == JOURNAL_EXEC && streq(task->comm, "sh"));
	journal.size = 0;
	assert_int_equal(perf_record_to_journal(&(struct perf_layout){0}, &exec.header, &journal), 1);
	assert_int_equal(count_records(&journal, JOURNAL_EXEC), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sample_with_every_field_is_parsed_and_refused_if_cut),
		cmocka_unit_test(a_count_that_overflows_is_refused),
		cmocka_unit_test(a_backward_ring_unrolls_at_every_fill),
		cmocka_unit_test(the_samples_before_that_of_an_exiting_task_are_not_lost),
		cmocka_unit_test(user_maps_are_classified),
		cmocka_unit_test(kernel_code_records_are_converted),
		cmocka_unit_test(task_records_are_converted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
