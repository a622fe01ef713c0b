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
	return (struct value_source){VALUE_COPY, .copied.index = index};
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

static bool is_stack_base(ZydisRegister name)
{
	return name == ZYDIS_REGISTER_RSP || name == ZYDIS_REGISTER_RBP;
}

static bool find_home(const ZydisDecodedOperand *operand, struct value_home *home)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		*home = (struct value_home){.index = index_of(operand->reg.value)};
		return home->index != X86_GENERAL;
	}
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || !is_stack_base(operand->mem.base) ||
	    operand->mem.index)
		return false;
	*home = (struct value_home){index_of(operand->mem.base), true, operand->mem.disp.value};
	return true;
}

static bool writes(const struct decoded *decoded, struct value_home home)
{
	struct value_home written;

	if (decoded->instruction.mnemonic == ZYDIS_MNEMONIC_SYSCALL ||
	    decoded->instruction.mnemonic == ZYDIS_MNEMONIC_INT)
		return !home_survives_calls(0, home);
	for (size_t i = 0; i < decoded->instruction.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];

		if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) || !find_home(operand, &written) ||
		    written.index != home.index)
			continue;
		/* A slot is lost with its base too. */
		if (!written.is_slot || (home.is_slot && written.offset < home.offset + 4 &&
					 home.offset < written.offset + operand->size / 8))
			return true;
	}
	return false;
}

struct value_source instruction_source_of(const uint8_t *bytes, size_t size, unsigned mode,
					  struct value_home home)
{
	struct value_source copy = {VALUE_COPY, .copied = home};
	struct value_home written;
	struct decoded decoded;
	uint32_t word;

	if (a64_word(bytes, size, mode, &word))
		return a64_source_of(word, home.index);
	if (!decode(bytes, size, mode, &decoded))
		return (struct value_source){0};

	const ZydisDecodedOperand *to = &decoded.operands[0], *from = &decoded.operands[1];
	ZydisMnemonic name = decoded.instruction.mnemonic;

	if (name == ZYDIS_MNEMONIC_CDQE || name == ZYDIS_MNEMONIC_CALL || !writes(&decoded, home))
		return copy;
	if (decoded.instruction.operand_count_visible != 2 || to->size < 32 || !find_home(to, &written) ||
	    written.is_slot != home.is_slot || written.index != home.index || written.offset != home.offset)
		return (struct value_source){0};
	if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
	    (name == ZYDIS_MNEMONIC_MOV || (name == ZYDIS_MNEMONIC_OR && (int32_t)from->imm.value.s == -1)) &&
	    (to->size == 32 || from->imm.value.s == (int32_t)from->imm.value.s))
		return constant(from->imm.value.s);
	if (from->size < 32 || !find_home(from, &copy.copied))
		return (struct value_source){0};
	if (name == ZYDIS_MNEMONIC_XOR && !home.is_slot && !copy.copied.is_slot &&
	    copy.copied.index == home.index)
		return constant(0);
	return name == ZYDIS_MNEMONIC_MOV || name == ZYDIS_MNEMONIC_MOVSXD ? copy : (struct value_source){0};
}

/* A variable reaches upwards from its address. */
bool instruction_exposes(const uint8_t *bytes, size_t size, unsigned mode, struct value_home slot)
{
	struct decoded decoded;

	if (!decode(bytes, size, mode, &decoded))
		return true;

	const ZydisDecodedOperand *to = &decoded.operands[0], *from = &decoded.operands[1];

	if (decoded.instruction.mnemonic == ZYDIS_MNEMONIC_LEA)
		return index_of(from->mem.base) == slot.index && from->mem.disp.value <= slot.offset &&
		       !is_stack_base(to->reg.value);
	return decoded.instruction.mnemonic == ZYDIS_MNEMONIC_MOV &&
	       from->type == ZYDIS_OPERAND_TYPE_REGISTER && index_of(from->reg.value) == slot.index &&
	       slot.offset >= 0 && (to->type != ZYDIS_OPERAND_TYPE_REGISTER || !is_stack_base(to->reg.value));
}

bool home_survives_calls(unsigned mode, struct value_home home)
{
	if (mode & FLOW_A64)
		return home.index >= 19 && home.index <= 29;
	return home.is_slot || home.index == index_of(ZYDIS_REGISTER_RBX) ||
	       home.index == index_of(ZYDIS_REGISTER_RBP) || home.index >= index_of(ZYDIS_REGISTER_R12);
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
