#include "common/elf/its-thunks.h"
#include "tests/unit/test.h"

#define TEXT 0xffffffff81000000
#define AREA 0xffffffffc0200000

enum { PAGES = 4, PAGE = ITS_PAGE_SIZE };

static uint8_t text[PAGES * PAGE], area[PAGES * PAGE];

static int read_memory(void *source UNUSED, uint64_t address, void *bytes, size_t size)
{
	if (range_fits(address - TEXT, size, sizeof(text)))
		memcpy(bytes, text + (address - TEXT), size);
	else if (range_fits(address - AREA, size, sizeof(area)))
		memcpy(bytes, area + (address - AREA), size);
	else
		return -EFAULT;
	return 0;
}

static int clear(void **state UNUSED)
{
	memset(text, 0x90, sizeof(text));
	memset(area, 0xcc, sizeof(area));
	return 0;
}

static void put(uint8_t *place, const char *code)
{
	while (*code)
		*place++ = (uint8_t)*code++;
}

static void branch(size_t at, const char *opcode, size_t to)
{
	size_t end = at + strlen(opcode) + 4;
	int32_t distance = (int32_t)(AREA + to - TEXT - end);

	put(text + at, opcode);
	memcpy(text + end - 4, &distance, sizeof(distance));
}

/* A bit for each page of the area. */
static unsigned found_pages(void)
{
	CLEANUP(its_pages_done) struct its_pages pages = {0};
	struct kernel_part part = {.start = TEXT, .size = sizeof(text)};
	unsigned found = 0;

	for (int again = 0; again < 2; again++)
		assert_int_equal(its_thunks_find(&(struct kernel_memory){.read = read_memory}, &part, &pages),
				 0);
	for (size_t i = 0; i < pages.count; i++)
		found += 1U << (pages.addresses[i] - AREA) / PAGE;
	return found;
}

TEST(a_call_a_jump_and_a_conditional_jump_lead_to_thunks_from_any_place)
{
	static const char *const opcodes[] = {"\xe8", "\xe9", "\x2e\xe8", "\x0f\x85"};

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		for (size_t at = PAGE - 8; at <= PAGE + 1; at++) {
			clear(NULL);
			put(area + PAGE + 32, "\x41\xff\xe3");
			put(area + 2 * (size_t)PAGE + 32, "\xff\xe0");
			branch(at, opcodes[i], PAGE + 32);
			assert_int_equal(found_pages(), 1 << 1);
		}
	}
}

TEST(a_page_with_other_code_is_not_one_of_thunks)
{
	put(area + 32, "\xff\xe0");
	branch(0, "\xe8", 32);
	assert_int_equal(found_pages(), 1);
	put(area + PAGE - 1, "\xc3");
	assert_int_equal(found_pages(), 0);
}

TEST(a_stray_hit_does_not_take_the_page_of_another_owner)
{
	for (size_t i = 0; i < 32; i++)
		put(area + 64 * i + 32, "\xff\xe0");
	branch(0, "\xe8", 32);
	branch(16, "\xe8", 32);
	branch(32, "\xe8", 64 + 33);
	assert_int_equal(found_pages(), 0);
	branch(48, "\xe8", 64 + 32);
	assert_int_equal(found_pages(), 1);
}

TEST(each_thunk_has_the_name_of_its_register)
{
	static const struct {
		size_t offset;
		const char *name;
	} expected[] = {
		{32, "__x86_indirect_its_thunk_rdx"},
		{35, "__x86_indirect_its_thunk_r11"},
		{40, "__x86_indirect_its_thunk_r15"},
	};
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	CLEANUP(object_freep) struct object *object = NULL;
	CLEANUP(buffer_done) struct buffer image = {0};
	struct blob *blob;
	size_t count;

	put(area + 32, "\xff\xe2\xcc\x41\xff\xe3\xcc\xea\x75\xfd\x41\xff\xe7");
	assert_int_equal(object_builder_new(&(struct object_info){.word_size = 8}, &builder), 0);
	assert_int_equal(its_thunks_add_names(builder, AREA, area), 0);
	assert_int_equal(object_builder_finish(builder, &image), 0);
	assert_int_equal(blob_from_memory(image.data, image.size, &blob), 0);
	assert_int_equal(object_open(blob, &object, NULL), 0);

	const struct object_symbol *symbols = object_symbols(object, &count);

	assert_int_equal(count, ARRAY_SIZE(expected));
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(symbols[i].offset, AREA + expected[i].offset);
		assert_string_equal(object_symbol_name(object, &symbols[i]), expected[i].name);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_call_a_jump_and_a_conditional_jump_lead_to_thunks_from_any_place),
		cmocka_unit_test_setup(a_page_with_other_code_is_not_one_of_thunks, clear),
		cmocka_unit_test_setup(a_stray_hit_does_not_take_the_page_of_another_owner, clear),
		cmocka_unit_test_setup(each_thunk_has_the_name_of_its_register, clear),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
