/* The Arm half of instruction.h. */
#pragma once

#include "client/decode/instruction.h"

int arm_instruction_decode(const uint8_t *bytes, size_t size, unsigned mode, struct instruction *instruction);
int arm_instruction_text(const uint8_t *bytes, size_t size, unsigned mode, uint64_t address, char *text,
			 size_t text_size);
