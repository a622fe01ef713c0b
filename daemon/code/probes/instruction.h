/* What the placing of probes must know about one instruction, of x86 or arm64. */
#pragma once

#include "common/base/util.h"

enum probe_instruction_kind {
	INSTRUCTION_PLAIN,
	INSTRUCTION_NOP,
	INSTRUCTION_CALL,
	INSTRUCTION_RETURN,
	INSTRUCTION_JUMP,
	INSTRUCTION_CONDITIONAL_JUMP,
	INSTRUCTION_INDIRECT_JUMP,
	INSTRUCTION_TABLE_JUMP, /* an indirect one that is known to stay in its function */
	INSTRUCTION_TRAP,
};

struct probe_instruction {
	enum probe_instruction_kind kind;
	unsigned size;
	bool can_be_probed;    /* the kernel runs it faithfully from under a uprobe */
	uint64_t target;       /* of a direct jump */
	uint64_t data;         /* an address that it names as data, or 0 */
	unsigned literal_size; /* of that data, if it is a constant among arm64 code */
};

/* machine is ELF's. Returns false if the bytes do not begin with an instruction. */
bool probe_instruction_decode(unsigned machine, uint64_t address, const uint8_t *bytes, size_t size,
			      struct probe_instruction *instruction);
