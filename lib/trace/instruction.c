#include "lib/trace/instruction.h"

#include <Zydis/Zydis.h>

#include "lib/trace/instruction-arm.h"
#include "lib/trace/instruction-recent.h"

static void init_decoder(ZydisDecoder *decoder, unsigned mode)
{
	if (mode & FLOW_32BIT)
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32);
	else if (mode & FLOW_16BIT)
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_16, ZYDIS_STACK_WIDTH_16);
	else
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
}

static int decode_error(ZyanStatus status)
{
	return status == ZYDIS_STATUS_NO_MORE_DATA ? -ENODATA : -EILSEQ;
}

static bool is_recent(ZyanStatus status, unsigned mode)
{
	return status != ZYDIS_STATUS_NO_MORE_DATA && !(mode & (FLOW_32BIT | FLOW_16BIT));
}

static int recent_text(const uint8_t *bytes, size_t size, char *text, size_t text_size)
{
	struct instruction instruction;
	const char *name;
	int r = recent_instruction_decode(bytes, size, &instruction, &name);

	if (r < 0)
		return r;

	size_t length = (size_t)snprintf(text, text_size, "%s", name ?: ".byte");

	for (size_t i = 0; !name && i < instruction.size && length < text_size; i++)
		length += (size_t)snprintf(text + length, text_size - length, "%c0x%02x", i ? ',' : ' ',
					   bytes[i]);
	return length < text_size ? instruction.size : -ENOBUFS;
}

static bool is_far(const ZydisDecodedInstruction *decoded)
{
	if (decoded->opcode == 0xff)
		return decoded->raw.modrm.reg == 3 || decoded->raw.modrm.reg == 5;
	return decoded->opcode == 0x9a || decoded->opcode == 0xea || decoded->opcode == 0xca ||
	       decoded->opcode == 0xcb;
}

static bool is_conditional(const ZydisDecodedInstruction *decoded)
{
	if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		return false;
	if (decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT)
		return (decoded->opcode & 0xf0) == 0x70 || (decoded->opcode & 0xfc) == 0xe0;
	return decoded->opcode_map == ZYDIS_OPCODE_MAP_0F && (decoded->opcode & 0xf0) == 0x80;
}

/* By its encoding, since only a later Zydis decodes it and has a mnemonic for it. */
static bool is_fred_return(const ZydisDecodedInstruction *decoded)
{
	return decoded->opcode_map == ZYDIS_OPCODE_MAP_0F && decoded->opcode == 0x01 &&
	       decoded->raw.modrm.mod == 3 && decoded->raw.modrm.reg == 1 && decoded->raw.modrm.rm == 2 &&
	       decoded->mnemonic != ZYDIS_MNEMONIC_CLAC;
}

static enum branch_kind branch_of(const ZydisDecodedInstruction *decoded)
{
	bool indirect = decoded->opcode == 0xff || decoded->opcode == 0xa1; /* JMPABS sends a TIP */

	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		return is_far(decoded) ? BRANCH_FAR : indirect ? BRANCH_INDIRECT_JUMP : BRANCH_JUMP;
	case ZYDIS_MNEMONIC_CALL:
		return is_far(decoded) ? BRANCH_FAR : indirect ? BRANCH_INDIRECT_CALL : BRANCH_CALL;
	case ZYDIS_MNEMONIC_RET:
		return is_far(decoded) ? BRANCH_FAR : BRANCH_RETURN;
	case ZYDIS_MNEMONIC_SYSCALL:
	case ZYDIS_MNEMONIC_SYSENTER:
	case ZYDIS_MNEMONIC_INT:
		return BRANCH_SYSCALL;
	case ZYDIS_MNEMONIC_SYSRET:
	case ZYDIS_MNEMONIC_SYSEXIT:
		return BRANCH_SYSRET;
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_UIRET:
		return BRANCH_IRET;
	case ZYDIS_MNEMONIC_VMLAUNCH:
	case ZYDIS_MNEMONIC_VMRESUME:
	case ZYDIS_MNEMONIC_VMCALL:
		return BRANCH_FAR;
	default:
		return is_fred_return(decoded)   ? BRANCH_IRET
		       : is_conditional(decoded) ? BRANCH_CONDITIONAL
						 : BRANCH_NONE;
	}
}

static enum instruction_trait trait_of(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_MWAIT:
		return TRAIT_HALTS;
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
		return TRAIT_TRAPS;
	case ZYDIS_MNEMONIC_VMLAUNCH:
	case ZYDIS_MNEMONIC_VMRESUME:
		return TRAIT_ENTERS_GUEST;
	case ZYDIS_MNEMONIC_MOV:
		if (decoded->opcode_map == ZYDIS_OPCODE_MAP_0F && decoded->opcode == 0x22 &&
		    decoded->raw.modrm.reg == 3)
			return TRAIT_WRITES_CR3;
		return TRAIT_NONE;
	default:
		return TRAIT_NONE;
	}
}

static uint8_t telling_size(const ZydisDecodedInstruction *decoded)
{
	if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		return decoded->length;
	if (decoded->raw.disp.size)
		return decoded->raw.disp.offset;
	return decoded->raw.imm[0].size ? decoded->raw.imm[0].offset : decoded->length;
}

int instruction_decode(const uint8_t *bytes, size_t size, unsigned mode, struct instruction *instruction)
{
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;
	const char *name;

	if (mode & FLOW_ARM)
		return arm_instruction_decode(bytes, size, mode, instruction);
	if (!size)
		return -ENODATA;
	init_decoder(&decoder, mode);
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);

	ZyanStatus status = ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &decoded);

	if (!ZYAN_SUCCESS(status))
		return is_recent(status, mode) ? recent_instruction_decode(bytes, size, instruction, &name)
					       : decode_error(status);
	*instruction = (struct instruction){
		.displacement = decoded.raw.imm[0].is_relative ? decoded.raw.imm[0].value.s : 0,
		.branch = branch_of(&decoded),
		.trait = trait_of(&decoded),
		.size = decoded.length,
		.telling_size = telling_size(&decoded),
	};
	return 0;
}

int instruction_text(const uint8_t *bytes, size_t size, unsigned mode, uint64_t address, char *text,
		     size_t text_size)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisFormatter formatter;
	ZydisDecoder decoder;

	if (mode & FLOW_ARM)
		return arm_instruction_text(bytes, size, mode, address, text, text_size);
	if (!size)
		return -ENODATA;
	init_decoder(&decoder, mode);

	ZyanStatus status = ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded, operands);

	if (!ZYAN_SUCCESS(status))
		return is_recent(status, mode) ? recent_text(bytes, size, text, text_size)
					       : decode_error(status);
	ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
				  (ZyanUPointer)ZYDIS_PADDING_DISABLED);
	status =
		ZydisFormatterFormatInstruction(&formatter, &decoded, operands, decoded.operand_count_visible,
						text, text_size, address, NULL);
	return ZYAN_SUCCESS(status) ? decoded.length : -ENOBUFS;
}
