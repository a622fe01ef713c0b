/* Code and names by process, address and time. */
#include "tests/unit/journal-builder.h"

#include <elf.h>

#include "lib/symbols/symbols.h"
#include "lib/trace/range-walk.h"

#define KERNEL 0xffffffff81000000

/* The first byte of an image's digest, and its code id. */
enum image {
	FIRST = 1,
	SECOND,
	VMLINUX,
	ABSENT,
	BROKEN,
	TOO_LARGE,
	SYMBOLS_ONLY,
	LEFT_OUT,
	I386,
	X32,
	DATED
};

static struct buffer journal;
static int opens;

static int open_object(struct recording_input *input UNUSED, const struct mapping *mapping,
		       struct object **object)
{
	/* nopl 0(%rax,%rax); nop; ret; and filling */
	static const uint8_t bytes[32] = {0x0f, 0x1f, 0x44, 0x00, 0x00, 0x90, 0xc3};
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	enum image which = mapping->code->digest[0];
	uint64_t base = mapping->map->offset;
	struct buffer image = {0};
	struct blob *blob;

	opens++;
	if (which == ABSENT || which == LEFT_OUT)
		return -ENOENT;
	if (which == BROKEN)
		return -EBADMSG;
	assert_int_equal(object_builder_new(&(struct object_info){.machine = which == I386  ? EM_386
									     : which == X32 ? EM_X86_64
											    : EM_NONE},
					    &builder),
			 0);
	if (which != SYMBOLS_ONLY)
		assert_int_equal(object_add_extent(builder, EXTENT_CODE, base, base, bytes, sizeof(bytes)),
				 0);
	assert_int_equal(object_add_symbol(builder, base, 8, which == SECOND ? "b\n[000]" : "a", RANK_GLOBAL),
			 0);
	assert_int_equal(object_add_symbol(builder, base + 8, 8, "next", RANK_GLOBAL), 0);
	assert_int_equal(object_builder_finish(builder, &image), 0);
	assert_int_equal(blob_from_buffer(&image, &blob), 0);
	return object_open(blob, object, NULL);
}

static void map(uint64_t time, int32_t pid, enum map_kind kind, uint64_t start, enum image image)
{
	struct journal_map *record = add_map(&journal, time, pid, kind, start, 64, "/bin/prog");

	record->offset = pid == KERNEL_PID ? start : 0x1000;
	record->code_id = image;
}

static void code(enum image image, enum code_status status)
{
	add_code(&journal, 10, image, status)->digest[0] = image == TOO_LARGE ? 0 : image;
}

static struct recording *recording;
static struct symbolizer *symbolizer;

static int set_up(void **state UNUSED)
{
	static struct recording_input input = {.open_object = open_object};
	struct manifest manifest = {.kernel_start = 1ULL << 63};

	add_horizon(&journal, 10);
	for (enum image image = FIRST; image <= LEFT_OUT; image++)
		code(image, image < TOO_LARGE ? CODE_COPIED : CODE_TOO_LARGE);
	add_task(&journal, JOURNAL_PROCESS, 10, 7, 7, "old");
	map(10, 7, MAP_KIND_FILE, 0x4000, FIRST);
	add_task(&journal, JOURNAL_PROCESS, 10, 8, 8, "other");
	map(10, 8, MAP_KIND_FILE, 0x9000, FIRST);
	for (enum image image = ABSENT; image <= LEFT_OUT; image++)
		map(10, 8, MAP_KIND_FILE, image * 0x10000ULL, image);
	map(10, KERNEL_PID, MAP_KIND_KERNEL, KERNEL, VMLINUX);
	map(10, KERNEL_PID, MAP_KIND_TRAMPOLINE, KERNEL + 0x1000, 0);
	add_poke(&journal, 50, KERNEL + 0x1000, 0, 2, "\x90\xc3");
	add_task(&journal, JOURNAL_EXEC, 100, 7, 7, "new\x1b[2J");
	map(101, 7, MAP_KIND_FILE, 0x4000, SECOND);
	add_poke(&journal, 200, KERNEL, 5, 5, "\xe9\x10\0\0\0\x0f\x1f\x44\0\0");

	for (enum image image = I386; image <= X32; image++) {
		code(image, CODE_COPIED);
		map(10, 100 + (int32_t)image, MAP_KIND_FILE, 0x4000, image);
		map(10, 100 + (int32_t)image, MAP_KIND_VDSO, 0x8000, I386);
	}

	struct journal_code *dated = add_code(&journal, 30, DATED, CODE_COPIED);

	dated->digest[0] = DATED;
	dated->flags = CODE_FLAG_DATED;
	map(20, 100 + DATED, MAP_KIND_FILE, 0x4000, DATED);

	opens = 0;
	return recording_new(&manifest, &journal, &input, &recording) ||
	       symbolizer_new(recording, &symbolizer);
}

static int tear_down(void **state UNUSED)
{
	symbolizer_free(symbolizer);
	recording_free(recording);
	return 0;
}

static struct code_region find(int32_t pid, uint64_t address, uint64_t time)
{
	struct code_region found;

	code_find(recording, pid, address, time, &found);
	assert_true(code_region_holds(&found, address, time));
	return found;
}

static int read_code(int32_t pid, uint64_t address, uint64_t time, uint8_t *bytes, struct time_span *span)
{
	struct code_region found = find(pid, address, time);

	return code_read(recording, &found, address, time, bytes, CODE_READ_MAX, span);
}

static const char *name(int32_t pid, uint64_t address, uint64_t time)
{
	return symbolize(symbolizer, pid, address, time)->label->text;
}

TEST(mappings_of_one_image_share_it)
{
	assert_non_null(find(7, 0x4000, 20).object);
	assert_ptr_equal(find(7, 0x4000, 20).object, find(8, 0x9000, 20).object);
	assert_int_equal(opens, 1);
}

TEST(missing_code_has_its_cause)
{
	assert_int_equal(find(7, 0x4000, 20).cause, GAP_NONE);
	assert_int_equal(find(7, 0x4000, 5).cause, GAP_BEFORE_JOURNAL);
	assert_int_equal(find(7, 0x9000, 20).cause, GAP_UNMAPPED);
	assert_int_equal(find(TASK_UNKNOWN, 0x4000, 20).cause, GAP_UNKNOWN_TASK);
	assert_int_equal(find(TASK_UNKNOWN, KERNEL, 20).cause, GAP_NONE);
	assert_int_equal(find(8, TOO_LARGE * 0x10000ULL, 20).cause, GAP_NO_CODE);
	assert_int_equal(find(8, LEFT_OUT * 0x10000ULL, 20).cause, GAP_NO_CODE);
	assert_int_equal(recording->damage_count, 0);
}

TEST(a_lost_image_is_damage_once)
{
	for (int i = 0; i < 2; i++) {
		assert_int_equal(find(8, ABSENT * 0x10000ULL, 20).cause, GAP_DAMAGED);
		assert_int_equal(find(8, BROKEN * 0x10000ULL, 20).cause, GAP_DAMAGED);
	}
	assert_int_equal(recording->damage_count, 2);
	assert_non_null(strstr(recording->damage[0], "(/bin/prog) is missing"));
}

TEST(bytes_that_were_not_copied_are_not_read)
{
	uint8_t bytes[CODE_READ_MAX];

	assert_int_equal(read_code(7, 0x4006, 20, bytes, NULL), 26);
	assert_int_equal(bytes[0], 0xc3);
	assert_int_equal(read_code(7, 0x4020, 20, bytes, NULL), 0);
	assert_int_equal(read_code(8, SYMBOLS_ONLY * 0x10000ULL, 20, bytes, NULL), 0);
	assert_string_equal(name(8, SYMBOLS_ONLY * 0x10000ULL, 20), "a");
}

TEST(pokes_give_the_bytes_of_the_time)
{
	uint8_t bytes[CODE_READ_MAX];
	struct time_span span;

	assert_int_equal(read_code(7, KERNEL, 199, bytes, &span), 32);
	assert_int_equal(bytes[0], 0xe9);
	assert_int_equal(span.until, 200);
	assert_int_equal(read_code(7, KERNEL, 200, bytes, &span), 32);
	assert_int_equal(bytes[0], 0x0f);
	assert_int_equal(span.from, 200);
	assert_int_equal(read_code(7, KERNEL + 5, 200, bytes, &span), 27);
	assert_true(span.from == 0 && span.until == TIME_NEVER);

	assert_int_equal(read_code(7, KERNEL + 0x1000, 49, bytes, NULL), 0);
	assert_int_equal(read_code(7, KERNEL + 0x1000, 50, bytes, NULL), 2);
	assert_memory_equal(bytes, "\x90\xc3", 2);
}

TEST(a_cached_name_does_not_outlive_its_process_or_time)
{
	for (int i = 0; i < 2; i++) {
		assert_string_equal(name(7, 0x4001, 99), "a");
		assert_string_equal(name(8, 0x4001, 99), "[unknown]");
		assert_string_equal(name(TASK_UNKNOWN, 0x4001, 99), "[unknown]");
		assert_string_equal(name(7, 0x4001, 100), "[unknown]");
		assert_string_equal(name(7, 0x4001, 101), "b\\x0a[000]");
	}
}

TEST(an_address_past_a_symbol_gets_only_its_object)
{
	assert_int_equal(symbolize(symbolizer, 7, 0x400f, 20)->offset, 7);
	assert_string_equal(name(7, 0x4010, 20), "[prog]");
	assert_int_equal(symbolize(symbolizer, 7, 0x4010, 20)->offset, 0x1010);
}

TEST(a_return_address_names_the_caller)
{
	const uint64_t chain[] = {PERF_CONTEXT_KERNEL, KERNEL + 8, KERNEL + 8,
				  PERF_CONTEXT_USER,   0x4008,     0x4008};
	struct perf_sample sample = {.origin = {.time = 20, .pid = 7}, .chain = chain, .chain_count = 6};
	struct frame frames[FRAMES_MAX];

	assert_int_equal(symbolize_sample(symbolizer, &sample, frames), 4);
	for (size_t i = 0; i < 4; i++) {
		assert_string_equal(frames[i].place.symbol, i % 2 ? "a" : "next");
		assert_int_equal(frames[i].place.offset, i % 2 ? 8 : 0);
	}

	sample.ip = KERNEL;
	sample.misc = PERF_RECORD_MISC_GUEST_KERNEL;
	assert_int_equal(symbolize_sample(symbolizer, &sample, frames), 1);
	assert_null(frames[0].place.symbol);
}

TEST(task_names_follow_time_and_stay_text)
{
	struct task_name task_name;

	task_name_at(recording, (struct task_id){7, 7}, 99, &task_name);
	assert_string_equal(task_name.text, "old/7");
	task_name_at(recording, (struct task_id){7, 7}, 100, &task_name);
	assert_string_equal(task_name.text, "new\\x1b[2J/7");
	task_name_at(recording, (struct task_id){9, 9}, 100, &task_name);
	assert_string_equal(task_name.text, "?/9");
}

TEST(a_range_is_read_from_the_code_that_fits_it)
{
	/* At its time there was a jump, but it ran through: the poke had been made. */
	struct flow_event range = {.time = 199,
				   .start = KERNEL,
				   .from = KERNEL + 6,
				   .to = KERNEL + 8,
				   .instructions = 3,
				   .branch = BRANCH_RETURN,
				   .size = 1};
	struct range_walk walk = {.recording = recording, .symbolizer = symbolizer, .range = &range};

	for (size_t i = 0; i < 3; i++) {
		assert_int_equal(range_walk_next(&walk), 1);
		assert_int_equal(walk.bytes[0], (uint8_t) "\x0f\x90\xc3"[i]);
	}
	assert_int_equal(range_walk_next(&walk), 0);

	range.start = KERNEL + 6;
	range.from = KERNEL + 9;
	walk.done = 0;
	assert_int_equal(range_walk_next(&walk), -EILSEQ);
}

TEST(an_x32_process_does_not_get_the_vdso_of_i386)
{
	assert_string_equal(name(100 + I386, 0x8000, 20), "a");
	assert_int_equal(find(100 + X32, 0x8000, 20).cause, GAP_NO_CODE);
	assert_null(symbolize(symbolizer, 100 + X32, 0x8000, 20)->symbol);
}

TEST(a_file_mapped_in_the_tick_of_its_last_write_is_unknown_for_that_tick)
{
	assert_int_equal(find(100 + DATED, 0x4000, 29).cause, GAP_NO_CODE);
	assert_null(symbolize(symbolizer, 100 + DATED, 0x4000, 29)->symbol);
	assert_string_equal(name(100 + DATED, 0x4000, 30), "a");
	assert_int_equal(find(100 + DATED, 0x4000, 30).region.span.from, 30);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(mappings_of_one_image_share_it, set_up, tear_down),
		cmocka_unit_test_setup_teardown(missing_code_has_its_cause, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_lost_image_is_damage_once, set_up, tear_down),
		cmocka_unit_test_setup_teardown(bytes_that_were_not_copied_are_not_read, set_up, tear_down),
		cmocka_unit_test_setup_teardown(pokes_give_the_bytes_of_the_time, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_cached_name_does_not_outlive_its_process_or_time, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(an_address_past_a_symbol_gets_only_its_object, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_return_address_names_the_caller, set_up, tear_down),
		cmocka_unit_test_setup_teardown(task_names_follow_time_and_stay_text, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_range_is_read_from_the_code_that_fits_it, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(an_x32_process_does_not_get_the_vdso_of_i386, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(
			a_file_mapped_in_the_tick_of_its_last_write_is_unknown_for_that_tick, set_up,
			tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
