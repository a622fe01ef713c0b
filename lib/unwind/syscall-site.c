#include "lib/unwind/syscall-site.h"

#include <Zydis/Zydis.h>
#include <elf.h>

#include "lib/symbols/function-bounds.h"
#include "lib/trace/instruction.h"

enum { FUNCTION_SIZE_MAX = 64 * 1024, A64_SIZE = 4, A64_NUMBER_REGISTER = 8 };

static bool ends_in(struct object *object, uint64_t offset, const char *code, size_t size)
{
	uint8_t bytes[A64_SIZE];

	return object_read(object, offset - size, bytes, size) == (int)size && !memcmp(bytes, code, size);
}

/* Through this instruction, the numbers are those of the object's own architecture. */
static bool ends_in_native_call(struct object *object, uint64_t offset)
{
	uint16_t machine = object_info(object)->machine;

	return machine == EM_AARCH64 ? ends_in(object, offset, "\x01\x00\x00\xd4", A64_SIZE)
				     : machine == EM_X86_64 && ends_in(object, offset, "\x0f\x05", 2);
}

bool syscall_site_before(struct object *object, uint64_t offset)
{
	/* After sysenter too, the kernel returns behind an int $0x80. */
	return ends_in_native_call(object, offset) ||
	       (object_info(object)->machine != EM_AARCH64 && ends_in(object, offset, "\xcd\x80", 2));
}

/* What an instruction does to the register that holds the number. */
enum effect { KEEPS, LOADS, SPOILS };

static enum effect x86_effect(const uint8_t *bytes, size_t size, uint64_t *number)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;
	bool writes = false;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded, operands)))
		return SPOILS;
	for (const ZydisDecodedOperand *at = operands; at < operands + decoded.operand_count; at++)
		writes |= at->type == ZYDIS_OPERAND_TYPE_REGISTER &&
			  (at->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
			  ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, at->reg.value) ==
				  ZYDIS_REGISTER_RAX;
	if (!writes)
		return KEEPS;

	bool moves =
		decoded.mnemonic == ZYDIS_MNEMONIC_MOV && operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
	bool clears = decoded.mnemonic == ZYDIS_MNEMONIC_XOR &&
		      operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		      operands[1].reg.value == operands[0].reg.value;

	if ((!moves && !clears) || operands[0].size < 32)
		return SPOILS;
	*number = moves ? operands[1].imm.value.u : 0;
	return LOADS;
}

static enum effect a64_effect(const uint8_t *bytes, uint64_t *number)
{
	static const uint8_t register_fields[] = {0, 5, 10, 16};
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	if ((word & 0x7fe0001f) == (0x52800000 | A64_NUMBER_REGISTER)) { /* movz */
		*number = word >> 5 & 0xffff;
		return LOADS;
	}
	/* Whatever may name the register may write it. */
	for (size_t i = 0; i < ARRAY_SIZE(register_fields); i++)
		if ((word >> register_fields[i] & 31) == A64_NUMBER_REGISTER)
			return SPOILS;
	return KEEPS;
}

static bool function_holding(struct object *object, uint64_t offset, uint64_t *start)
{
	const struct object_symbol *symbol = object_symbol_at(object, offset);

	if (symbol)
		*start = symbol->offset;
	return symbol || function_start(object, offset, start);
}

/* A pass over one function's instructions, in the order of their addresses. */
struct sweep {
	struct object *object;
	uint64_t start, at, next;
	uint8_t bytes[INSTRUCTION_MAX];
	struct instruction instruction;
	bool failed;
};

static bool sweep_next(struct sweep *s)
{
	unsigned mode = object_info(s->object)->machine == EM_AARCH64 ? FLOW_A64 : 0;
	uint64_t start;

	s->at = s->next;
	if (!function_holding(s->object, s->at, &start) || start != s->start)
		return false;

	int size = object_read(s->object, s->at, s->bytes, sizeof(s->bytes));

	s->failed = size <= 0 || s->at - start > FUNCTION_SIZE_MAX ||
		    instruction_decode(s->bytes, (size_t)size, mode, &s->instruction) < 0;
	s->next += s->instruction.size;
	return !s->failed;
}

/* Returns where the load ends from which the code falls through to the call, or 0. */
static uint64_t find_load(struct sweep s, uint64_t site, uint64_t *number)
{
	uint64_t loaded = 0;

	while (sweep_next(&s) && s.next < site) {
		enum effect effect = SPOILS;

		if (s.instruction.branch == BRANCH_NONE || s.instruction.branch == BRANCH_CONDITIONAL)
			effect = object_info(s.object)->machine == EM_AARCH64
					 ? a64_effect(s.bytes, number)
					 : x86_effect(s.bytes, s.instruction.size, number);
		if (effect != KEEPS)
			loaded = effect == LOADS ? s.next : 0;
	}
	return !s.failed && s.next == site && s.instruction.branch == BRANCH_SYSCALL ? loaded : 0;
}

static bool may_jump_into(struct sweep s, uint64_t from, uint64_t until)
{
	while (sweep_next(&s)) {
		uint64_t target = s.next + (uint64_t)s.instruction.displacement;
		enum branch_kind branch = s.instruction.branch;

		if (branch == BRANCH_INDIRECT_JUMP ||
		    ((branch == BRANCH_JUMP || branch == BRANCH_CONDITIONAL) && target >= from &&
		     target < until))
			return true;
	}
	return s.failed;
}

bool syscall_site_number(struct object *object, uint64_t offset, uint64_t *number)
{
	struct sweep sweep = {.object = object};
	uint64_t found = 0;

	if (!ends_in_native_call(object, offset) || !function_holding(object, offset - 1, &sweep.start))
		return false;
	sweep.next = sweep.start;

	uint64_t loaded = find_load(sweep, offset, &found);

	if (!loaded || may_jump_into(sweep, loaded, offset))
		return false;
	*number = found;
	return true;
}
