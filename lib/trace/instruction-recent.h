/*
 * The x86-64 instructions that are newer than Zydis 4.0. A trace decoder needs only their length and whether
 * they branch, and in the opcode maps that hold them the encoding tells both.
 */
#pragma once

#include "lib/trace/instruction.h"

/*
 * For bytes that Zydis rejects; returns as instruction_decode() does. `name` is set to the mnemonic of a
 * system instruction or a branch, and to NULL for any other.
 */
int recent_instruction_decode(const uint8_t *bytes, size_t size, struct instruction *instruction,
			      const char **name);
