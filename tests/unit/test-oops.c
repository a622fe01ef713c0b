#include "lib/input/vmcore/kernel-log.h"
#include "lib/model/oops.h"
#include "tests/unit/test.h"

#define X86_REGISTER_LINES                                                                                   \
	"RSP: 0018:ffffb00000003d80 EFLAGS: 00010246\n"                                                      \
	"RAX: 0000000000000008 RBX: 0000000000000002 RCX: 0000000000000003\n"                                \
	"RBP: 0000000000000004 R08: 0000000000000005 R09: 0000000000000006\n"                                \
	"R10: 0000000000000007 R11: 0000000000000009 R12: 000000000000000a\n"

static const char x86[] =
	"BUG: kernel NULL pointer dereference, address: 0000000000000008\n"
	"Oops: 0002 [#1] PREEMPT SMP\n"
	"RIP: 0010:store+0xc/0x20 [driver]\nCode: 48 8b <89> 38 c3\n" X86_REGISTER_LINES "Call Trace:\n"
	" <TASK>\n"
	" ? __die+0x1a/0x60\n"
	" vfs_write+0x235/0x400\n"
	"RIP: 0033:0x7f0000001000\n"
	"RAX: ffffffffffffffda RDX: 0000000000000001\n"
	" </TASK>\n"
	"---[ end trace 0000000000000000 ]---\n";

static const char arm64[] =
	"Unable to handle kernel NULL pointer dereference at virtual address 0000000000000010\n"
	"Internal error: Oops: 0000000096000044 [#1] SMP\n"
	"pc : store+0x10/0x20 [driver]\n"
	"lr : caller+0x58/0x80 [driver]\n"
	"sp : ffff800008003c00\n"
	"x11: 000000000000000b x10: 000000000000000a x9 : 0000000000000009\n"
	"x2 : 0000000000000002 x1 : 0000000000000001 x0 : 0000000000000010\n"
	"Call trace:\n"
	" store+0x10/0x20 [driver]\n"
	" caller+0x58/0x80 [driver]\n";

static struct oops oops;

TEST(a_report_gives_the_kernels_registers_and_its_sure_frames)
{
	oops_parse(x86, &oops);
	assert_true(oops.is_oops && oops.has_address && oops.address == 8);
	assert_int_equal(oops.registers.count, X86_REGISTERS);
	assert_int_equal(oops.registers.values[0], 8);
	assert_int_equal(oops.registers.values[4], 0xffffb00000003d80);
	assert_int_equal(oops.registers.values[8], 5);
	assert_int_equal(oops.registers.values[12], 10);
	assert_false(crash_register_is_known(&oops.registers, 2));
	assert_int_equal(oops.frame_count, 2);
	assert_string_equal(oops.frames[0].module, "driver");
	assert_string_equal(oops.frames[1].function, "vfs_write");
	assert_int_equal(oops.frames[1].offset, 0x235);
	assert_int_equal(oops.code_size, 3);
	assert_memory_equal(oops.code, "\x89\x38\xc3", 3);
}

TEST(so_it_does_on_arm64)
{
	oops_parse(arm64, &oops);
	assert_true(oops.is_oops && oops.address == 16);
	assert_int_equal(oops.registers.count, ARM64_REGISTERS);
	assert_int_equal(oops.registers.known,
			 1 << 0 | 1 << 1 | 1 << 2 | 1 << 9 | 1 << 10 | 1 << 11 | 1ULL << 31);
	assert_int_equal(oops.registers.values[1], 1);
	assert_int_equal(oops.frame_count, 2);
	assert_string_equal(oops.frames[1].function, "caller");
}

TEST(a_warning_is_no_oops_but_has_registers)
{
	static const char warning[] =
		"WARNING: CPU: 1 PID: 9 at a.c:1 f+0x1/0x2\nRIP: 0010:f+0x1/0x2\n" X86_REGISTER_LINES;

	oops_parse(warning, &oops);
	assert_false(oops.is_oops);
	assert_true(oops_has_registers(warning));
}

TEST(dropping_the_registers_leaves_the_frames)
{
	const char *const reports[] = {x86, arm64};

	for (size_t i = 0; i < ARRAY_SIZE(reports); i++) {
		CLEANUP(freep) char *log = strdup(reports[i]);

		oops_drop_registers(log);
		assert_false(oops_has_registers(log));
		assert_null(strstr(log, "ffffffffffffffda"));
		oops_parse(log, &oops);
		assert_true(oops.is_oops && !oops.registers.known && oops.frame_count == 2);
	}
}

static void note_lines(struct last_words *words, const char *log)
{
	CLEANUP(freep) char *copy = strdup(log);

	for (char *rest = copy, *line; (line = strsep(&rest, "\n")) && *line;)
		last_words_note(words, line, 1);
}

TEST(a_dump_keeps_the_report_only_if_the_kernel_died_of_it)
{
	static struct last_words words;

	note_lines(&words, x86);
	note_lines(&words, "Kernel panic - not syncing: Fatal exception");
	assert_string_equal(words.report, x86);
	note_lines(&words, "Kernel panic - not syncing: sysrq triggered crash");
	assert_string_equal(words.report, "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_report_gives_the_kernels_registers_and_its_sure_frames),
		cmocka_unit_test(so_it_does_on_arm64),
		cmocka_unit_test(a_warning_is_no_oops_but_has_registers),
		cmocka_unit_test(dropping_the_registers_leaves_the_frames),
		cmocka_unit_test(a_dump_keeps_the_report_only_if_the_kernel_died_of_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
