#include "lib/trace/instruction-data.h"

#include <Zydis/Zydis.h>

enum { X86_GENERAL = 16, A64_ZERO = 31 };

struct decoded {
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode(const uint8_t *bytes, size_t size, unsigned mode, struct decoded *decoded)
{
	ZydisDecoder decoder;

	if (mode & (FLOW_ARM | FLOW_32BIT | FLOW_16BIT))
		return false;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return ZYAN_SUCCESS(
		ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded->instruction, decoded->operands));
}

static bool a64_word(const uint8_t *bytes, size_t size, unsigned mode, uint32_t *word)
{
	if (!(mode & FLOW_A64) || size < sizeof(*word))
		return false;
	memcpy(word, bytes, sizeof(*word));
	return true;
}

/* X86_GENERAL for any other. */
static unsigned index_of(ZydisRegister name)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

	return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 ? whole - ZYDIS_REGISTER_RAX
									  : X86_GENERAL;
}

static bool is_a64_access(uint32_t word)
{
	return (word & 0x0a000000) == 0x08000000 && (word & 0x3b000000) != 0x18000000;
}

/* Of arm64 only the address of a load or a store, which is what faults. */
uint64_t instruction_inputs(const uint8_t *bytes, size_t size, unsigned mode)
{
	struct decoded decoded;
	uint64_t inputs = 0;
	uint32_t word;

	if (a64_word(bytes, size, mode, &word) && is_a64_access(word)) {
		bool is_indexed = (word & 0x3b200c00) == 0x38200800 && (word >> 16 & 31) != A64_ZERO;

		return 1ULL << (word >> 5 & 31) | (uint64_t)is_indexed << (word >> 16 & 31);
	}
	if (!decode(bytes, size, mode, &decoded))
		return 0;
	for (size_t i = 0; i < decoded.instruction.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded.operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
			inputs |= 1ULL << index_of(operand->mem.base) | 1ULL << index_of(operand->mem.index);
		else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
			 operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
			inputs |= 1ULL << index_of(operand->reg.value);
	}
	return inputs & ((1ULL << X86_GENERAL) - 1);
}

static struct value_source constant(int64_t value)
{
	return (struct value_source){VALUE_CONSTANT, .constant = (int32_t)value};
}

static struct value_source copy_of(unsigned index)
{
	return (struct value_source){VALUE_COPY, .copied = index};
}

static struct value_source a64_source_of(uint32_t word, unsigned index)
{
	bool is_branch = (word & 0x1c000000) == 0x14000000, is_system = (word & 0xfe000000) == 0xd4000000;
	/* A load may write its second register, its status, or its base. */
	bool may_write = (word & 31) == index ||
			 (is_a64_access(word) && ((word >> 5 & 31) == index || (word >> 10 & 31) == index ||
						  (word >> 16 & 31) == index));

	if ((word & 0xffe0001f) == 0xd4000001)
		return index == RESULT_REGISTER ? (struct value_source){0} : copy_of(index); /* svc */
	if (!may_write || (is_branch && !is_system))
		return copy_of(index);
	if ((word & 0x7fe00000) == 0x12800000)
		return constant(~(int64_t)(word >> 5 & 0xffff)); /* movn */
	if ((word & 0x7fe00000) == 0x52800000)
		return constant(word >> 5 & 0xffff); /* movz */
	if ((word & 0x7fe0ffe0) == 0x2a0003e0)
		return (word >> 16 & 31) == A64_ZERO ? constant(0) : copy_of(word >> 16 & 31); /* mov */
	if ((word & 0xfffffc00) == 0x93407c00)
		return copy_of(word >> 5 & 31); /* sxtw */
	return (struct value_source){0};
}

static bool writes(const struct decoded *decoded, unsigned index)
{
	/* The kernel's result. */
	if (decoded->instruction.mnemonic == ZYDIS_MNEMONIC_SYSCALL ||
	    decoded->instruction.mnemonic == ZYDIS_MNEMONIC_INT)
		return !register_survives_calls(0, index);
	for (size_t i = 0; i < decoded->instruction.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
		    index_of(operand->reg.value) == index)
			return true;
	}
	return false;
}

struct value_source instruction_source_of(const uint8_t *bytes, size_t size, unsigned mode, unsigned index)
{
	struct decoded decoded;
	uint32_t word;

	if (a64_word(bytes, size, mode, &word))
		return a64_source_of(word, index);
	if (!decode(bytes, size, mode, &decoded))
		return (struct value_source){0};

	const ZydisDecodedOperand *to = &decoded.operands[0], *from = &decoded.operands[1];
	ZydisMnemonic name = decoded.instruction.mnemonic;

	if (!writes(&decoded, index) || name == ZYDIS_MNEMONIC_CDQE)
		return copy_of(index);
	if (decoded.instruction.operand_count_visible != 2 || to->type != ZYDIS_OPERAND_TYPE_REGISTER ||
	    to->size < 32)
		return (struct value_source){0};
	if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
	    (name == ZYDIS_MNEMONIC_MOV || (name == ZYDIS_MNEMONIC_OR && (int32_t)from->imm.value.s == -1)) &&
	    (to->size == 32 || from->imm.value.s == (int32_t)from->imm.value.s))
		return constant(from->imm.value.s);
	if (from->type != ZYDIS_OPERAND_TYPE_REGISTER || from->size < 32 ||
	    index_of(from->reg.value) == X86_GENERAL)
		return (struct value_source){0};
	if (name == ZYDIS_MNEMONIC_XOR && from->reg.value == to->reg.value)
		return constant(0);
	return name == ZYDIS_MNEMONIC_MOV || name == ZYDIS_MNEMONIC_MOVSXD
		       ? copy_of(index_of(from->reg.value))
		       : (struct value_source){0};
}

bool register_survives_calls(unsigned mode, unsigned index)
{
	if (mode & FLOW_A64)
		return index >= 19 && index <= 29;
	return index == index_of(ZYDIS_REGISTER_RBX) || index == index_of(ZYDIS_REGISTER_RBP) ||
	       index >= index_of(ZYDIS_REGISTER_R12);
}

bool instruction_selects(const uint8_t *bytes, size_t size, unsigned mode)
{
	struct decoded decoded;
	uint32_t word;

	if (a64_word(bytes, size, mode, &word))
		return (word & 0x3fe00800) == 0x1a800000;
	return decode(bytes, size, mode, &decoded) &&
	       decoded.instruction.meta.category == ZYDIS_CATEGORY_CMOV;
}
