/* The Arm half of instruction.h. */
#pragma once

#include "common/base/error.h"
#include "lib/trace/instruction.h"

int arm_instruction_decode(const uint8_t *bytes, size_t size, unsigned mode, struct instruction *instruction);
/* Before the text of an Arm instruction is asked for. */
int arm_disassembler_load(struct error *error);
int arm_instruction_text(const uint8_t *bytes, size_t size, unsigned mode, uint64_t address, char *text,
			 size_t text_size);
