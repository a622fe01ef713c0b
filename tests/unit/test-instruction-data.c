#include "lib/trace/instruction-data.h"
#include "tests/unit/test.h"

#define CODE(text) (const uint8_t *)(text), sizeof(text) - 1

static const struct value_home result = {.index = RESULT_REGISTER}, slot = {STACK_POINTER, true, 8};

static void assert_constant(struct value_source source, int32_t constant)
{
	assert_int_equal(source.kind, VALUE_CONSTANT);
	assert_int_equal(source.constant, constant);
}

TEST(a_constant_is_followed_through_copies_only)
{
	assert_constant(instruction_source_of(CODE("\xb8\xea\xff\xff\xff"), 0, result), -22);
	assert_constant(instruction_source_of(CODE("\x31\xc0"), 0, result), 0);
	assert_int_equal(instruction_source_of(CODE("\x89\xd8"), 0, result).copied.index, 3); /* from ebx */
	assert_int_equal(instruction_source_of(CODE("\x0f\x44\xc3"), 0, result).kind,
			 VALUE_UNKNOWN);                                                          /* cmove */
	assert_int_equal(instruction_source_of(CODE("\xf7\xd8"), 0, result).kind, VALUE_UNKNOWN); /* neg */
	assert_int_equal(instruction_source_of(CODE("\xb0\x01"), 0, result).kind,
			 VALUE_UNKNOWN); /* into al */
	assert_int_equal(instruction_source_of(CODE("\x0f\x05"), 0, result).kind,
			 VALUE_UNKNOWN); /* syscall */
	assert_int_equal(instruction_source_of(CODE("\x8b\x03"), 0, result).kind, VALUE_UNKNOWN); /* a load */
}

TEST(a_slot_is_lost_with_a_part_of_it_or_its_base_or_its_address)
{
	assert_int_equal(instruction_source_of(CODE("\x8b\x44\x24\x08"), 0, result).copied.offset, 8);
	assert_constant(instruction_source_of(CODE("\xc7\x44\x24\x08\xea\xff\xff\xff"), 0, slot), -22);
	assert_int_equal(instruction_source_of(CODE("\x89\x44\x24\x04"), 0, slot).kind, VALUE_COPY);
	assert_int_equal(instruction_source_of(CODE("\x48\x89\x44\x24\x04"), 0, slot).kind, VALUE_UNKNOWN);
	assert_int_equal(instruction_source_of(CODE("\x50"), 0, slot).kind, VALUE_UNKNOWN); /* push */
	assert_true(instruction_exposes(CODE("\x48\x8d\x7c\x24\x04"), 0, slot));
	assert_true(instruction_exposes(CODE("\x48\x89\xe7"), 0, slot));
	assert_false(instruction_exposes(CODE("\x48\x8d\x7c\x24\x0c"), 0, slot));
}

TEST(arm64_has_the_same_for_registers)
{
	assert_constant(instruction_source_of(CODE("\xa0\x02\x80\x12"), FLOW_A64, result), -22);
	assert_int_equal(instruction_source_of(CODE("\xe0\x03\x13\x2a"), FLOW_A64, result).copied.index, 19);
	assert_int_equal(instruction_source_of(CODE("\x20\x00\x40\xf9"), FLOW_A64, result).kind,
			 VALUE_UNKNOWN);
	assert_int_equal(instruction_source_of(CODE("\xc0\x03\x5f\xd6"), FLOW_A64, result).kind, VALUE_COPY);
	assert_true(instruction_selects(CODE("\x20\x00\x82\x1a"), FLOW_A64));
}

TEST(an_access_reads_the_registers_of_its_address)
{
	assert_int_equal(instruction_inputs(CODE("\x48\x8b\x04\xcf"), 0), 1 << 7 | 1 << 1);
	assert_int_equal(instruction_inputs(CODE("\x20\x68\x62\xf8"), FLOW_A64), 1 << 1 | 1 << 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_constant_is_followed_through_copies_only),
		cmocka_unit_test(a_slot_is_lost_with_a_part_of_it_or_its_base_or_its_address),
		cmocka_unit_test(arm64_has_the_same_for_registers),
		cmocka_unit_test(an_access_reads_the_registers_of_its_address),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
