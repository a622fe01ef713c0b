/* What an instruction of x86-64 or arm64 does with the general registers, as `struct trigger_cause` numbers
 * them. */
#pragma once

#include "lib/trace/instruction.h"

enum { RESULT_REGISTER = 0 };

/* A bit for each one that it reads, or makes an address of. */
uint64_t instruction_inputs(const uint8_t *bytes, size_t size, unsigned mode);

/* Of the low 32 bits of a register, after the instruction. */
struct value_source {
	enum {
		VALUE_UNKNOWN,
		VALUE_CONSTANT,
		VALUE_COPY
	} kind; /* one that it leaves alone is a copy of itself */
	int32_t constant;
	unsigned copied;
};

struct value_source instruction_source_of(const uint8_t *bytes, size_t size, unsigned mode, unsigned index);
bool register_survives_calls(unsigned mode, unsigned index);
/* Whether it picks a value by a condition, which no trace shows. */
bool instruction_selects(const uint8_t *bytes, size_t size, unsigned mode);
