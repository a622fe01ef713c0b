#include "daemon/code/probes/instruction.h"

#include <Zydis/Zydis.h>
#include <elf.h>

static bool x86_can_be_probed(const ZydisDecodedInstruction *decoded)
{
	static const uint8_t refused_prefixes[] = {0xf0, 0x26, 0x2e, 0x36, 0x3e};

	/* Linux takes some VEX and EVEX instructions for the jumps that have the same opcode byte. */
	if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		return false;
	/* It skips a probe on lock or a segment prefix, and says so only if the program is running already.
	 */
	for (unsigned i = 0; i < decoded->raw.prefix_count; i++)
		if (memchr(refused_prefixes, decoded->raw.prefixes[i].value, sizeof(refused_prefixes)))
			return false;
	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_CALL: /* emulated without the shadow stack */
	case ZYDIS_CATEGORY_INTERRUPT:
	case ZYDIS_CATEGORY_IO:
	case ZYDIS_CATEGORY_IOSTRINGOP:
	case ZYDIS_CATEGORY_STRINGOP:
	case ZYDIS_CATEGORY_SYSCALL:
		return false;
	default:
		/* pushf and popf would meet the flag that single-steps them. */
		return decoded->mnemonic != ZYDIS_MNEMONIC_XBEGIN &&
		       !(decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && (decoded->opcode & 0xfe) == 0x9c);
	}
}

static enum probe_instruction_kind x86_kind(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_NOP:
		return INSTRUCTION_NOP;
	case ZYDIS_MNEMONIC_CALL:
		return INSTRUCTION_CALL;
	case ZYDIS_MNEMONIC_RET:
		return INSTRUCTION_RETURN;
	case ZYDIS_MNEMONIC_JMP:
		if (decoded->raw.imm[0].is_relative)
			return INSTRUCTION_JUMP;
		return decoded->attributes & ZYDIS_ATTRIB_HAS_NOTRACK ? INSTRUCTION_TABLE_JUMP
								      : INSTRUCTION_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
		return INSTRUCTION_TRAP;
	default:
		return decoded->raw.imm[0].is_relative ? INSTRUCTION_CONDITIONAL_JUMP : INSTRUCTION_PLAIN;
	}
}

static bool decode_x86(bool is_64, uint64_t address, const uint8_t *bytes, size_t size,
		       struct probe_instruction *instruction)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, is_64 ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LONG_COMPAT_32,
			 is_64 ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded, operands)))
		return false;

	uint64_t next = address + decoded.length;

	*instruction = (struct probe_instruction){
		.kind = x86_kind(&decoded),
		.size = decoded.length,
		.can_be_probed = x86_can_be_probed(&decoded),
		.target = next + decoded.raw.imm[0].value.s,
	};
	for (const ZydisDecodedOperand *operand = operands;
	     operand < operands + decoded.operand_count_visible; operand++) {
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RIP)
			instruction->data = next + operand->mem.disp.value;
		else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
			 operand->mem.base == ZYDIS_REGISTER_NONE)
			instruction->data = operand->mem.disp.value;
	}
	return true;
}

/* The signed field of `count` bits that starts at bit `first`, which counts instructions. */
static uint64_t arm64_distance(uint32_t word, unsigned first, unsigned count)
{
	return (uint64_t)((int64_t)((uint64_t)word << (64 - first - count)) >> (64 - count)) * 4;
}

/* Compilers take the address of a case just before they jump to another. */
static bool arm64_jumps_soon(const uint8_t *bytes, size_t size)
{
	uint32_t word;

	for (size_t at = 4; at <= 16 && at + 4 <= size; at += 4) {
		memcpy(&word, bytes + at, 4);
		if ((word & 0xfffffc1f) == 0xd61f0000)
			return true;
	}
	return false;
}

static void arm64_find_flow(uint32_t word, uint64_t address, struct probe_instruction *instruction)
{
	if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
		instruction->kind = word >> 31 ? INSTRUCTION_CALL : INSTRUCTION_JUMP;
		instruction->target = address + arm64_distance(word, 0, 26);
		instruction->can_be_probed = instruction->kind == INSTRUCTION_JUMP;
	} else if ((word & 0xff000000) == 0x54000000 ||
		   (word & 0x7c000000) == 0x34000000) { /* b.cc, cbz, tbz */
		instruction->kind = INSTRUCTION_CONDITIONAL_JUMP;
		instruction->target = address + arm64_distance(word, 5, word & 0x02000000 ? 14 : 19);
		instruction->can_be_probed = (word & 0xff000010) != 0x54000010;
	} else if ((word & 0xfe000000) == 0xd6000000) { /* br, blr, ret */
		static const enum probe_instruction_kind kinds[] = {
			INSTRUCTION_INDIRECT_JUMP, INSTRUCTION_CALL, INSTRUCTION_RETURN, INSTRUCTION_TRAP};

		instruction->kind = kinds[word >> 21 & 3];
		/* Not the forms that authenticate a pointer. */
		instruction->can_be_probed = instruction->kind != INSTRUCTION_CALL && !(word & 0xfc00);
	} else if (word >> 16 == 0 || (word & 0xffe0001f) == 0xd4200000) { /* udf, brk */
		instruction->kind = INSTRUCTION_TRAP;
	} else if (word == 0xd503201f) {
		instruction->kind = INSTRUCTION_NOP;
	}
}

/* Linux skips a probe on the others, and says so only if the program is running already. */
static bool arm64_can_step(uint32_t word)
{
	static const uint8_t hints[] = {0, 7, 8, 10, 24, 25, 26, 27, 32, 34, 36, 38}; /* nop, pac*, bti */
	static const struct {
		uint32_t mask, value;
	} refused[] = {
		{0x3f800000, 0x08000000}, /* exclusive loads and stores */
		{0x3b000000, 0x18000000}, /* ldr of a literal, on which older kernels can oops */
		{0x3b200c00, 0x19000400}, /* cpy*, set* */
		{0xff000000, 0xd4000000}, /* svc, brk */
		{0xfff8f01f, 0xd500401f}, /* msr of a constant */
		{0xfff00000, 0xd5100000}, /* msr */
		{0xffffffe0, 0xd53b4220}, /* mrs of DAIF */
	};

	if ((word & 0xfffff01f) == 0xd503201f)
		return memchr(hints, (int)(word >> 5 & 127), sizeof(hints));
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		if ((word & refused[i].mask) == refused[i].value)
			return false;
	return true;
}

static bool decode_arm64(uint64_t address, const uint8_t *bytes, size_t size,
			 struct probe_instruction *instruction)
{
	uint32_t word;

	if (size < sizeof(word) || address % sizeof(word))
		return false;
	memcpy(&word, bytes, sizeof(word));
	*instruction =
		(struct probe_instruction){.size = sizeof(word), .can_be_probed = arm64_can_step(word)};
	arm64_find_flow(word, address, instruction);
	if ((word & 0x3b000000) == 0x18000000) { /* ldr of a literal */
		instruction->data = address + arm64_distance(word, 5, 19);
		instruction->literal_size = word & 0x04000000 ? 4U << (word >> 30) : word >> 30 == 1 ? 8 : 4;
	} else if ((word & 0x9f000000) == 0x10000000 && !arm64_jumps_soon(bytes, size)) { /* adr */
		instruction->data = address + arm64_distance(word, 5, 19) + (word >> 29 & 3);
	}
	return true;
}

bool probe_instruction_decode(unsigned machine, uint64_t address, const uint8_t *bytes, size_t size,
			      struct probe_instruction *instruction)
{
	bool decoded = machine == EM_AARCH64
			       ? decode_arm64(address, bytes, size, instruction)
			       : decode_x86(machine == EM_X86_64, address, bytes, size, instruction);

	if (decoded && instruction->kind == INSTRUCTION_TRAP)
		instruction->can_be_probed = false;
	return decoded;
}
