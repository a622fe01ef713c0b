/* x86-64 code has few different starts of instructions, and remembering them saves most of the decoding. */
#pragma once

#include "lib/trace/instruction.h"

enum { MEMO_BITS = 13, MEMO_START_MAX = 4 };

/* All zeros is an empty one. For one thread. */
struct instruction_memo {
	struct known_start {
		uint32_t bytes;
		uint8_t start_size, size, branch, trait;
	} starts[1 << MEMO_BITS];
};

/* As instruction_decode(), but only a direct branch's displacement means anything. */
int instruction_recall(struct instruction_memo *memo, const uint8_t *bytes, size_t size, unsigned mode,
		       struct instruction *instruction);
