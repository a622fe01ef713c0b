/* What an instruction of x86-64 or arm64 does with the general registers, as `struct trigger_cause` numbers
 * them. */
#pragma once

#include "lib/trace/instruction.h"

/* The last two only on x86. */
enum { RESULT_REGISTER = 0, STACK_POINTER = 4, FRAME_POINTER = 5 };

/* A bit for each one that it reads, or makes an address of. */
uint64_t instruction_inputs(const uint8_t *bytes, size_t size, unsigned mode);

/* A register, or on x86 a slot on the stack, at an offset from rsp or rbp. */
struct value_home {
	unsigned index;
	bool is_slot;
	int64_t offset;
};

/* Of the low 32 bits that a home has after the instruction. */
struct value_source {
	enum {
		VALUE_UNKNOWN,
		VALUE_CONSTANT,
		VALUE_COPY
	} kind; /* what it leaves alone is a copy of itself */
	int32_t constant;
	struct value_home copied;
};

/* A call counts as if it had returned, and had written nothing. So does a store through a pointer. */
struct value_source instruction_source_of(const uint8_t *bytes, size_t size, unsigned mode,
					  struct value_home home);
/* Whether it makes a pointer through which the slot could be written. */
bool instruction_exposes(const uint8_t *bytes, size_t size, unsigned mode, struct value_home slot);
bool home_survives_calls(unsigned mode, struct value_home home);
/* Whether it picks a value by a condition, which no trace shows. */
bool instruction_selects(const uint8_t *bytes, size_t size, unsigned mode);
