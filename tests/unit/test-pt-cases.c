/* Small traces, written out, for code that changes or is missing, for tasks, and for errata. */
#include "tests/unit/pt-fixture.h"

#define FIXTURE(name)                                                                                        \
	CLEANUP(fixture_done) struct fixture name;                                                           \
	fixture_init(&(name))
#define MAP(fixture, time, pid, address, code)                                                               \
	fixture_map(fixture, time, pid, address, code, sizeof(code) - 1, NULL)

#define NOP5 "\x0f\x1f\x44\x00\x00"
#define JMP_RAX "\xff\xe0"
#define SYSCALL "\x0f\x05"
#define KERNEL 0xffff800000000000

/* 1000: a static key; 1005: jz 1000; 1007: jmp *%rax; 1009: jmp *%rax */
static void map_static_key(struct fixture *f, uint64_t switched_at)
{
	MAP(f, 0, KERNEL_PID, 0x1000, "\xe9\x04\0\0\0\x74\xf9" JMP_RAX JMP_RAX);
	add_poke(&f->journal, switched_at, 0x1000, 5, 5, NOP5 "\xe9\x04\0\0\0");
}

TEST(a_poke_takes_effect_at_its_time)
{
	FIXTURE(f);
	map_static_key(&f, 2000);
	put_sync(&f, 1000, 0x1000);
	put_tnt(&f, "N");
	put_tsc(&f, 3000);
	put_ip(&f, ppt_tip, 0x1000);
	put_ip(&f, ppt_tip, 0x1007);
	put_stop(&f, 0x1007);
	assert_flow(&f, "begin:1000 1007>1000 1000>1009 1009>1007 1007>0 end");
}

static void put_trace_stop(struct fixture *f)
{
	put_ip(f, ppt_tip_pgd, 0x5000);
	put_packet(f, (struct pt_packet){.type = ppt_stop});
}

TEST(a_trace_stop_is_a_gap_only_if_more_trace_follows)
{
	for (int resumption = 0; resumption < 3; resumption++) {
		FIXTURE(f);
		MAP(&f, 0, KERNEL_PID, 0x1000, JMP_RAX);
		/* In a trace of the kernel alone, it is no sign of a pause that tracing ends and starts. */
		f.manifest.recorder.user = false;
		put_sync(&f, 1000, 0x1000);
		put_trace_stop(&f);
		if (resumption == 1)
			put_tsc(&f, 9000);
		if (resumption == 2)
			put_sync(&f, 9000, 0);
		if (resumption) {
			put_ip(&f, ppt_tip_pge, 0x1000);
			put_stop(&f, 0x1000);
		}
		assert_flow(&f, resumption ? "begin:1000 1000>0 end gap:stopped begin:1000 1000>0 end"
					   : "begin:1000 1000>0 end");

		CLEANUP(decoded_done) struct decoded decoded = decode_fixture(&f);

		assert_int_equal(decoded.totals.stopped, !resumption);
	}
}

TEST(where_time_is_coarse_the_version_that_fits_is_chosen)
{
	FIXTURE(f);
	map_static_key(&f, 2000);
	put_sync(&f, 1000, 0x1000);
	put_tnt(&f, "TTN");
	put_ip(&f, ppt_tip, 0x1000);
	put_ip(&f, ppt_tip, 0x1000);
	put_ip(&f, ppt_tip, 0x1007);
	put_sync(&f, 3000, 0x1007);
	assert_flow(&f, "begin:1000 1005>1000 1005>1000 1007>1000 1000>1009 1009>1000 1000>1009 1009>1007");
}

TEST(a_poke_far_from_the_trace_explains_no_mismatch)
{
	FIXTURE(f);
	map_static_key(&f, NSEC_PER_SEC);
	put_sync(&f, 1000, 0x1000);
	put_ip(&f, ppt_tip, 0x1007);
	put_sync(&f, 3000, 0x1007);
	assert_flow(&f, "begin:1000 gap:mismatch begin:1007");
}

TEST(flow_before_a_mismatch_is_taken_back)
{
	FIXTURE(f);
	MAP(&f, 0, KERNEL_PID, 0x1000, JMP_RAX "\x74\xfe\xeb\x00\xcc");
	put_sync(&f, 1000, 0x1000);
	put_ip(&f, ppt_tip, 0x1002);
	put_tnt(&f, "TTNT");
	put_ip(&f, ppt_tip, 0x1002);
	put_tnt(&f, "T");
	put_stop(&f, 0x1002);
	assert_flow(&f, "begin:1000 1000>1002 gap:mismatch begin:1002 1002>1002 1002>0 end");
}

TEST(rewritten_jit_code_is_a_gap_and_no_error)
{
	FIXTURE(f);
	MAP(&f, 0, KERNEL_PID, 0x1000, JMP_RAX "\x74\xfc");
	MAP(&f, 0, KERNEL_PID, 0x2000, "\xeb\x00" JMP_RAX)->flags = MAP_FLAG_MUTABLE;
	put_sync(&f, 1000, 0x1000);
	put_ip(&f, ppt_tip, 0x2000);
	put_ip(&f, ppt_tip, 0x1000);
	put_ip(&f, ppt_tip, 0x2000);
	put_tnt(&f, "T");
	put_ip(&f, ppt_tip, 0x1002);
	put_tnt(&f, "T");
	put_stop(&f, 0x1000);
	assert_flow(&f, "begin:1000 1000>2000 gap:code-changed begin:1000 1000>2000 gap:code-changed "
			"begin:1002 1002>1000 1000>0 end");
}

TEST(a_return_out_of_missing_code_is_not_guessed)
{
	FIXTURE(f);
	/* 1000: call 2000; 1005: ret; 1006: jmp *%rax */
	MAP(&f, 0, KERNEL_PID, 0x1000, "\xe8\xfb\x0f\0\0\xc3" JMP_RAX);
	add_map(&f.journal, 0, KERNEL_PID, MAP_KIND_MODULE, 0x2000, 0x100, "absent");
	put_sync(&f, 1000, 0x1000);
	put_tnt(&f, "NT");
	put_ip(&f, ppt_tip, 0x1005);
	put_tnt(&f, "T");
	put_ip(&f, ppt_tip, 0x1006);
	put_stop(&f, 0x1006);
	assert_flow(&f, "begin:1000 1000>2000 gap:no-code begin:1005 gap:no-code begin:1006 1006>0 end");
}

/* 1000: call *%rax, into missing code; 1002: jz 1002; 1004: ret */
static void enter_missing_code(struct fixture *f)
{
	MAP(f, 0, KERNEL_PID, 0x1000, "\xff\xd0\x74\xfe\xc3");
	put_sync(f, 1000, 0x1000);
	put_ip(f, ppt_tip, 0x9000);
}

TEST(a_tip_that_forced_its_tnt_out_ends_a_gap)
{
	FIXTURE(f);
	enter_missing_code(&f);
	put_tnt(&f, "TT");
	put_ip(&f, ppt_tip, 0x1004);
	put_ip(&f, ppt_tip, 0x1002);
	PUT(&f, ppt_pad);
	PUT(&f, ppt_cyc, .cyc = {100000});
	put_tnt(&f, "T");
	assert_flow(&f, "begin:1000 1000>9000 gap:unmapped begin:1002 1002>1002");
}

TEST(a_tip_that_may_have_been_deferred_ends_no_gap)
{
	FIXTURE(f);
	enter_missing_code(&f);
	put_tnt(&f, "TTTTTT");
	put_ip(&f, ppt_tip, 0x1002);
	put_tnt(&f, "TT");
	put_stop(&f, 0x1002);
	put_ip(&f, ppt_tip_pge, 0x9000);
	put_tnt(&f, "TT");
	put_ip(&f, ppt_tip, 0x1002);
	PUT(&f, ppt_mtc);
	put_tnt(&f, "T");
	put_stop(&f, 0x1002);
	assert_flow(&f, "begin:1000 1000>9000 gap:unmapped");
}

TEST(a_tip_ends_a_gap_if_the_code_leaves_no_room_for_dropped_outcomes)
{
	FIXTURE(f);
	enter_missing_code(&f);
	MAP(&f, 0, KERNEL_PID, 0x2000, "\x74\x00" JMP_RAX);
	put_tnt(&f, "TTTTTT");
	put_ip(&f, ppt_tip, 0x2000);
	put_tnt(&f, "N");
	put_ip(&f, ppt_tip_pgd, 0);
	assert_flow(&f, "begin:1000 1000>9000 gap:unmapped begin:2000 2002>0 end");
}

TEST(a_tip_ends_a_gap_if_it_leads_straight_to_the_next_pip)
{
	FIXTURE(f);
	enter_missing_code(&f);
	MAP(&f, 0, KERNEL_PID, 0x2000, "\x0f\x22\xd8\x74\xfe");
	put_tnt(&f, "TTTTTT");
	put_ip(&f, ppt_tip, 0x2000);
	PUT(&f, ppt_pip, .pip = {0x5000, 0});
	put_tnt(&f, "T");
	assert_flow(&f, "begin:1000 1000>9000 gap:unmapped begin:2000 2003>2003");
}

TEST(a_deferred_tip_is_not_taken_a_second_time_after_a_gap)
{
	FIXTURE(f);
	/* 1000: jz 1002; 1002: jmp *%rax; 1004: jz 1006, which is missing */
	MAP(&f, 0, KERNEL_PID, 0x1000, "\x74\x00" JMP_RAX "\x74\x00");
	put_sync(&f, 1000, 0x1000);
	put_tnt(&f, "NNN");
	put_ip(&f, ppt_tip, 0x1004);
	put_tnt(&f, "T");
	assert_flow(&f, "begin:1000 1002>1004 gap:unmapped");
}

TEST(an_unknown_instruction_is_a_gap_that_takes_nothing_back)
{
	FIXTURE(f);
	MAP(&f, 0, KERNEL_PID, 0x1000, "\xeb\x00\x0f\x04" JMP_RAX "\xeb\x00\x06");
	put_sync(&f, 1000, 0x1000);
	put_ip(&f, ppt_tip, 0x1004);
	put_ip(&f, ppt_tip, 0x1006);
	put_ip(&f, ppt_tip_pgd, 0);
	assert_flow(&f, "begin:1000 1000>1002 gap:unknown-instruction begin:1004 1004>1006 gap:mismatch");
}

#define PUT_BYTES(fixture, bytes) put_bytes(fixture, bytes, sizeof(bytes) - 1)

static void put_bytes(struct fixture *f, const char *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		PUT(f, ppt_pad);
		f->trace[f->size - 1] = (uint8_t)bytes[i];
	}
}

TEST(the_fup_of_an_event_packet_is_no_interrupt)
{
	FIXTURE(f);
	MAP(&f, 0, KERNEL_PID, 0x1000, "\x90" JMP_RAX);
	put_sync(&f, 1000, 0x1000);
	PUT_BYTES(&f, "\x02\x13\x82\x00"); /* CFE with IP */
	put_ip(&f, ppt_fup, 0x1000);
	put_ip(&f, ppt_tip, 0x1000);
	PUT_BYTES(&f, "\xd9\xc0\x01\x06\x06"); /* TRIG with IP and a count */
	put_ip(&f, ppt_fup, 0x1000);
	put_ip(&f, ppt_tip, 0x1000);
	PUT_BYTES(&f, "\x99\x05"); /* MODE.Exec that sets the interrupt flag */
	put_ip(&f, ppt_fup, 0x1000);
	put_ip(&f, ppt_tip, 0x1000);
	PUT_BYTES(&f, "\x02\x53\x00"
		      "12345678"
		      "\x02\x13\x01\x0e"); /* EVD and CFE of a page fault */
	put_ip(&f, ppt_fup, 0x1000);
	put_ip(&f, ppt_tip, 0x1001);
	assert_flow(&f, "begin:1000 1001>1000 1001>1000 1001>1000 1000>1001");
}

TEST(a_loop_of_direct_jumps_cannot_hold_the_decoder)
{
	FIXTURE(f);
	MAP(&f, 0, KERNEL_PID, 0x1000, "\xeb\xfe");
	put_sync(&f, 1000, 0x1000);
	put_tnt(&f, "T");
	assert_flow(&f, "begin:1000 gap:mismatch");
}

TEST(an_unknown_packet_costs_only_its_segment)
{
	FIXTURE(f);
	MAP(&f, 0, KERNEL_PID, 0x1000, JMP_RAX);
	put_sync(&f, 1000, 0x1000);
	put_ip(&f, ppt_tip, 0x1000);
	PUT(&f, ppt_cbr, .cbr = {1});
	f.trace[f.size - 3] = 0xff;
	put_sync(&f, 2000, 0x1000);
	put_stop(&f, 0x1000);
	assert_flow(&f, "begin:1000 1000>1000 gap:unknown-packet begin:1000 1000>0 end");
}

/* Two processes with different code at one address. */
static void map_two_processes(struct fixture *f)
{
	static const struct task_switch switches[] = {{0, 0, {7, 7}}, {2000, 2100, {8, 8}}};

	f->manifest.kernel_start = KERNEL;
	f->manifest.recorder.user = true;
	f->switches = switches;
	f->switch_count = ARRAY_SIZE(switches);
	MAP(f, 0, 7, 0x1000, SYSCALL);
	MAP(f, 0, 8, 0x1000, "\x90" SYSCALL);
}

/* Each jmp *%rax stands for the trap and the kernel's return to the slot. */
TEST(a_return_under_a_uprobe_is_followed_and_a_jump_is_a_gap)
{
	FIXTURE(f);
	map_two_processes(&f);
	/* 2000: call 200e; 2005: call 200e; 200a, 200c and 200e: jmp *%rax */
	MAP(&f, 0, 7, 0x2000, "\xe8\x09\0\0\0\xe8\x04\0\0\0" JMP_RAX JMP_RAX JMP_RAX);
	add_map(&f.journal, 0, 7, MAP_KIND_SPECIAL, 0x9000, 0x1000, "[uprobes]");
	put_sync(&f, 1000, 0x2000);
	put_ip(&f, ppt_tip, 0x9080);
	put_tnt(&f, "T");
	put_ip(&f, ppt_tip, 0x9080);
	put_ip(&f, ppt_tip, 0x200a);
	put_ip(&f, ppt_tip, 0x9080);
	put_ip(&f, ppt_tip, 0x200c);
	put_stop(&f, 0x200c);
	assert_flow(&f,
		    "task:7 begin:2000 2000>200e 200e>9080 9080>2005 2005>200e 200e>9080 9080>200a 200a>9080 "
		    "gap:no-code begin:200c 200c>0 end");
}

TEST(tasks_change_where_the_kernel_switches_them)
{
	FIXTURE(f);
	map_two_processes(&f);
	fixture_map(&f, 0, KERNEL_PID, KERNEL, "\x48\x0f\x07\xeb\xfb", 5, "__switch_to");
	put_sync(&f, 1000, 0x1000);
	put_ip(&f, ppt_tip, KERNEL + 3);
	put_ip(&f, ppt_tip, 0x1000);
	put_ip(&f, ppt_tip, KERNEL + 3);
	put_sync(&f, 3000, KERNEL + 3);
	assert_flow(&f, "task:7 begin:1000 1000>ffff800000000003 ffff800000000003>ffff800000000000 task:8 "
			"ffff800000000000>1000 1001>ffff800000000003");
}

static void put_two_system_calls(struct fixture *f, uint64_t second_at)
{
	f->manifest.recorder.kernel = false;
	put_sync(f, 1000, 0x1000);
	put_ip(f, ppt_tip_pgd, 0);
	if (second_at)
		put_tsc(f, second_at);
	put_ip(f, ppt_tip_pge, 0x1000);
	put_ip(f, ppt_tip_pgd, 0);
}

TEST(user_code_is_read_in_the_task_of_its_time)
{
	FIXTURE(f);
	map_two_processes(&f);
	put_two_system_calls(&f, 2050);
	assert_flow(&f, "task:7 begin:1000 1000>0 end task:8 begin:1000 1001>0 end");
}

TEST(user_code_of_an_uncertain_task_is_not_read)
{
	FIXTURE(f);
	map_two_processes(&f);
	put_two_system_calls(&f, 0);
	put_sync(&f, 3000, 0);
	assert_flow(&f, "task:7 begin:1000 1000>0 end task:-1 begin:1000 gap:unknown-task");
}

TEST(a_pause_shows_in_a_trace_of_user_code)
{
	FIXTURE(f);
	map_two_processes(&f);
	add_span(&f.journal, JOURNAL_PAUSE, 1100, 1800, 0);
	put_two_system_calls(&f, 1900);
	assert_flow(&f, "task:7 begin:1000 1000>0 end gap:paused begin:1000 1000>0 end");
}

TEST(a_guest_is_a_gap_and_its_addresses_stay_out)
{
	FIXTURE(f);
	MAP(&f, 0, KERNEL_PID, 0x1000, "\x0f\x01\xc3" JMP_RAX);
	put_sync(&f, 1000, 0x1000);
	PUT(&f, ppt_vmcs, .vmcs = {0x7000});
	PUT(&f, ppt_pip, .pip = {0x5000, 1});
	put_ip(&f, ppt_tip, 0x1003);
	put_ip(&f, ppt_tip, 0x1000);
	put_ip(&f, ppt_fup, 0x1000);
	PUT(&f, ppt_pip, .pip = {0x6000, 0});
	put_ip(&f, ppt_tip, 0x1003);
	put_stop(&f, 0x1003);
	assert_flow(&f, "begin:1000 1000>0 gap:guest begin:1003 1003>0 end");
}

enum { HOST_TSC = 800000000, MTC_TICKS = TSC_PER_CTC << MTC_PERIOD, GUEST_SEGMENT_TICKS = 100 * MTC_TICKS };

/* A segment that lasts GUEST_SEGMENT_TICKS, in the middle of which the host runs 1003 and goes back to its
 * guest. */
static void put_segment_of_kvm(struct fixture *f, uint64_t tsc, bool in_guest, int64_t offset)
{
	PUT(f, ppt_psb);
	put_tsc(f, in_guest ? tsc + offset : tsc);
	PUT(f, ppt_pip, .pip = {0x5000, in_guest});
	put_mode(f, ptem_64bit);
	put_ip(f, ppt_fup, 0x1000);
	PUT(f, ppt_psbend);
	if (!in_guest) {
		PUT(f, ppt_pip, .pip = {0x5000, 1});
		put_ip(f, ppt_tip, 0x7000);
	}
	for (uint64_t ticks = MTC_TICKS; ticks <= GUEST_SEGMENT_TICKS; ticks += MTC_TICKS) {
		PUT(f, ppt_mtc, .mtc = {(uint8_t)((tsc + ticks) / MTC_TICKS)});
		for (int i = 0; i < 100; i++)
			put_tnt(f, "TNTNTN");
		if (ticks == 10 * MTC_TICKS)
			put_tsc(f, tsc + ticks + offset);
		if (ticks != GUEST_SEGMENT_TICKS / 2)
			continue;
		put_ip(f, ppt_fup, 0x7000);
		PUT(f, ppt_pip, .pip = {0x6000, 0});
		put_ip(f, ppt_tip, 0x1003);
		PUT(f, ppt_pip, .pip = {0x5000, 1});
		put_ip(f, ppt_tip, 0x7000);
	}
}

/* The one PSB of the host comes first, in the middle, last or never, and the trace takes several parts. */
TEST(host_code_between_guests_has_the_hosts_time)
{
	enum { SEGMENTS = 12 };
	static const size_t host_segments[] = {0, 5, SEGMENTS - 1, SEGMENTS};

	for (size_t round = 0; round < 2 * ARRAY_SIZE(host_segments); round++) {
		FIXTURE(f);
		uint64_t tsc = HOST_TSC;

		MAP(&f, 0, KERNEL_PID, 0x1000, "\x0f\x01\xc3\xeb\xfb");
		for (size_t i = 0; i < SEGMENTS; i++, tsc += GUEST_SEGMENT_TICKS)
			put_segment_of_kvm(&f, tsc, i != host_segments[round / 2],
					   round % 2 ? -700000001 : 900000001);
		f.manifest.trigger.time = tsc;

		CLEANUP(decoded_done)
		struct decoded decoded =
			decode_bytes(&f, f.trace, f.size, (struct flow_options){.threads = 3});

		assert_in_range(decoded.totals.window.from, HOST_TSC, HOST_TSC + MTC_TICKS);
		assert_int_equal(decoded.totals.window.until, tsc);
		assert_int_equal(count_gaps(&decoded, GAP_NONE), count_gaps(&decoded, GAP_GUEST));
		tsc = HOST_TSC + GUEST_SEGMENT_TICKS / 2;
		for (const struct flow_event *e = decoded.events; e < decoded.events + decoded.count; e++) {
			if (e->kind == FLOW_RANGE && e->from == 0x1003) {
				assert_int_equal(e->time, tsc);
				tsc += GUEST_SEGMENT_TICKS;
			}
		}
		assert_int_equal(tsc, HOST_TSC + GUEST_SEGMENT_TICKS / 2 + SEGMENTS * GUEST_SEGMENT_TICKS);
	}
}

TEST(libipt_takes_neither_code_nor_time_from_a_guest)
{
	for (size_t host_segment = 0; host_segment < 3; host_segment++) {
		FIXTURE(f);
		uint64_t tsc = HOST_TSC;

		f.decoder = DECODER_LIBIPT;
		MAP(&f, 0, KERNEL_PID, 0x1000, "\x0f\x01\xc3\xeb\xfb");
		MAP(&f, 0, KERNEL_PID, 0x7000, "\x74\xfe\xeb\xfc");
		for (size_t i = 0; i < 3; i++, tsc += GUEST_SEGMENT_TICKS)
			put_segment_of_kvm(&f, tsc, i != host_segment, 900000001);

		CLEANUP(decoded_done) struct decoded decoded = decode_fixture(&f);

		assert_int_equal(decoded.totals.window.from, HOST_TSC + host_segment * GUEST_SEGMENT_TICKS);
		assert_int_equal(decoded.totals.window.until, decoded.totals.window.from);
		assert_flow(&f, host_segment ? "gap:guest begin:1000 1000>0 gap:guest"
					     : "begin:1000 1000>0 gap:guest");
	}
}

TEST(what_libipt_does_not_know_is_a_named_gap)
{
	static const char *const instructions[] = {
		"\xf3\x0f\x01\xca",                             /* eretu */
		"\xd5\x00\xa1\x00\x10\x00\x00\x00\x00\x00\x00", /* jmpabs */
		"\xd5\x08\xff\xe0",                             /* jmp *%rax, with REX2 */
		"\x0f\x04\x90\x90",                             /* none yet */
	};

	for (size_t i = 0; i < ARRAY_SIZE(instructions); i++) {
		FIXTURE(f);
		char code[32] = JMP_RAX;
		size_t size = i == 1 ? 11 : 4;

		memcpy(mempcpy(code + 2, instructions[i], size), JMP_RAX, sizeof(JMP_RAX));
		f.decoder = DECODER_LIBIPT;
		fixture_map(&f, 0, KERNEL_PID, 0x1000, code, sizeof(code), NULL);
		put_sync(&f, 1000, 0x1000);
		put_ip(&f, ppt_tip, 0x1002);
		put_ip(&f, ppt_tip, 0x1000);
		put_ip(&f, ppt_tip, 0x1000);
		put_sync(&f, 2000, 0x1000);
		put_ip(&f, ppt_tip, 0x1000);
		put_ip(&f, ppt_tip, 0x1000);
		PUT(&f, ppt_mnt);
		f.trace[f.size - 10] = 0xff;
		put_sync(&f, 3000, 0x1000);
		put_stop(&f, 0x1000);
		assert_flow(&f, "begin:1000 1000>1002 gap:unknown-instruction begin:1000 1000>1000 1000>0 "
				"gap:unknown-packet begin:1000 1000>0 end");
	}
}

#define UPTIME (100 * NSEC_PER_SEC)

/* Thread 7 has its system call at 1000 and a jump back there, and its guest runs at 1004, where it has code
 * too. */
static void start_user_trace_of_kvm(struct fixture *f)
{
	static const struct task_switch switches[] = {{0, 0, {7, 7}}};

	f->manifest.kernel_start = KERNEL;
	f->manifest.recorder.kernel = false;
	f->manifest.recorder.pid = 1;
	f->manifest.pt.mtc = true;
	f->switches = switches;
	f->switch_count = 1;
	MAP(f, 0, 7, 0x1000, SYSCALL JMP_RAX "\x90\x90\x74\xfc\xeb\xfa");
}

/* Its TSC may have an offset, and its TMA has none. */
static void put_user_segment_of_kvm(struct fixture *f, uint64_t tsc, int64_t offset, bool in_user_code)
{
	PUT(f, ppt_psb);
	PUT(f, ppt_tsc, .tsc = {tsc + offset});
	PUT(f, ppt_tma, .tma = {(uint16_t)(tsc / TSC_PER_CTC), (uint16_t)(tsc % TSC_PER_CTC)});
	put_mode(f, ptem_64bit);
	if (in_user_code)
		put_ip(f, ppt_fup, 0x1005);
	PUT(f, ppt_psbend);
	if (!in_user_code)
		put_ip(f, ppt_tip_pge, 0x1005);
	for (uint64_t ticks = MTC_TICKS; ticks <= GUEST_SEGMENT_TICKS; ticks += MTC_TICKS) {
		PUT(f, ppt_mtc, .mtc = {(uint8_t)((tsc + ticks) / MTC_TICKS)});
		for (int i = 0; i < 100; i++)
			put_tnt(f, "TNTNTN");
		if (ticks != GUEST_SEGMENT_TICKS / 2)
			continue;
		put_stop(f, 0x1005);
		put_ip(f, ppt_tip_pge, 0x1002);
		put_ip(f, ppt_tip, 0x1000);
		put_ip(f, ppt_tip_pgd, 0);
		put_ip(f, ppt_tip_pge, 0x1005);
	}
}

TEST(a_guest_that_no_pip_marks_is_known_by_its_clock)
{
	enum { SEGMENTS = 8 };
	static const size_t host_segments[] = {0, 5, SEGMENTS - 1, SEGMENTS};

	for (size_t round = 0; round < 4 * ARRAY_SIZE(host_segments); round++) {
		FIXTURE(f);
		size_t host_segment = host_segments[round / 4], returns = 0;
		int64_t offset = round & 1 ? -60000012345 : 70000012345;

		start_user_trace_of_kvm(&f);
		for (size_t i = 0; i < SEGMENTS; i++) {
			put_user_segment_of_kvm(&f, UPTIME + i * GUEST_SEGMENT_TICKS,
						i == host_segment ? 0 : offset,
						i != host_segment && i != host_segment + 1 && i % 2);
			if (i + 1 == host_segment || i == host_segment || i % 2)
				put_stop(&f, 0x1005);
		}
		f.manifest.trigger.time = f.frozen_at = UPTIME + (uint64_t)SEGMENTS * GUEST_SEGMENT_TICKS;

		const struct flow_options options = {round & 2 ? DECODER_LIBIPT : DECODER_NATIVE,
						     .threads = 3};
		CLEANUP(decoded_done) struct decoded decoded = decode_bytes(&f, f.trace, f.size, options);

		assert_true(count_gaps(&decoded, GAP_GUEST) > 0);
		assert_int_equal(count_gaps(&decoded, GAP_NONE), count_gaps(&decoded, GAP_GUEST));
		for (const struct flow_event *e = decoded.events; e < decoded.events + decoded.count; e++) {
			if (e->time || options.decoder == DECODER_NATIVE)
				assert_in_range(e->time, UPTIME, f.frozen_at);
			if (e->kind == FLOW_RANGE)
				assert_in_range(e->from, 0x1000, 0x1002);
			if (e->kind == FLOW_RANGE && e->from == 0x1002)
				assert_int_equal(e->time, UPTIME + returns++ * GUEST_SEGMENT_TICKS +
								  GUEST_SEGMENT_TICKS / 2);
		}
		assert_int_equal(returns, options.decoder == DECODER_NATIVE ? SEGMENTS : 0);
	}
}

TEST(a_guest_with_the_hosts_clock_is_known_by_its_threads_name)
{
	for (int is_vcpu = 0; is_vcpu < 2; is_vcpu++) {
		FIXTURE(f);
		start_user_trace_of_kvm(&f);
		add_task(&f.journal, JOURNAL_COMM, 0, 7, 7, is_vcpu ? "CPU 12/KVM" : "qemu");
		put_sync(&f, UPTIME, 0x1005);
		put_stop(&f, 0x1005);
		put_ip(&f, ppt_tip_pge, 0x1002);
		put_ip(&f, ppt_tip, 0x1000);
		put_ip(&f, ppt_tip_pgd, 0);
		put_ip(&f, ppt_tip_pge, 0x1005);
		put_stop(&f, 0x1005);
		f.manifest.trigger.time = f.frozen_at = UPTIME + 1000;
		assert_flow(&f, is_vcpu ? "task:7 gap:guest begin:1002 1002>1000 1000>0 end gap:guest"
					: "task:7 begin:1005 1005>0 end begin:1002 1002>1000 1000>0 end "
					  "begin:1005 1005>0 end");
	}
}

TEST(a_cpu_that_sleeps_for_long_has_no_guest)
{
	FIXTURE(f);
	start_user_trace_of_kvm(&f);
	for (uint64_t time = UPTIME; time < 2 * UPTIME; time += UPTIME / 2 + 12345) {
		put_sync(&f, time, 0);
		put_ip(&f, ppt_tip_pge, 0x1005);
		put_tnt(&f, "T");
		put_stop(&f, 0x1004);
	}
	put_tsc(&f, 3 * UPTIME);
	f.manifest.trigger.time = f.frozen_at = 3 * UPTIME + 1000;
	assert_flow(&f, "task:7 begin:1005 1006>1004 1004>0 end begin:1005 1006>1004 1004>0 end");
}

TEST(code_is_read_in_the_mode_that_the_trace_gives)
{
	FIXTURE(f);
	/* In 32-bit code 0x48 is an instruction, and not a prefix of the next. */
	MAP(&f, 0, KERNEL_PID, 0x1000, "\x48\xcf");
	put_sync(&f, 1000, 0x1000);
	put_mode(&f, ptem_32bit);
	put_ip(&f, ppt_tip, 0x1000);
	put_ip(&f, ppt_tip_pgd, 0);
	assert_flow(&f, "begin:1000 1000>1000 1001>0 end");
}

TEST(a_fup_before_tracing_starts_is_ignored_bdm70)
{
	FIXTURE(f);
	MAP(&f, 0, KERNEL_PID, 0x1000, JMP_RAX JMP_RAX);
	put_sync(&f, 1000, 0x1002);
	put_ip(&f, ppt_tip_pge, 0x1000);
	put_ip(&f, ppt_tip_pgd, 0);
	put_sync(&f, 2000, 0x1002);
	put_ip(&f, ppt_tip_pge, 0x1000);
	assert_flow(&f, "begin:1000 1000>0 end begin:1000");
}

TEST(a_wrong_outcome_before_an_abort_is_survived_bdm64)
{
	FIXTURE(f);
	f.manifest.pt.model = 79;
	MAP(&f, 0, KERNEL_PID, 0x1000, "\x74\x02" JMP_RAX JMP_RAX);
	put_sync(&f, 1000, 0x1000);
	put_tnt(&f, "T");
	PUT(&f, ppt_mode, .mode = {pt_mol_tsx, {.tsx = {.abrt = 1}}});
	put_ip(&f, ppt_fup, 0x1002);
	put_ip(&f, ppt_tip, 0x1000);
	assert_flow(&f, "begin:1000 1000>1004 1004>1000");
}

TEST(an_overflow_inside_a_cyc_is_seen_skd007)
{
	FIXTURE(f);
	f.manifest.pt.model = 94;
	MAP(&f, 0, KERNEL_PID, 0x1000, JMP_RAX JMP_RAX);
	put_sync(&f, 1000, 0x1000);
	PUT(&f, ppt_pad);
	f.trace[f.size - 1] = 0x07;
	PUT(&f, ppt_ovf);
	put_ip(&f, ppt_fup, 0x1002);
	assert_flow(&f, "begin:1000 gap:overflow begin:1002");
}

TEST(odd_packets_after_an_overflow_are_survived_skd010_apl11_apl12)
{
	FIXTURE(f);
	MAP(&f, 0, KERNEL_PID, 0x1000, JMP_RAX JMP_RAX JMP_RAX JMP_RAX);
	put_sync(&f, 1000, 0x1000);
	PUT(&f, ppt_ovf);
	put_ip(&f, ppt_tip, 0x1002);
	PUT(&f, ppt_ovf);
	put_ip(&f, ppt_tip_pgd, 0x1000);
	put_ip(&f, ppt_tip_pge, 0x1004);
	PUT(&f, ppt_ovf);
	put_ip(&f, ppt_fup, 0x1000);
	put_ip(&f, ppt_tip_pge, 0x1006);
	assert_flow(&f, "begin:1000 gap:overflow begin:1002 gap:overflow begin:1004 gap:overflow begin:1006");
}

TEST(entering_a_guest_runs_despite_its_fup_skd022)
{
	FIXTURE(f);
	MAP(&f, 0, KERNEL_PID, 0x1000, "\x90\x0f\x01\xc2");
	put_sync(&f, 1000, 0x1000);
	put_stop(&f, 0x1001);

	CLEANUP(decoded_done) struct decoded decoded = decode_fixture(&f);

	assert_int_equal(decoded.totals.instructions, 2);
}

TEST(a_jump_out_of_the_filter_needs_no_target_skl014)
{
	FIXTURE(f);
	MAP(&f, 0, KERNEL_PID, 0x1000, "\xeb\x00\xeb\x00" JMP_RAX);
	f.manifest.pt.ranges[f.manifest.pt.range_count++] = (struct pt_range){0x1000, 0x1004};
	put_sync(&f, 1000, 0x1000);
	put_ip(&f, ppt_tip_pgd, 0);
	assert_flow(&f, "begin:1000 1000>1002 1002>0 end");
}

TEST(a_garbled_tma_is_skipped_skz84)
{
	FIXTURE(f);
	f.manifest.pt.model = 207; /* which libipt 2.0.5 does not know */
	MAP(&f, 0, KERNEL_PID, 0x1000, JMP_RAX);
	put_sync(&f, 1000, 0x1000);
	PUT(&f, ppt_tma, .tma = {1, 1});
	PUT(&f, ppt_pad);
	memset(f.trace + f.size - 4, 0xff, 4);
	put_ip(&f, ppt_tip, 0x1000);
	assert_flow(&f, "begin:1000 1000>1000");
}

TEST(a_last_pip_shows_that_cr3_was_written)
{
	FIXTURE(f);
	MAP(&f, 0, KERNEL_PID, 0x1000, "\xeb\x00\x0f\x22\xd8\xeb\x00" JMP_RAX);
	put_sync(&f, 1000, 0x1000);
	PUT(&f, ppt_pip, .pip = {0x5000, 0});
	assert_flow(&f, "begin:1000 1000>1002");
}

TEST(a_call_through_a_null_pointer_leads_to_its_fault)
{
	FIXTURE(f);
	MAP(&f, 0, KERNEL_PID, 0x1000, JMP_RAX);
	put_sync(&f, 1000, 0x1000);
	PUT(&f, ppt_tip, .ip = {pt_ipc_sext_48, 0});
	PUT(&f, ppt_fup, .ip = {pt_ipc_update_16, 0});
	put_ip(&f, ppt_tip, 0x1000);
	put_stop(&f, 0x1000);
	assert_flow(&f, "begin:1000 1000>0 0>1000 1000>0 end");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_poke_takes_effect_at_its_time),
		cmocka_unit_test(a_trace_stop_is_a_gap_only_if_more_trace_follows),
		cmocka_unit_test(where_time_is_coarse_the_version_that_fits_is_chosen),
		cmocka_unit_test(a_poke_far_from_the_trace_explains_no_mismatch),
		cmocka_unit_test(flow_before_a_mismatch_is_taken_back),
		cmocka_unit_test(rewritten_jit_code_is_a_gap_and_no_error),
		cmocka_unit_test(a_return_out_of_missing_code_is_not_guessed),
		cmocka_unit_test(a_return_under_a_uprobe_is_followed_and_a_jump_is_a_gap),
		cmocka_unit_test(a_tip_that_forced_its_tnt_out_ends_a_gap),
		cmocka_unit_test(a_tip_that_may_have_been_deferred_ends_no_gap),
		cmocka_unit_test(a_tip_ends_a_gap_if_the_code_leaves_no_room_for_dropped_outcomes),
		cmocka_unit_test(a_tip_ends_a_gap_if_it_leads_straight_to_the_next_pip),
		cmocka_unit_test(a_deferred_tip_is_not_taken_a_second_time_after_a_gap),
		cmocka_unit_test(an_unknown_instruction_is_a_gap_that_takes_nothing_back),
		cmocka_unit_test(the_fup_of_an_event_packet_is_no_interrupt),
		cmocka_unit_test(host_code_between_guests_has_the_hosts_time),
		cmocka_unit_test(libipt_takes_neither_code_nor_time_from_a_guest),
		cmocka_unit_test(what_libipt_does_not_know_is_a_named_gap),
		cmocka_unit_test(a_guest_that_no_pip_marks_is_known_by_its_clock),
		cmocka_unit_test(a_guest_with_the_hosts_clock_is_known_by_its_threads_name),
		cmocka_unit_test(a_cpu_that_sleeps_for_long_has_no_guest),
		cmocka_unit_test(a_loop_of_direct_jumps_cannot_hold_the_decoder),
		cmocka_unit_test(an_unknown_packet_costs_only_its_segment),
		cmocka_unit_test(tasks_change_where_the_kernel_switches_them),
		cmocka_unit_test(user_code_is_read_in_the_task_of_its_time),
		cmocka_unit_test(user_code_of_an_uncertain_task_is_not_read),
		cmocka_unit_test(a_pause_shows_in_a_trace_of_user_code),
		cmocka_unit_test(a_guest_is_a_gap_and_its_addresses_stay_out),
		cmocka_unit_test(code_is_read_in_the_mode_that_the_trace_gives),
		cmocka_unit_test(a_fup_before_tracing_starts_is_ignored_bdm70),
		cmocka_unit_test(a_wrong_outcome_before_an_abort_is_survived_bdm64),
		cmocka_unit_test(an_overflow_inside_a_cyc_is_seen_skd007),
		cmocka_unit_test(odd_packets_after_an_overflow_are_survived_skd010_apl11_apl12),
		cmocka_unit_test(entering_a_guest_runs_despite_its_fup_skd022),
		cmocka_unit_test(a_jump_out_of_the_filter_needs_no_target_skl014),
		cmocka_unit_test(a_garbled_tma_is_skipped_skz84),
		cmocka_unit_test(a_call_through_a_null_pointer_leads_to_its_fault),
		cmocka_unit_test(a_last_pip_shows_that_cr3_was_written),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
