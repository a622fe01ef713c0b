/* What is left of a call chain that has a program's data in it. */
#include "common/format/journal/call-chain.h"
#include "tests/unit/journal-builder.h"

#define USER ((uint64_t)PERF_CONTEXT_USER)
#define KERNEL ((uint64_t)PERF_CONTEXT_KERNEL)
#define IN_KERNEL 0xffffffff81000040
#define TEXT 0x327265746e75683d /* "=hunter2" */

enum {
	PID = 7,
	START = 0x400000,
	CODE = START + 8,
	CODE_SIZE = 0x1000,
	PROBES = 0x7000,
	MAPPED = 100,
	UNMAPPED = 200
};

struct chain {
	uint64_t entries[8];
	size_t count;
};

#define CHAIN(...) ((struct chain){{__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)})

static const struct perf_layout layout = {.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
							 PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW};

static void add_sample(struct buffer *records, uint64_t pid, uint64_t time, struct chain chain)
{
	const uint64_t start[] = {pid << 32 | (uint32_t)pid, time, chain.count}, raw = 0xabcd00000004;
	size_t size = chain.count * sizeof(uint64_t);
	struct perf_event_header header = {.type = PERF_RECORD_SAMPLE,
					   .size = sizeof(header) + sizeof(start) + size + sizeof(raw)};

	assert_int_equal(buffer_append(records, &header, sizeof(header)), 0);
	assert_int_equal(buffer_append(records, start, sizeof(start)), 0);
	assert_int_equal(buffer_append(records, chain.entries, size), 0);
	assert_int_equal(buffer_append(records, &raw, sizeof(raw)), 0);
}

static void chains_end_before_the_first_word_of_data(UNUSED void **state)
{
	const uint64_t end = START + CODE_SIZE;
	const struct {
		uint64_t pid, time;
		struct chain before, after;
	} rows[] = {
		{PID, 150, CHAIN(USER, CODE, TEXT, CODE + 8, TEXT), CHAIN(USER, CODE, CHAIN_CUT)},
		{PID, 150, CHAIN(USER, CODE, CODE, 0, end), CHAIN(USER, CODE, CODE, 0, end)},
		{PID, 150, CHAIN(USER, CODE, end + 1), CHAIN(USER, CODE, CHAIN_CUT)},
		{PID, 150, CHAIN(KERNEL, IN_KERNEL, IN_KERNEL), CHAIN(KERNEL, IN_KERNEL, IN_KERNEL)},
		{PID, 150, CHAIN(KERNEL, IN_KERNEL, USER, CODE, IN_KERNEL, CODE),
		 CHAIN(KERNEL, IN_KERNEL, USER, CODE, CHAIN_CUT)},
		/* A pointer to a file's code is no caller, but the way back from a probed function is. */
		{PID, 150, CHAIN(USER, START, START), CHAIN(USER, START, CHAIN_CUT)},
		{PID, 150, CHAIN(USER, CODE, PROBES, CODE), CHAIN(USER, CODE, PROBES, CODE)},
		/* Data can look like a marker. */
		{PID, 150, CHAIN(USER, CODE, KERNEL, TEXT), CHAIN(USER, CODE, CHAIN_CUT)},
		{PID, 150, CHAIN(USER, CODE, USER, TEXT), CHAIN(USER, CODE, USER, CHAIN_CUT)},
		{PID, 150, CHAIN(USER, CODE, CHAIN_CUT, TEXT), CHAIN(USER, CODE, CHAIN_CUT)},
		{PID, 150, CHAIN(USER, CODE, CODE, CHAIN_CUT), CHAIN(USER, CODE, CODE, CHAIN_CUT)},
		/* Wild jumps. */
		{PID, 150, CHAIN(KERNEL, IN_KERNEL, USER, TEXT >> 16),
		 CHAIN(KERNEL, IN_KERNEL, USER, CHAIN_CUT)},
		{PID, 150, CHAIN(USER, 0x10, CODE), CHAIN(USER, 0x10, CODE)},
		/* Code of another time, of another process, and for a task that has lost its number. */
		{PID, MAPPED - 1, CHAIN(USER, CODE, CODE), CHAIN(USER, CHAIN_CUT)},
		{PID, UNMAPPED, CHAIN(USER, CODE, CODE), CHAIN(USER, CHAIN_CUT)},
		{PID + 1, 150, CHAIN(USER, CODE, CODE), CHAIN(USER, CHAIN_CUT)},
		{UINT32_MAX, 150, CHAIN(USER, IN_KERNEL), CHAIN(USER, CHAIN_CUT)},
	};
	const struct perf_event_header other = {.type = PERF_RECORD_THROTTLE, .size = sizeof(other)};
	CLEANUP(buffer_done) struct buffer journal = {0};
	CLEANUP(buffer_done) struct buffer records = {0};
	CLEANUP(buffer_done) struct buffer expected = {0};

	add_task(&journal, JOURNAL_PROCESS, 1, PID, PID, "sort");
	add_map(&journal, 1, KERNEL_PID, MAP_KIND_KERNEL, IN_KERNEL - 0x40, 0x1000, "[kernel]");
	add_map(&journal, MAPPED, PID, MAP_KIND_FILE, START, CODE_SIZE, "/usr/bin/sort");
	add_map(&journal, MAPPED, PID, MAP_KIND_SPECIAL, PROBES, 0x1000, "[uprobes]");
	add_unmap(&journal, UNMAPPED, PID, START, CODE_SIZE);

	CLEANUP(history_freep) struct history *history = history_of(&journal);
	struct chain_sieve sieve = {.history = history};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		add_sample(&records, rows[i].pid, rows[i].time, rows[i].before);
		add_sample(&expected, rows[i].pid, rows[i].time, rows[i].after);
		assert_int_equal(buffer_append(&records, &other, sizeof(other)), 0);
		assert_int_equal(buffer_append(&expected, &other, sizeof(other)), 0);
	}
	for (int pass = 0; pass < 2; pass++) {
		records.size = chain_sift_records(&sieve, &layout, records.data, records.size);
		assert_int_equal(records.size, expected.size);
		assert_memory_equal(records.data, expected.data, expected.size);
	}

	struct manifest manifest = {
		.trigger.time = 150,
		.cause = {.has_task = true, .pid = PID, .chain = {USER, CODE, TEXT, CODE}, .chain_count = 4},
	};

	chain_sift_cause(&sieve, &manifest);
	assert_int_equal(manifest.cause.chain_count, 3);
	assert_int_equal(manifest.cause.chain[2], CHAIN_CUT);
}

static void a_link_register_is_kept_only_as_an_address_of_code(UNUSED void **state)
{
	static const struct perf_layout with_link = {.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
								    PERF_SAMPLE_REGS_USER,
						     .regs_user = REGS_LINK};
	static const struct {
		uint64_t abi, before, after;
	} rows[] = {
		{PERF_SAMPLE_REGS_ABI_64, CODE + 4, CODE + 4},
		{PERF_SAMPLE_REGS_ABI_64, 0x2aULL << 48 | (CODE + 4), CODE + 4},
		{PERF_SAMPLE_REGS_ABI_64, TEXT, 0},
		{PERF_SAMPLE_REGS_ABI_32, CODE + 4, 0},
	};
	CLEANUP(buffer_done) struct buffer journal = {0};

	add_task(&journal, JOURNAL_PROCESS, 1, PID, PID, "sort");
	add_map(&journal, MAPPED, PID, MAP_KIND_FILE, START, CODE_SIZE, "/usr/bin/sort");

	CLEANUP(history_freep) struct history *history = history_of(&journal);
	struct chain_sieve sieve = {.history = history};
	struct manifest manifest = {.trigger.time = MAPPED,
				    .cause = {.has_task = true, .pid = PID, .link = TEXT}};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct {
			struct perf_event_header header;
			uint32_t pid, tid;
			uint64_t time, abi, link;
		} record = {{PERF_RECORD_SAMPLE, 0, sizeof(record)},
			    PID,
			    PID,
			    MAPPED,
			    rows[i].abi,
			    rows[i].before};

		assert_int_equal(chain_sift_records(&sieve, &with_link, (uint8_t *)&record, sizeof(record)),
				 sizeof(record));
		assert_int_equal(record.link, rows[i].after);
	}
	chain_sift_cause(&sieve, &manifest);
	assert_int_equal(manifest.cause.link, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(chains_end_before_the_first_word_of_data),
		cmocka_unit_test(a_link_register_is_kept_only_as_an_address_of_code),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
