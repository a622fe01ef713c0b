/*
 * What makes decoding fast must change nothing: remembered instructions, runs of packets, and thinned flow.
 */
#include "tests/unit/pt-fixture.h"

#include <inttypes.h>

#include "common/elf/kallsyms.h"
#include "lib/calls/calls.h"
#include "lib/trace/flow-pack.h"
#include "lib/trace/pt/clock.h"
#include "lib/trace/pt/instruction-memo.h"
#include "lib/trace/pt/packets.h"
#include "lib/trace/pt/trace-events.h"

TEST(a_remembered_instruction_is_the_decoded_one)
{
	static const uint8_t common[] = {0x48, 0x0f, 0x66, 0xf3, 0x8b, 0xe8,
					 0xff, 0x84, 0x24, 0x22, 0xc7, 0x67};
	static struct instruction_memo memo;
	uint64_t seed = 1;

	for (int round = 0; round < 300000; round++) {
		struct instruction decoded = {0}, recalled = {0};
		uint8_t bytes[INSTRUCTION_MAX];

		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = random_below(&seed, 3) ? common[random_below(&seed, sizeof(common))]
							  : (uint8_t)random_next(&seed);
		assert_int_equal(instruction_recall(&memo, bytes, sizeof(bytes), 0, &recalled),
				 instruction_decode(bytes, sizeof(bytes), 0, &decoded));
		assert_int_equal(recalled.size, decoded.size);
		assert_int_equal(recalled.branch, decoded.branch);
		assert_int_equal(recalled.trait, decoded.trait);
		if (decoded.branch == BRANCH_CONDITIONAL || decoded.branch == BRANCH_JUMP ||
		    decoded.branch == BRANCH_CALL)
			assert_int_equal(recalled.displacement, decoded.displacement);
	}
}

TEST(a_psb_is_found_at_any_offset_among_near_misses)
{
	static const char psb[] = "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";
	uint64_t seed = 4;
	uint8_t bytes[80];

	for (int round = 0; round < 20000; round++) {
		size_t size = random_below(&seed, sizeof(bytes) + 1), from = random_below(&seed, size + 1);

		for (size_t i = 0, phase = 0; i < sizeof(bytes); i++) {
			phase += !random_below(&seed, 30);
			bytes[i] = random_below(&seed, 30) ? (uint8_t)psb[(i + phase) % 2] : 0;
		}

		const uint8_t *first = memmem(bytes + from, size - from, psb, PSB_SIZE);
		size_t expected = first ? (size_t)(first - bytes) : size;

		while (expected + 2 + PSB_SIZE <= size && memcmp(bytes + expected + 2, psb, PSB_SIZE) == 0)
			expected += 2;
		assert_int_equal(pt_find_psb(bytes, size, from), expected);
	}
}

TEST(a_line_of_kallsyms_reads_as_the_c_library_reads_it)
{
	uint64_t seed = 5;

	for (int round = 0; round < 50000; round++) {
		size_t count = random_below(&seed, 3) ? 16 : 1 + random_below(&seed, 17);
		int length = 1 + (int)random_below(&seed, 26);
		char address[18] = "", line[80], *cursor = line;
		bool in_module = random_below(&seed, 2);
		struct kallsym symbol;

		for (size_t i = 0; i < count; i++)
			address[i] = random_below(&seed, 16) ? "0123456789abcdef"[random_below(&seed, 16)]
							     : (char)('!' + random_below(&seed, 256 - '!'));
		sprintf(line, "%s t %.*s%s\n", address, length, "abcdefghijklmnopqrstuvwxyz",
			in_module ? "\t[m]" : "");

		bool sound = count <= 16 && strspn(address, "0123456789abcdefABCDEF") == count;

		assert_int_equal(kallsyms_next(&cursor, &symbol), sound);
		if (!sound)
			continue;
		assert_int_equal(symbol.address, strtoull(address, NULL, 16));
		assert_int_equal(strlen(symbol.name), length);
		assert_int_equal(symbol.module != NULL, in_module);
	}
}

/* Around a limit of so many bits, on either side of 0. */
static uint64_t random_distance(uint64_t *seed, unsigned bits)
{
	return random_below(seed, 4ULL << bits) - (2ULL << bits);
}

TEST(packed_events_come_back_as_they_were)
{
	static struct flow_event events[5000], unpacked[ARRAY_SIZE(events) + 7];
	CLEANUP(flow_pack_done) struct flow_pack pack = {0};
	uint64_t seed = 3, time = 0, address = 0;
	size_t count = 0;

	for (struct flow_event *event = events; event < events + ARRAY_SIZE(events); event++) {
		event->kind =
			(uint8_t)(random_below(&seed, 10) ? FLOW_RANGE : random_below(&seed, FLOW_GAP + 1));
		event->time = time += random_below(&seed, 70000);
		event->start = address += !random_below(&seed, 10);
		event->from = address += random_distance(&seed, random_below(&seed, 5) ? 8 : 31);
		event->to = address += random_distance(&seed, random_below(&seed, 5) ? 8 : 31);
		event->instructions = (uint32_t)random_below(&seed, 70000);
		event->branch = (uint8_t)random_next(&seed);
		event->size = (uint8_t)random_next(&seed);
		event->flags = (uint8_t)random_next(&seed);
	}
	assert_int_equal(flow_pack_fill(&pack, events, ARRAY_SIZE(events)), 0);
	assert_true(pack.size < sizeof(events));
	for (size_t read; (read = flow_pack_read(&pack, unpacked + count, 7));)
		count += read;
	assert_int_equal(count, ARRAY_SIZE(events));
	assert_memory_equal(unpacked, events, sizeof(events));
}

enum { OUTCOMES = 3000, FIRST_TSC = 1000000007 };

/* Returns with the time of each outcome, by the clock's own slow rules. */
static void put_outcomes(struct fixture *f, uint64_t *seed, uint64_t times[static OUTCOMES])
{
	struct pt_clock clock = {.manifest = &f->manifest};
	uint8_t payload = 0;

	put_sync(f, FIRST_TSC, 0x1000);
	put_tsc(f, FIRST_TSC);
	PUT(f, ppt_tma, .tma = {.ctc = 3, .fc = 17});
	pt_clock_tsc(&clock, FIRST_TSC);
	pt_clock_tma(&clock, 3, 17);
	for (size_t i = 0; i < OUTCOMES; i++) {
		while (random_below(seed, 2)) {
			payload += random_below(seed, 8) ? 1 : (uint8_t)random_next(seed);
			PUT(f, ppt_mtc, .mtc.ctc = payload);
			pt_clock_mtc(&clock, payload);
		}
		put_tnt(f, i % 3 ? "T" : "N");
		times[i] = clock.time;
	}
}

TEST(a_run_of_packets_has_the_times_of_the_slow_clock)
{
	for (uint64_t round = 0, seed = 2; round < 24; round++) {
		CLEANUP(fixture_done) struct fixture f;
		struct trace_events events = {0};
		uint64_t times[OUTCOMES];
		size_t next = 0;

		fixture_init(&f);
		f.manifest.tsc =
			(struct tsc_conversion){77, 715827883 + (uint32_t)round, 28 + round % 5, FIRST_TSC};
		f.manifest.pt.tsc_ctc_numerator = 175;
		f.manifest.pt.tsc_ctc_denominator = 1 + round % 3;
		f.manifest.pt.mtc_period = (uint8_t)(round / 2);
		put_outcomes(&f, &seed, times);
		assert_int_equal(pt_read_trace_events(&(struct pt_clock){.manifest = &f.manifest}, f.trace,
						      f.size, f.size, &events),
				 0);
		for (const struct trace_event *event = events.items + 1; event < events.items + events.count;
		     event++) {
			for (unsigned left = event->count; left--; next++) {
				assert_int_equal(event->bits >> left & 1, next % 3 != 0);
				assert_int_equal(event->time, times[next]);
			}
		}
		free(events.items);
		assert_int_equal(next, OUTCOMES);
	}
}

enum { MAIN = 0x1000, LEAF = 0x1010, TAIL = 0x1020, SETJMP = 0x1030, THUNK = 0x1040, SWAP = 0x1050 };

/* main calls through a register again and again. leaf jumps within itself and then to tail, which returns. */
static void start(struct fixture *f)
{
	static const struct task_switch running = {.task = {7, 7}};
	static const uint8_t code[6][16] = {
		{0xff, 0xd0, 0xff, 0xd0, 0xff, 0xd0, 0xff, 0xd0, 0xc3},
		{0xeb, 0x00, 0xeb, 0x0c},
		{0xc3},
		{0xc3},
		{0xe8, 0x01, 0x00, 0x00, 0x00, 0xcc, 0xc3},
		{0xc3},
	};

	fixture_init(f);
	f->manifest.pt.return_compression = false;
	f->manifest.trigger.time = 9000;
	f->manifest.kernel_start = 1ULL << 63;
	f->switches = &running;
	f->switch_count = 1;
	fixture_map(f, 0, running.task.pid, MAIN, code, sizeof(code),
		    "main leaf tail _setjmp thunk swapcontext");
	put_sync(f, 1000, MAIN);
}

static void go(struct fixture *f, const uint64_t *targets, size_t count)
{
	for (size_t i = 0; i < count; i++)
		put_ip(f, ppt_tip, targets[i]);
}
#define GO(f, ...)                                                                                           \
	go(f, (const uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

static void assert_targets(const struct fixture *f, enum flow_detail detail, const char *expected)
{
	CLEANUP(decoded_done) struct decoded all = decode_fixture(f);
	CLEANUP(decoded_done)
	struct decoded some = decode_bytes(f, f->trace, f->size, (struct flow_options){.detail = detail});
	char text[256] = "", *at = text;

	for (size_t i = 0; i < some.count; i++)
		if (flow_is_branch(&some.events[i]))
			at += sprintf(at, "%s%" PRIx64, at > text ? " " : "", some.events[i].to - MAIN);
	assert_string_equal(text, expected);
	assert_memory_equal(&some.totals, &all.totals, sizeof(all.totals));
}

TEST(only_jumps_within_a_function_go_and_only_before_the_trigger)
{
	CLEANUP(fixture_done) struct fixture f;

	start(&f);
	GO(&f, LEAF, MAIN + 2, LEAF, MAIN + 4);
	put_stop(&f, MAIN + 4);
	assert_targets(&f, DETAIL_CALLS, "10 20 2 10 20 4");
	f.manifest.trigger.time = 1000;
	assert_targets(&f, DETAIL_CALLS, "10 12 20 2 10 12 20 4");
}

TEST(an_outline_keeps_what_a_stack_depends_on)
{
	CLEANUP(fixture_done) struct fixture f;

	start(&f);
	GO(&f, LEAF, MAIN + 2);        /* goes */
	GO(&f, THUNK, TAIL, MAIN + 4); /* goes, though the retpoline's return matches no call */
	GO(&f, SETJMP, MAIN + 6);      /* stays */
	GO(&f, TAIL, MAIN + 2);        /* stays, since it returns elsewhere */
	GO(&f, LEAF);                  /* stays, since it has not returned */
	put_stop(&f, TAIL);
	assert_targets(&f, DETAIL_OUTLINE, "30 6 20 2 10 20");
}

static int replay_after(const struct fixture *f, enum flow_detail first)
{
	CLEANUP(decoded_done) struct decoded decoded = decode_fixture(f);
	CLEANUP(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	CLEANUP(calls_freep) struct calls *calls = NULL;

	assert_int_equal(symbolizer_new(decoded.recording, &symbolizer), 0);
	assert_int_equal(calls_open(decoded.recording, symbolizer,
				    &(struct call_options){.flow.detail = first}, &calls, NULL),
			 0);

	const struct query all = query_all(decoded.recording);

	return calls_replay(calls, &all, &(struct call_visitor){0}, NULL);
}

TEST(a_replay_notices_that_the_outline_misled_it)
{
	CLEANUP(fixture_done) struct fixture f;

	start(&f);
	/*
	 * By the rules, the stack ends here. A real swapcontext() makes a system call, and so is not left
	 * out.
	 */
	GO(&f, SWAP, MAIN + 2);
	put_stop(&f, MAIN + 2);
	assert_int_equal(replay_after(&f, DETAIL_CALLS), 0);
	assert_int_equal(replay_after(&f, DETAIL_OUTLINE), -ESTALE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_remembered_instruction_is_the_decoded_one),
		cmocka_unit_test(a_psb_is_found_at_any_offset_among_near_misses),
		cmocka_unit_test(a_line_of_kallsyms_reads_as_the_c_library_reads_it),
		cmocka_unit_test(packed_events_come_back_as_they_were),
		cmocka_unit_test(a_run_of_packets_has_the_times_of_the_slow_clock),
		cmocka_unit_test(only_jumps_within_a_function_go_and_only_before_the_trigger),
		cmocka_unit_test(an_outline_keeps_what_a_stack_depends_on),
		cmocka_unit_test(a_replay_notices_that_the_outline_misled_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
