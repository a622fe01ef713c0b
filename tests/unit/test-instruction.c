/* Instructions that are newer than Zydis 4.0, with the lengths that Intel's manuals give them. */
#include "tests/unit/test.h"

#include "lib/trace/instruction.h"

#define CODE(text) (const uint8_t *)(text), sizeof(text) - 1

static const struct {
	const uint8_t *bytes;
	size_t size;
	enum branch_kind branch;
} recent[] = {
	{CODE("\xf3\x0f\x01\xca"), BRANCH_IRET},                      /* eretu */
	{CODE("\xf2\x0f\x01\xca"), BRANCH_IRET},                      /* erets */
	{CODE("\x0f\x01\xca"), BRANCH_NONE},                          /* clac */
	{CODE("\xf2\x0f\x00\xf7"), BRANCH_NONE},                      /* lkgs %di */
	{CODE("\xf2\x0f\x00\x74\x24\x08"), BRANCH_NONE},              /* lkgs 8(%rsp) */
	{CODE("\x0f\x01\xc6"), BRANCH_NONE},                          /* wrmsrns */
	{CODE("\xf2\x0f\x01\xc6"), BRANCH_NONE},                      /* rdmsrlist */
	{CODE("\xc4\xe7\x7b\xf6\xc0\x10\0\0\0"), BRANCH_NONE},        /* rdmsr $16, %rax */
	{CODE("\xc4\xe2\x53\x5c\xdc"), BRANCH_NONE},                  /* tdpfp16ps */
	{CODE("\xc4\xe2\xf1\xb4\x05\1\2\3\4"), BRANCH_NONE},          /* vpmadd52luq, by %rip */
	{CODE("\xc4\xe2\x73\x50\xc2"), BRANCH_NONE},                  /* vpdpbssd */
	{CODE("\xc4\xe2\x79\xe6\x8c\x18\1\2\3\4"), BRANCH_NONE},      /* cmpbexadd */
	{CODE("\xc4\xe2\x7f\xcc\xca"), BRANCH_NONE},                  /* vsha512msg1 */
	{CODE("\xc4\xe2\x73\xda\xc2"), BRANCH_NONE},                  /* vsm4rnds4 */
	{CODE("\xc4\xe3\x71\xde\xc2\x7f"), BRANCH_NONE},              /* vsm3rnds2 */
	{CODE("\x48\x0f\x38\xfc\x18"), BRANCH_NONE},                  /* aadd */
	{CODE("\xd5\x00\xa1\1\2\3\4\5\6\7\0"), BRANCH_INDIRECT_JUMP}, /* jmpabs */
	{CODE("\xd5\x10\xff\xd0"), BRANCH_INDIRECT_CALL},             /* call *%r16 */
	{CODE("\x3e\xd5\x10\xff\x60\x08"), BRANCH_INDIRECT_JUMP},     /* notrack jmp *8(%r16) */
	{CODE("\xd5\x18\xb8\1\2\3\4\5\6\7\0"), BRANCH_NONE},          /* movabs to %r16 */
	{CODE("\x66\xd5\x10\xb8\1\2"), BRANCH_NONE},                  /* mov to %r16w */
	{CODE("\xd5\xc0\xaf\xc0"), BRANCH_NONE},                      /* imul %eax, %r16d */
	{CODE("\x62\xf4\x7c\x18\x01\xc8"), BRANCH_NONE},              /* add with three operands */
	{CODE("\x62\xf4\x7d\x18\x81\xc0\x34\x12"), BRANCH_NONE},      /* ... and 16 bits */
	{CODE("\x62\xf4\xfc\x18\x81\xc0\1\2\3\4"), BRANCH_NONE},      /* ... and 32 */
	{CODE("\x62\xf4\x7c\x18\xf7\xd8"), BRANCH_NONE},              /* neg with two */
	{CODE("\x62\xf9\x7c\x48\xc6\x40\x01\x1b"), BRANCH_NONE},      /* vshufps from 64(%r16) */
};

TEST(recent_instructions_have_their_length_and_kind)
{
	for (size_t i = 0; i < ARRAY_SIZE(recent); i++) {
		struct instruction instruction;
		uint8_t bytes[INSTRUCTION_MAX];
		char text[128];

		memset(bytes, 0x90, sizeof(bytes));
		memcpy(bytes, recent[i].bytes, recent[i].size);
		assert_int_equal(instruction_decode(bytes, sizeof(bytes), 0, &instruction), 0);
		assert_int_equal(instruction.size, recent[i].size);
		assert_int_equal(instruction.branch, recent[i].branch);
		assert_int_equal(instruction_text(bytes, recent[i].size, 0, 0, text, sizeof(text)),
				 recent[i].size);
		assert_true(instruction_decode(bytes, recent[i].size - 1, 0, &instruction) < 0);
	}
}

TEST(a_return_of_fred_has_its_name)
{
	char text[16];

	assert_int_equal(instruction_text(CODE("\xf3\x0f\x01\xca"), 0, 0, text, sizeof(text)), 4);
	assert_string_equal(text, "eretu");
}

TEST(free_opcodes_are_unknown_and_retired_ones_are_none)
{
	struct instruction instruction;

	assert_int_equal(instruction_decode(CODE("\x0f\x04\x90\x90"), 0, &instruction), -ENOSYS);
	assert_int_equal(instruction_decode(CODE("\xc4\xff\x79\x00\xc0"), 0, &instruction), -ENOSYS);
	assert_int_equal(instruction_decode(CODE("\xd5\x00\x74\x00"), 0, &instruction), -ENOSYS);
	assert_int_equal(instruction_decode(CODE("\x06\x90"), 0, &instruction), -EILSEQ);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(recent_instructions_have_their_length_and_kind),
		cmocka_unit_test(a_return_of_fred_has_its_name),
		cmocka_unit_test(free_opcodes_are_unknown_and_retired_ones_are_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
