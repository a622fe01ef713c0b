/* What a program's code and tables tell of a sampled stack: its system call, and the callers that it lacks.
 */
#include "tests/unit/journal-builder.h"

#include <elf.h>
#include <sys/syscall.h>

#include "lib/analysis/samples/syscalls.h"
#include "lib/symbols/syscall-numbers.h"
#include "lib/unwind/frame-pointers.h"

#define KERNEL 0xffffffff81000000

enum { PID = 7, USER = 0x1000, TABLES = 0x9000, SLOT = 32, TIME = 20 };

/* Each has a slot of its own. Its rules hold for all of it; without any it has no unwind entry. */
struct part {
	const char *name, *code;
	size_t size;
	const char *rules;
	size_t rules_size;
};

#define BYTES(text) text, sizeof(text) - 1

static struct scene {
	uint16_t machine;
	const struct part *parts[2]; /* of the program, and of the kernel; the last has no name */
	struct reader reader;
} scene;

static void add_entry(struct buffer *tables, uint32_t id, const void *head, size_t head_size,
		      const char *rules, size_t rules_size)
{
	uint32_t start[] = {(uint32_t)align_up(sizeof(id) + head_size + rules_size, 4), id};

	assert_int_equal(buffer_append(tables, start, sizeof(start)) ?: buffer_append(tables, head, head_size) ?:
		buffer_append(tables, rules, rules_size) ?: buffer_append(tables, NULL, -tables->size % 4), 0);
}

static void write_tables(struct buffer *tables)
{
	/* Version 1, with addresses in four bytes, and the rules at a function's entry. */
	if (scene.machine == EM_AARCH64)
		add_entry(tables, 0, BYTES("\1zR\0\4\x78\x1e\1\3"), BYTES("\x0c\x1f\0"));
	else if (scene.machine == EM_386)
		add_entry(tables, 0, BYTES("\1zR\0\1\x7c\x08\1\3"), BYTES("\x0c\4\4\x88\1"));
	else
		add_entry(tables, 0, BYTES("\1zR\0\1\x78\x10\1\3"), BYTES("\x0c\7\x08\x90\1"));
	for (const struct part *part = scene.parts[0]; part->name; part++) {
		const uint32_t head[] = {USER + (uint32_t)(part - scene.parts[0]) * SLOT, SLOT, 0};

		if (part->rules)
			add_entry(tables, (uint32_t)tables->size + 4, head, 9, part->rules, part->rules_size);
	}
	assert_int_equal(buffer_append(tables, NULL, 4), 0);
}

static int open_object(struct recording_input *input UNUSED, const struct mapping *mapping,
		       struct object **object)
{
	const struct object_info info = {scene.machine, .word_size = scene.machine == EM_386 ? 4 : 8};
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	CLEANUP(buffer_done) struct buffer tables = {0};
	const struct part *part = scene.parts[mapping->map->pid == KERNEL_PID];
	uint64_t base = mapping->map->offset;
	struct buffer image = {0};
	uint8_t code[32 * SLOT];
	struct blob *blob;

	memset(code, 0x90, sizeof(code));
	write_tables(&tables);
	assert_int_equal(object_builder_new(&info, &builder), 0);
	for (size_t at = 0; part->name; part++, at += SLOT) {
		memcpy(code + at, part->code ?: "", part->size);
		assert_int_equal(object_add_symbol(builder, base + at, SLOT, part->name, RANK_GLOBAL), 0);
	}
	assert_int_equal(object_add_extent(builder, EXTENT_CODE, base, base, code, sizeof(code)), 0);
	assert_int_equal(
		object_add_extent(builder, EXTENT_EH_FRAME, TABLES, TABLES, tables.data, tables.size), 0);
	assert_int_equal(object_builder_finish(builder, &image), 0);
	assert_int_equal(blob_from_buffer(&image, &blob), 0);
	return object_open(blob, object, NULL);
}

static int tear_down(void **state UNUSED)
{
	symbolizer_free(TAKE_PTR(scene.reader.symbolizer));
	recording_free(TAKE_PTR(scene.reader.recording));
	return 0;
}

static void set_scene(uint16_t machine, const struct part *program)
{
	static const struct part kernel[] = {{.name = "entry_SYSCALL_64_after_hwframe"},
					     {.name = "do_syscall_64"},
					     {.name = "x64_sys_call"},
					     {.name = "__x64_sys_write"},
					     {.name = "__do_sys_newfstat.isra.0"},
					     {.name = "__se_sys_futex"},
					     {.name = "entry_SYSENTER_compat_after_hwframe"},
					     {.name = "__do_fast_syscall_32"},
					     {.name = "__ia32_compat_sys_ioctl"},
					     {.name = "asm_int80_emulation"},
					     {.name = "el0t_64_sync"},
					     {.name = "el0_svc"},
					     {.name = "el0_da"},
					     {.name = "__arm64_compat_sys_ioctl"},
					     {.name = "ksys_read"},
					     {.name = "do_writev"},
					     {.name = "asm_exc_page_fault"},
					     {0}};
	static struct recording_input input = {.open_object = open_object};
	struct manifest manifest = {.kernel_start = 1ULL << 63};
	struct buffer journal = {0};

	tear_down(NULL);
	scene = (struct scene){machine, .parts = {program, kernel}};
	add_horizon(&journal, 10);
	add_task(&journal, JOURNAL_PROCESS, 10, PID, PID, "program");
	for (uint8_t id = 1; id <= 2; id++) {
		add_code(&journal, 10, id, CODE_COPIED)->digest[0] = id;

		struct journal_map *map =
			id == 1 ? add_map(&journal, 10, PID, MAP_KIND_FILE, USER, 4096, "/program")
				: add_map(&journal, 10, KERNEL_PID, MAP_KIND_KERNEL, KERNEL, 4096,
					  "[kernel]");

		map->offset = map->start;
		map->code_id = id;
	}
	assert_int_equal(recording_new(&manifest, &journal, &input, &scene.reader.recording), 0);
	assert_int_equal(symbolizer_new(scene.reader.recording, &scene.reader.symbolizer), 0);
}

/* The end of a part's code. "?" is a nameless address in the kernel. */
static uint64_t address_of(const char *name)
{
	for (size_t side = 0; side < 2; side++)
		for (const struct part *part = scene.parts[side]; part->name; part++)
			if (streq(part->name, name))
				return (side ? KERNEL : USER) + (part - scene.parts[side]) * SLOT +
				       MAX(part->size, 1);
	assert_string_equal(name, "?");
	return KERNEL + 4000;
}

/* From names, innermost first. */
static struct perf_sample sample_of(const char *names, struct chain *chain)
{
	CLEANUP(freep) char *copy = strdup(names);
	uint64_t context = 0;

	chain->count = 0;
	for (char *rest = copy; rest;) {
		uint64_t address = address_of(strsep(&rest, " "));
		uint64_t own = address >= KERNEL ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;

		if (own != context)
			chain_add(chain, context = own);
		chain_add(chain, address);
	}
	return (struct perf_sample){
		{.time = TIME, .pid = PID, .tid = PID}, .chain = chain->entries, .chain_count = chain->count};
}

static void assert_syscall(const char *stack, const char *expected)
{
	CLEANUP(syscall_finder_done) struct syscall_finder finder = {.reader = &scene.reader};
	struct frame frames[FRAMES_MAX];
	struct chain chain;
	const struct perf_sample sample = sample_of(stack, &chain);
	size_t count = symbolize_sample(scene.reader.symbolizer, &sample, frames);

	assert_string_equal(syscall_of_sample(&finder, &sample, frames, count) ?: "none", expected);
}

#define ENTRY " do_syscall_64 entry_SYSCALL_64_after_hwframe "

static const struct part x86_sites[] = {
	{"cleared", .code = BYTES("\x31\xc0\x0f\x05")},
	{"loaded",
	 .code = BYTES("\xb8\x14\0\0\0\x48\x89\xdf\x74\x02\x0f\x05")},   /* mov %rbx,%rdi and je between */
	{"passed", .code = BYTES("\xb8\x14\0\0\0\x48\x89\xf8\x0f\x05")}, /* mov %rdi,%rax */
	{"low_byte", .code = BYTES("\xb0\x14\x0f\x05")},
	{"joined", .code = BYTES("\xb8\x01\0\0\0\x74\x05\xb8\x14\0\0\0\x0f\x05")},
	{"after_call", .code = BYTES("\xb8\x14\0\0\0\xff\xd3\x0f\x05")},
	{"with_table", .code = BYTES("\xff\xe3\xb8\x14\0\0\0\x0f\x05")},
	{"operand", .code = BYTES("\x31\xc0\x66\xbb\x0f\x05")}, /* mov $0x50f,%bx */
	{"compat", .code = BYTES("\xb8\x14\0\0\0\xcd\x80")},
	{"too_new", .code = BYTES("\xb8\0\x10\0\0\x0f\x05")},
	{0},
};

TEST(a_handler_names_its_system_call)
{
	set_scene(EM_X86_64, x86_sites);
	assert_syscall("__x64_sys_write x64_sys_call" ENTRY "passed", "write");
	assert_syscall("? __do_sys_newfstat.isra.0" ENTRY "passed", "newfstat");
	assert_syscall("__se_sys_futex" ENTRY "passed", "futex");
	assert_syscall("__ia32_compat_sys_ioctl __do_fast_syscall_32 compat", "ioctl");
	assert_syscall("__arm64_compat_sys_ioctl el0_svc el0t_64_sync", "ioctl");
	assert_syscall("ksys_read" ENTRY "passed", "read");
	assert_syscall("ksys_read __do_fast_syscall_32 entry_SYSENTER_compat_after_hwframe compat", "read");
}

TEST(without_one_the_number_in_the_program_does)
{
	set_scene(EM_X86_64, x86_sites);
	assert_syscall("do_syscall_64 entry_SYSCALL_64_after_hwframe cleared", "read");
	assert_syscall("do_writev" ENTRY "loaded", "writev");
	set_scene(
		EM_AARCH64,
		(const struct part[]){
			{"loaded",
			 .code = BYTES(
				 "\xe8\x07\x80\xd2\x00\x7c\x40\x93\x01\0\0\xd4")}, /* mov x8,#63; sxtw; svc */
			{"passed",
			 .code = BYTES(
				 "\xe8\x07\x80\xd2\xe8\x03\x00\x2a\x01\0\0\xd4")}, /* ...; mov w8,w0; svc */
			{0}});
	assert_syscall("el0_svc el0t_64_sync loaded", "read");
	assert_syscall("el0_svc el0t_64_sync passed", UNKNOWN_SYSCALL);
	assert_syscall("el0_da el0t_64_sync loaded", "none");
}

TEST(a_number_that_is_not_certain_names_nothing)
{
	char stack[128];

	set_scene(EM_X86_64, x86_sites);
	for (const struct part *part = x86_sites + 2; part->name; part++) {
		snprintf(stack, sizeof(stack), "do_writev" ENTRY "%s", part->name);
		assert_syscall(stack, UNKNOWN_SYSCALL);
	}
	assert_syscall("do_writev asm_int80_emulation compat", UNKNOWN_SYSCALL);
	assert_syscall("? ? cleared", UNKNOWN_SYSCALL);
	assert_syscall("asm_exc_page_fault cleared", "none");
	assert_syscall("cleared", "none");
}

TEST(the_numbers_are_this_machines)
{
#if defined(__x86_64__) || defined(__aarch64__)
#define KNOWN(name)                                                                                          \
	{                                                                                                    \
		SYS_##name, #name                                                                            \
	}
	static const struct {
		unsigned number;
		const char *name;
	} known[] = {KNOWN(read),  KNOWN(io_setup), KNOWN(getppid),        KNOWN(wait4),
		     KNOWN(statx), KNOWN(rseq),     KNOWN(io_uring_enter), KNOWN(futex_waitv)};
	char name[SYSCALL_NAME_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		assert_true(syscall_of_number(SYS_read ? EM_AARCH64 : EM_X86_64, known[i].number, name));
		assert_string_equal(name, known[i].name);
	}
	assert_false(syscall_of_number(EM_X86_64, 400, name) || syscall_of_number(EM_AARCH64, 250, name));
#else
	SKIP_BECAUSE("there is no table for this architecture");
#endif
}

/* `expected` is NULL if the stack is to stay as it is. Marking it again must change nothing. */
static void assert_marked(const char *stack, const char *expected)
{
	CLEANUP(frame_tables_done)
	struct frame_tables tables = {.shortage = &scene.reader.recording->shortage};
	CLEANUP(freep) struct chain_checker *checker = calloc(1, sizeof(*checker));
	struct frame frames[FRAMES_MAX];
	struct chain chain, marked;
	struct perf_sample sample = sample_of(stack, &chain);
	char text[2048], *at = text;

	checker->recording = scene.reader.recording;
	checker->tables = &tables;
	assert_int_equal(chain_mark_missing(checker, &sample, &marked), expected != NULL);
	sample.chain = marked.entries;
	sample.chain_count = marked.count;
	assert_false(chain_mark_missing(checker, &sample, &chain));
	for (size_t i = 0, count = symbolize_sample(scene.reader.symbolizer, &sample, frames); i < count; i++)
		at = stpcpy(stpcpy(at, i ? " " : ""), frames[i].place.label->text);
	assert_string_equal(text, expected ?: stack);
}

/* The direct call goes to the first part. */
#define X86_PARTS(frame, saved, outermost)                                                                   \
	(const struct part[])                                                                                \
	{                                                                                                    \
		{"framed", BYTES("\xff\xd0"), BYTES(frame)}, {"bare", BYTES("\xff\xd0"), BYTES("")},         \
			{"reusing", BYTES("\xff\xd0"), BYTES(saved)},                                        \
			{"start", BYTES("\xe8\x9b\xff\xff\xff"), BYTES(outermost)},                          \
			{"no_call", BYTES("\x90\x90"), BYTES(frame)},                                        \
			{"generated", .code = BYTES("\xff\xd0")}, {"read@plt", .code = BYTES("\x90")},       \
		{                                                                                            \
			0                                                                                    \
		}                                                                                            \
	}

static void assert_x86_marks(void)
{
	assert_marked("framed framed start", NULL);
	assert_marked("ksys_read bare framed start", "ksys_read bare [skipped] framed start");
	assert_marked("framed bare framed start", "framed bare [skipped] framed start");
	assert_marked("read@plt framed start", "read@plt [skipped] framed start");
	assert_marked("framed framed", "framed framed [cut]");
	assert_marked("framed bare", "framed bare [cut]");
	assert_marked("generated generated", NULL);
	assert_marked("bare no_call start", "bare [cut]");
	assert_marked("reusing framed start", "reusing [skipped] framed start");
	assert_marked("reusing bare start", "reusing [cut]");
	assert_marked("reusing framed", "reusing [cut]");
}

TEST(a_function_without_a_frame_hides_its_caller)
{
	set_scene(EM_X86_64, X86_PARTS("\x0c\6\x10\x86\2", "\x0e\x20\x86\2", "\x07\x10"));
	assert_x86_marks();
	set_scene(EM_386, X86_PARTS("\x0c\5\x08\x85\2", "\x0e\x20\x85\2", "\x07\x08"));
	assert_x86_marks();

	set_scene(EM_AARCH64,
		  (const struct part[]){{"framed", BYTES("\0\0\x3f\xd6"), BYTES("\x0e\x10\x9d\2\x9e\1")},
					{"leaf", BYTES("\x1f\x20\x03\xd5"), BYTES("")},
					{"bare", BYTES("\0\0\x3f\xd6"), BYTES("\x0e\x10\x9e\2")},
					{"start", BYTES("\0\0\x3f\xd6"), BYTES("\x07\x1e")},
					{0}});
	assert_marked("framed framed start", NULL);
	assert_marked("leaf framed start", "leaf [skipped] framed start");
	assert_marked("framed bare start", "framed bare [skipped] start");
}

TEST(a_chain_that_the_kernel_had_to_end_is_cut)
{
	char stack[2000], marked[sizeof(stack) + 8], *at = stpcpy(stack, "generated");

	set_scene(EM_X86_64, X86_PARTS("", "", ""));
	for (int i = 1; i < PERF_MAX_STACK_DEPTH; i++)
		at = stpcpy(at, " generated");
	snprintf(marked, sizeof(marked), "%s [cut]", stack);
	assert_marked(stack, marked);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_handler_names_its_system_call),
		cmocka_unit_test(without_one_the_number_in_the_program_does),
		cmocka_unit_test(a_number_that_is_not_certain_names_nothing),
		cmocka_unit_test(the_numbers_are_this_machines),
		cmocka_unit_test(a_function_without_a_frame_hides_its_caller),
		cmocka_unit_test(a_chain_that_the_kernel_had_to_end_is_cut),
	};

	return cmocka_run_group_tests(tests, NULL, tear_down);
}
