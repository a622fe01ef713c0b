/* Stacks across gaps, the start of the window, and time that a thread spent elsewhere. */
#include "tests/unit/pt-fixture.h"

#include "lib/calls/calls.h"

#define PADDING "\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc"
/* Two calls through a register, and a return. */
#define BODY "\xff\xd0\xff\xd0\xc3" PADDING
#define JUMPER "\xff\xe0\xcc\xcc\xcc" PADDING

enum { MAIN = 0x1000, DEEP = 0x1010, LEAF = 0x1020, FIRST_RETURN = 2, RETURNS = 4, DEPTH = 50 };

struct drawing {
	FILE *out;
	unsigned deepest;
	uint64_t longest_away;
};

static int draw_enter(void *context, struct thread *thread UNUSED, struct call *call)
{
	struct drawing *drawing = context;

	drawing->deepest = MAX(drawing->deepest, call->depth);
	fprintf(drawing->out, "%s%s(", call->flags & CALL_ENTERED_BEFORE ? "<" : "", call->function->label);
	return 0;
}

static int draw_leave(void *context, struct thread *thread UNUSED, struct call *call)
{
	struct drawing *drawing = context;

	drawing->longest_away = MAX(drawing->longest_away, call->off_cpu);
	if (call->kind != CALL_FUNCTION)
		fprintf(drawing->out, "[%s: %s]", call_kind_name(call->kind), call->event);
	fputs(call->flags & CALL_UNFINISHED ? ">)" : ")", drawing->out);
	return 0;
}

/* "<main(leaf()>)": main began before the window and outlasted it, and called leaf. */
static char *draw(const struct fixture *f, struct drawing *drawing)
{
	CLEANUP(decoded_done) struct decoded decoded = decode_fixture(f);
	CLEANUP(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	CLEANUP(calls_freep) struct calls *calls = NULL;
	struct call_visitor visitor = {.context = drawing, .enter = draw_enter, .leave = draw_leave};
	char *text = NULL;
	size_t size;

	*drawing = (struct drawing){.out = open_memstream(&text, &size)};
	assert_int_equal(symbolizer_new(decoded.recording, &symbolizer), 0);
	assert_int_equal(calls_open(decoded.recording, symbolizer, &(struct call_options){0}, &calls, NULL),
			 0);

	const struct query all = query_all(decoded.recording);

	assert_int_equal(calls_replay(calls, &all, &visitor, NULL), 0);
	fclose(drawing->out);
	return text;
}

static void assert_calls(const struct fixture *f, const char *expected)
{
	struct drawing drawing;
	CLEANUP(freep) char *text = draw(f, &drawing);

	assert_string_equal(text, expected);
}

static void start(struct fixture *f, uint64_t address)
{
	fixture_init(f);
	f->manifest.pt.return_compression = false;
	fixture_map(f, 0, KERNEL_PID, MAIN, BODY BODY BODY, 48, "main deep leaf");
	put_sync(f, 1000, address);
}

static void go(struct fixture *f, uint64_t address)
{
	put_ip(f, ppt_tip, address);
}

/* From a call site: into leaf, which only returns. */
static void call_leaf(struct fixture *f, uint64_t return_address)
{
	go(f, LEAF + RETURNS);
	go(f, return_address);
}

TEST(unmatched_returns_reveal_callers_from_the_start)
{
	CLEANUP(fixture_done) struct fixture f;

	start(&f, DEEP + FIRST_RETURN);
	call_leaf(&f, DEEP + RETURNS);
	go(&f, MAIN + FIRST_RETURN);
	call_leaf(&f, MAIN + RETURNS);
	assert_calls(&f, "<main(<deep(leaf())leaf()>)");
}

TEST(frames_nest_again_after_a_gap_at_depth_fifty)
{
	CLEANUP(fixture_done) struct fixture f;
	CLEANUP(freep) char *expected = NULL;
	size_t size;
	FILE *out = open_memstream(&expected, &size);

	start(&f, MAIN);
	for (int i = 0; i < DEPTH; i++)
		go(&f, DEEP);
	PUT(&f, ppt_ovf);
	put_ip(&f, ppt_fup, DEEP + FIRST_RETURN);
	for (int i = 0; i < DEPTH; i++) {
		call_leaf(&f, DEEP + RETURNS);
		go(&f, (i + 1 < DEPTH ? DEEP : MAIN) + FIRST_RETURN);
	}
	call_leaf(&f, MAIN + RETURNS);

	static const struct {
		const char *once, *repeated;
	} parts[] = {{"<main(", "deep("}, {"", ">)"}, {">)<main(", "<deep("}, {"", "leaf())"}};

	for (size_t part = 0; part < ARRAY_SIZE(parts); part++) {
		fputs(parts[part].once, out);
		for (int i = 0; i < DEPTH; i++)
			fputs(parts[part].repeated, out);
	}
	fputs("leaf()>)", out);
	fclose(out);
	assert_calls(&f, expected);
}

enum { MISSING = 0x9000 };

/* main calls deep, which calls code that is not there. */
static void call_missing_code(struct fixture *f, bool compresses, bool syncs)
{
	start(f, MAIN);
	f->manifest.pt.return_compression = compresses;
	go(f, DEEP);
	if (syncs)
		put_sync(f, 2000, DEEP);
	go(f, MISSING);
}

#define CUT_IN_MISSING_CODE "<main(deep([unknown](>)>)>)"

TEST(missing_code_that_returns_costs_no_caller)
{
	CLEANUP(fixture_done) struct fixture f;

	call_missing_code(&f, false, false);
	put_tnt(&f, "TTTTT");
	put_tsc(&f, 3000);
	go(&f, DEEP + FIRST_RETURN);
	go(&f, LEAF);
	assert_calls(&f, CUT_IN_MISSING_CODE "<main(<[gap](<deep(leaf(>)>)>)>)");
}

/* Another file cannot have called deep again without a packet. The rest of its own can. */
TEST(a_gap_is_shown_only_where_it_may_hide_a_recursion)
{
	static const struct task_switch switches[] = {{0, 0, {7, 7}}};

	for (int in_own_file = 0; in_own_file < 2; in_own_file++) {
		CLEANUP(fixture_done) struct fixture f;
		struct drawing drawing;

		fixture_init(&f);
		f.manifest.pt.return_compression = false;
		f.manifest.kernel_start = 1ULL << 63;
		f.switches = switches;
		f.switch_count = 1;
		fixture_map(&f, 0, 7, MAIN, BODY BODY BODY, 48, "main deep leaf")->size = 0x100;
		add_map(&f.journal, 0, 7, MAP_KIND_FILE, MISSING, 0x100, "/library");
		put_sync(&f, 1000, MAIN);
		go(&f, DEEP);
		go(&f, in_own_file ? MAIN + 0x80 : MISSING);
		go(&f, DEEP + FIRST_RETURN);
		go(&f, LEAF);

		CLEANUP(freep) char *text = draw(&f, &drawing);

		assert_non_null(strstr(text, in_own_file ? "<main(<[gap](<deep(leaf(" : "<main(<deep(leaf("));
	}
}

TEST(a_function_that_missing_code_calls_stands_apart_from_its_callers)
{
	CLEANUP(fixture_done) struct fixture f;

	call_missing_code(&f, false, false);
	go(&f, LEAF);
	assert_calls(&f, CUT_IN_MISSING_CODE "<main(<deep(<[unknown](<[gap](<leaf(>)>)>)>)>)");
}

TEST(a_taken_outcome_may_be_the_return_of_a_call_since_the_last_psb)
{
	static const struct {
		bool syncs;
		const char *outcomes, *calls;
	} cases[] = {
		{false, "NTN", CUT_IN_MISSING_CODE "<main(<deep(<[gap](<leaf(>)>)>)>)"},
		{false, "TNT", CUT_IN_MISSING_CODE "<main(<[gap](<leaf(>)>)>)"},
		{false, "TTT", CUT_IN_MISSING_CODE "<leaf(>)"},
		{true, "TTT", CUT_IN_MISSING_CODE "<main(<deep(<[gap](<leaf(>)>)>)>)"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(fixture_done) struct fixture f;

		call_missing_code(&f, true, cases[i].syncs);
		put_tnt(&f, cases[i].outcomes);
		put_tsc(&f, 3000);
		go(&f, LEAF);
		assert_calls(&f, cases[i].calls);
	}
}

TEST(no_caller_outlives_an_overflow_a_stop_or_a_switch_in_missing_code)
{
	static const struct task_switch switches[] = {{0, 0, {7, 7}}, {2000, 4000, {8, 8}}};

	for (int way = 0; way < 3; way++) {
		CLEANUP(fixture_done) struct fixture f;

		call_missing_code(&f, false, false);
		f.switches = switches;
		f.switch_count = way == 2 ? 2 : 1;
		if (way == 0)
			PUT(&f, ppt_ovf);
		else if (way == 1)
			put_stop(&f, MISSING + 1);
		put_tsc(&f, 3000);
		put_ip(&f, way == 0 ? ppt_fup : way == 1 ? ppt_tip_pge : ppt_tip, DEEP + FIRST_RETURN);
		assert_calls(&f, CUT_IN_MISSING_CODE "<deep(>)");
	}
}

/* Thread 7 sleeps in deep. Thread 8 may have made calls from the same places, and then 7's returns are
 * compressed. */
TEST(a_taken_outcome_may_also_end_an_older_call_after_a_task_switch)
{
	static const struct task_switch switches[] = {
		{0, 0, {7, 7}}, {2000, 2000, {8, 8}}, {4000, 4000, {7, 7}}};
	CLEANUP(fixture_done) struct fixture f;

	start(&f, MAIN);
	f.switches = switches;
	f.switch_count = ARRAY_SIZE(switches);
	go(&f, DEEP);
	put_sync(&f, 1500, DEEP);
	put_tsc(&f, 3000);
	go(&f, LEAF + RETURNS);
	go(&f, DEEP + FIRST_RETURN);
	put_tsc(&f, 5000);
	go(&f, LEAF + RETURNS);
	go(&f, DEEP + FIRST_RETURN);
	go(&f, MISSING);
	put_tnt(&f, "TTTT");
	put_tsc(&f, 6000);
	go(&f, LEAF);
	f.manifest.pt.return_compression = true;

	struct drawing drawing;
	CLEANUP(freep) char *text = draw(&f, &drawing);

	assert_non_null(strstr(text, "[unknown](>)>)>)<leaf(>)"));
}

TEST(a_stack_that_begins_during_a_task_switch_is_not_kept_for_the_task_that_leaves)
{
	static const struct task_switch switches[] = {
		{0, 0, {7, 7}}, {2000, 4000, {8, 8}}, {6000, 6000, {7, 7}}};
	CLEANUP(fixture_done) struct fixture f;

	start(&f, MAIN);
	f.switches = switches;
	f.switch_count = ARRAY_SIZE(switches);
	go(&f, MISSING);
	put_tsc(&f, 3000);
	go(&f, DEEP);
	put_tsc(&f, 5000);
	go(&f, LEAF);
	put_tsc(&f, 7000);
	go(&f, MAIN);
	go(&f, LEAF);
	assert_calls(&f, "<main([unknown](>)>)<deep(leaf(>)>)<leaf(main(<main(leaf(>)>)>)>)");
}

TEST(functions_that_keep_jumping_to_each_other_do_not_climb)
{
	CLEANUP(fixture_done) struct fixture f;
	struct drawing drawing;

	fixture_init(&f);
	fixture_map(&f, 0, KERNEL_PID, MAIN, BODY JUMPER JUMPER, 48, "main deep leaf");
	put_sync(&f, 1000, MAIN);
	for (int i = 0; i < 1000; i++)
		go(&f, i % 2 ? LEAF : DEEP);
	free(draw(&f, &drawing));
	assert_int_equal(drawing.deepest, 2);
}

/* Thread 7 is away from 2000 to 5000, in a call by deep, while the idle task returns from leaf. */
static void leave_and_come_back(struct fixture *f)
{
	static const struct task_switch switches[] = {
		{0, 0, {7, 7}}, {2000, 2000, {0, 0}}, {5000, 5000, {7, 7}}};

	start(f, MAIN);
	f->switches = switches;
	f->switch_count = ARRAY_SIZE(switches);
	go(f, DEEP);
	put_ip(f, ppt_tip_pgd, LEAF);
	put_tsc(f, 3000);
	put_ip(f, ppt_tip_pge, LEAF + RETURNS);
	put_ip(f, ppt_tip_pgd, MAIN);
	put_tsc(f, 6000);
	put_ip(f, ppt_tip_pge, DEEP + FIRST_RETURN);
	call_leaf(f, DEEP + RETURNS);
	go(f, MAIN + FIRST_RETURN);
}

TEST(a_stack_outlasts_a_sleep)
{
	CLEANUP(fixture_done) struct fixture f;
	struct drawing drawing;

	leave_and_come_back(&f);

	CLEANUP(freep) char *text = draw(&f, &drawing);

	assert_string_equal(text, "<main(deep(leaf(<leaf())leaf())>)");
	assert_int_equal(drawing.longest_away, 3000);
}

TEST(no_call_is_known_to_sleep_after_a_trace_stop)
{
	static const struct task_switch switches[] = {{0, 0, {7, 7}}, {2000, 2000, {0, 0}}};

	for (int stops = 0; stops < 2; stops++) {
		CLEANUP(fixture_done) struct fixture f;
		struct drawing drawing;

		start(&f, MAIN);
		f.switches = switches;
		f.switch_count = ARRAY_SIZE(switches);
		f.manifest.trigger.time = 5000;
		go(&f, DEEP);
		put_ip(&f, ppt_tip_pgd, LEAF);
		if (stops)
			put_packet(&f, (struct pt_packet){.type = ppt_stop});
		free(draw(&f, &drawing));
		assert_int_equal(drawing.longest_away, stops ? 0 : 3000);
	}
}

#define BROKEN_IN_TWO "<main(deep(leaf(<leaf()>)>)>)<main(<deep(leaf())>)"

TEST(a_stack_does_not_outlast_a_turn_on_a_cpu_whose_trace_lacks_it)
{
	CLEANUP(fixture_done) struct fixture f;

	leave_and_come_back(&f);
	f.elsewhere = &(struct task_switch){2500, 2500, {7, 7}};
	assert_calls(&f, BROKEN_IN_TWO);
}

TEST(nor_a_time_when_it_may_have_run_on_a_cpu_that_was_left_out)
{
	CLEANUP(fixture_done) struct fixture f;

	leave_and_come_back(&f);
	f.manifest.recorder.cpus_left_out = true;
	assert_calls(&f, BROKEN_IN_TWO);
}

TEST(nor_a_change_of_its_affinity_if_isolated_cpus_were_left_out)
{
	for (int moves = 0; moves < 2; moves++) {
		CLEANUP(fixture_done) struct fixture f;

		leave_and_come_back(&f);
		f.manifest.recorder.isolated_left_out = true;
		if (moves)
			fixture_map(&f, 1, KERNEL_PID, MAIN, BODY BODY BODY, 48, "main setaffinity leaf");
		assert_calls(&f, moves ? "<main(setaffinity(leaf(<leaf()>)>)>)<main(<setaffinity(leaf())>)"
				       : "<main(deep(leaf(<leaf())leaf())>)");
	}
}

TEST(a_guest_is_one_call_and_costs_its_host_no_caller)
{
	CLEANUP(fixture_done) struct fixture f;

	fixture_init(&f);
	fixture_map(&f, 0, KERNEL_PID, MAIN, BODY "\x0f\x01\xc3\x90\xc3" PADDING BODY, 48, "main deep leaf");
	put_sync(&f, 1000, MAIN);
	go(&f, DEEP);
	PUT(&f, ppt_pip, .pip = {0x5000, 1});
	go(&f, LEAF);
	put_tnt(&f, "TNTNTN");
	go(&f, MAIN);
	put_tnt(&f, "TNTNTN");
	PUT(&f, ppt_pip, .pip = {0x6000, 0});
	go(&f, DEEP + 3);
	go(&f, MAIN + FIRST_RETURN);
	call_leaf(&f, MAIN + RETURNS);
	assert_calls(&f, "<main(deep([guest]())leaf()>)");
}

TEST(so_it_is_where_only_user_code_is_traced)
{
	static const struct task_switch switches[] = {{0, 0, {7, 7}}};
	CLEANUP(fixture_done) struct fixture f;

	fixture_init(&f);
	f.manifest.kernel_start = 1ULL << 63;
	f.manifest.recorder.kernel = false;
	f.manifest.pt.mtc = true;
	f.manifest.trigger.time = 2000;
	f.switches = switches;
	f.switch_count = 1;
	fixture_map(&f, 0, 7, MAIN, BODY "\x0f\x05\x90\x90\xc3" PADDING BODY, 48, "main ioctl leaf");
	put_sync(&f, 1000, MAIN);
	go(&f, DEEP);
	put_ip(&f, ppt_tip_pgd, 0);
	put_ip(&f, ppt_tip_pge, LEAF);
	PUT(&f, ppt_psb);
	PUT(&f, ppt_tsc, .tsc = {60 * NSEC_PER_SEC});
	PUT(&f, ppt_tma, .tma = {11, 0});
	put_ip(&f, ppt_fup, LEAF);
	PUT(&f, ppt_psbend);
	go(&f, MAIN);
	put_stop(&f, MAIN);
	put_ip(&f, ppt_tip_pge, DEEP + 2);
	go(&f, MAIN + FIRST_RETURN);
	call_leaf(&f, MAIN + RETURNS);
	assert_calls(&f, "<main(ioctl([kernel]([guest]()[syscall: ioctl]))leaf()>)");
}

TEST(the_padding_before_a_function_is_that_function)
{
	CLEANUP(fixture_done) struct fixture f;

	fixture_init(&f);
	fixture_map(&f, 0, KERNEL_PID, MAIN, BODY PADDING "\x90\x90\x90\x90\x90\xc3", 33,
		    "main __pfx_leaf leaf");
	put_sync(&f, 1000, MAIN);
	go(&f, LEAF - 5);
	go(&f, MAIN + FIRST_RETURN);
	assert_calls(&f, "<main(leaf()>)");
}

TEST(no_stack_begins_in_a_thunk)
{
	enum { THUNK = 0x1010, HANDLER = 0x1030 };

	for (int interrupted = 0; interrupted < 2; interrupted++) {
		CLEANUP(fixture_done) struct fixture f;

		fixture_init(&f);
		f.manifest.pt.return_compression = false;
		fixture_map(&f, 0, KERNEL_PID, MAIN, BODY JUMPER BODY "\x48\xcf", 50,
			    "main __x86_indirect_its_thunk_rax leaf handler");
		put_sync(&f, 1000, interrupted ? HANDLER : THUNK);
		if (interrupted)
			go(&f, THUNK);
		call_leaf(&f, MAIN + FIRST_RETURN);
		assert_calls(&f, interrupted ? "<handler()<main(<leaf()>)" : "<main(<leaf()>)");
	}
}

/* The jump is the function's own, or that of an ITS thunk, or a retpoline's return. */
TEST(a_jump_of_the_kernel_to_no_code_is_a_tail_call_under_every_mitigation)
{
	static const char code[][49] = {
		BODY JUMPER JUMPER,
		BODY "\xe9\x0b\x00\x00\x00" PADDING JUMPER,
		BODY "\xe9\x0b\x00\x00\x00" PADDING "\xc3",
	};

	for (size_t i = 0; i < ARRAY_SIZE(code); i++) {
		CLEANUP(fixture_done) struct fixture f;

		fixture_init(&f);
		f.manifest.pt.return_compression = false;
		fixture_map(&f, 0, KERNEL_PID, MAIN, code[i], 48, "main deep __x86_indirect_its_thunk_rax");
		put_sync(&f, 1000, MAIN);
		go(&f, DEEP);
		go(&f, MISSING);
		assert_calls(&f, CUT_IN_MISSING_CODE);
	}
}

/* main makes a system call and is then interrupted. The entry calls a handler, and returns by ERETU. */
static void assert_shared_entry(const char *names, const char *expected)
{
	enum { ENTRY = 0x1010, SYSCALL_HANDLER = 0x1020, OTHER_HANDLER = 0x1030 };
	CLEANUP(fixture_done) struct fixture f;

	fixture_init(&f);
	fixture_map(&f, 0, KERNEL_PID, MAIN,
		    "\x0f\x05\x90\x90\x90" PADDING
		    "\xff\xd0\xf3\x0f\x01\xca\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc" BODY BODY,
		    64, names);
	put_sync(&f, 1000, MAIN);
	for (uint64_t handler = SYSCALL_HANDLER; handler <= OTHER_HANDLER; handler += 0x10) {
		if (handler == OTHER_HANDLER)
			put_ip(&f, ppt_fup, MAIN + 2);
		go(&f, ENTRY);
		go(&f, handler + RETURNS);
		go(&f, ENTRY + 2);
		go(&f, MAIN + 2);
	}
	assert_calls(&f, expected);
}

TEST(at_the_one_entry_of_fred_and_of_arm64_the_handler_names_the_event)
{
	assert_shared_entry("main asm_fred_entrypoint_user __x64_sys_read exc_page_fault",
			    "<main(asm_fred_entrypoint_user(__x64_sys_read()[syscall: read])"
			    "asm_fred_entrypoint_user(exc_page_fault()[fault: page fault])>)");
	assert_shared_entry("main vectors __arm64_sys_read arch_timer_handler_phys",
			    "<main(vectors(__arm64_sys_read()[syscall: read])"
			    "vectors(arch_timer_handler_phys()[interrupt: timer interrupt])>)");
	assert_shared_entry("main vectors __arm64_sys_read el0_undef",
			    "<main(vectors(__arm64_sys_read()[syscall: read])"
			    "vectors(el0_undef()[fault: undefined instruction])>)");
}

/* As in arm64's kernel, the way from the hardened vectors into the middle of the plain ones is a return. */
TEST(the_hardened_vectors_of_arm64_cost_no_caller)
{
	enum { HARDENED = 0x1010, PLAIN = 0x1021, HANDLER = 0x1030 };
	CLEANUP(fixture_done) struct fixture f;

	fixture_init(&f);
	f.manifest.pt.return_compression = false;
	fixture_map(&f, 0, KERNEL_PID, MAIN,
		    "\x0f\x05\x90\x90\x90" PADDING "\xc3\xcc\xcc\xcc\xcc" PADDING
		    "\x90\xff\xd0\xf3\x0f\x01\xca\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc" BODY,
		    64, "main __bp_harden_el1_vectors vectors __arm64_sys_read");
	put_sync(&f, 1000, MAIN);
	go(&f, HARDENED);
	go(&f, PLAIN);
	go(&f, HANDLER + RETURNS);
	go(&f, PLAIN + 2);
	go(&f, MAIN + 2);
	assert_calls(&f, "<main(__bp_harden_el1_vectors(__arm64_sys_read()[syscall: read])>)");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unmatched_returns_reveal_callers_from_the_start),
		cmocka_unit_test(frames_nest_again_after_a_gap_at_depth_fifty),
		cmocka_unit_test(missing_code_that_returns_costs_no_caller),
		cmocka_unit_test(a_gap_is_shown_only_where_it_may_hide_a_recursion),
		cmocka_unit_test(a_function_that_missing_code_calls_stands_apart_from_its_callers),
		cmocka_unit_test(a_taken_outcome_may_be_the_return_of_a_call_since_the_last_psb),
		cmocka_unit_test(no_caller_outlives_an_overflow_a_stop_or_a_switch_in_missing_code),
		cmocka_unit_test(a_taken_outcome_may_also_end_an_older_call_after_a_task_switch),
		cmocka_unit_test(
			a_stack_that_begins_during_a_task_switch_is_not_kept_for_the_task_that_leaves),
		cmocka_unit_test(functions_that_keep_jumping_to_each_other_do_not_climb),
		cmocka_unit_test(nor_a_change_of_its_affinity_if_isolated_cpus_were_left_out),
		cmocka_unit_test(a_guest_is_one_call_and_costs_its_host_no_caller),
		cmocka_unit_test(so_it_is_where_only_user_code_is_traced),
		cmocka_unit_test(the_padding_before_a_function_is_that_function),
		cmocka_unit_test(no_stack_begins_in_a_thunk),
		cmocka_unit_test(a_jump_of_the_kernel_to_no_code_is_a_tail_call_under_every_mitigation),
		cmocka_unit_test(at_the_one_entry_of_fred_and_of_arm64_the_handler_names_the_event),
		cmocka_unit_test(the_hardened_vectors_of_arm64_cost_no_caller),
		cmocka_unit_test(a_stack_outlasts_a_sleep),
		cmocka_unit_test(no_call_is_known_to_sleep_after_a_trace_stop),
		cmocka_unit_test(a_stack_does_not_outlast_a_turn_on_a_cpu_whose_trace_lacks_it),
		cmocka_unit_test(nor_a_time_when_it_may_have_run_on_a_cpu_that_was_left_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
