#include "lib/trace/instruction-arm.h"

#include <capstone.h>

#include "common/base/library.h"

#define FUNCTIONS(F) F(cs_, open) F(cs_, disasm) F(cs_, free) F(cs_, close)

static struct {
	FUNCTIONS(LIBRARY_POINTER)
} capstone;

static const struct {
	uint32_t mask, value;
	enum branch_kind branch;
	uint8_t offset_shift, offset_bits; /* of a direct branch, in instructions */
} a64_branches[] = {
	{0xfc000000, 0x14000000, BRANCH_JUMP, 0, 26},
	{0xfc000000, 0x94000000, BRANCH_CALL, 0, 26},
	{0xff000000, 0x54000000, BRANCH_CONDITIONAL, 5, 19},
	{0x7e000000, 0x34000000, BRANCH_CONDITIONAL, 5, 19}, /* cbz, cbnz */
	{0x7e000000, 0x36000000, BRANCH_CONDITIONAL, 5, 14}, /* tbz, tbnz */
	/* Each of these with its forms that authenticate the pointer. */
	{0xfeff0000, 0xd61f0000, BRANCH_INDIRECT_JUMP, 0, 0},
	{0xfeff0000, 0xd63f0000, BRANCH_INDIRECT_CALL, 0, 0},
	{0xffff0000, 0xd65f0000, BRANCH_RETURN, 0, 0},
	{0xffff0000, 0xd69f0000, BRANCH_IRET, 0, 0},
	{0xffe0001f, 0xd4000001, BRANCH_SYSCALL, 0, 0},
};

static struct instruction decode_a64(uint32_t word)
{
	struct instruction instruction = {.size = sizeof(word)};

	for (size_t i = 0; i < ARRAY_SIZE(a64_branches); i++) {
		unsigned bits = a64_branches[i].offset_bits;

		if ((word & a64_branches[i].mask) != a64_branches[i].value)
			continue;
		instruction.branch = a64_branches[i].branch;
		if (bits)
			instruction.displacement =
				4 * ((int64_t)((uint64_t)(word >> a64_branches[i].offset_shift)
					       << (64 - bits)) >>
				     (64 - bits)) -
				4;
	}
	return instruction;
}

int arm_instruction_decode(const uint8_t *bytes, size_t size, unsigned mode, struct instruction *instruction)
{
	uint8_t length = (mode & FLOW_T32) && size >= 2 && bytes[1] < 0xe8 ? 2 : 4;
	uint32_t word = 0;

	if (size < length)
		return -ENODATA;
	memcpy(&word, bytes, length);
	/* In 32-bit code nearly any instruction can write to the program counter. */
	*instruction = mode & FLOW_A64 ? decode_a64(word)
				       : (struct instruction){.branch = BRANCH_CONDITIONAL, .size = length};
	return 0;
}

int arm_disassembler_load(struct error *error)
{
	static const char *const names[] = {FUNCTIONS(LIBRARY_NAME) NULL};

	return library_load("libcapstone", CS_API_MAJOR, names, &capstone, error);
}

int arm_instruction_text(const uint8_t *bytes, size_t size, unsigned mode, uint64_t address, char *text,
			 size_t text_size)
{
	struct instruction instruction;
	cs_insn *decoded;
	csh handle;
	int r = arm_instruction_decode(bytes, size, mode, &instruction);

	if (r < 0)
		return r;
	if (capstone.open(mode & FLOW_A64 ? CS_ARCH_ARM64 : CS_ARCH_ARM,
			  mode & FLOW_T32 ? CS_MODE_THUMB : CS_MODE_ARM, &handle) != CS_ERR_OK)
		return -ENOMEM;
	if (capstone.disasm(handle, bytes, instruction.size, address, 1, &decoded) == 1) {
		snprintf(text, text_size, "%s%s%s", decoded->mnemonic, *decoded->op_str ? " " : "",
			 decoded->op_str);
		capstone.free(decoded, 1);
	} else {
		uint32_t word = 0;

		memcpy(&word, bytes, instruction.size);
		snprintf(text, text_size, ".inst 0x%0*x", 2 * instruction.size, word);
	}
	capstone.close(&handle);
	return instruction.size;
}
