/* One instruction: how long it is, where it may go, and how it reads. */
#pragma once

#include "lib/trace/flow.h"

enum { INSTRUCTION_MAX = 15 };

/* What else a trace decoder must know of an instruction. */
enum instruction_trait {
	TRAIT_NONE,
	TRAIT_HALTS,
	TRAIT_TRAPS, /* int3, ud2: only an exception leads on from it */
	TRAIT_WRITES_CR3,
	TRAIT_ENTERS_GUEST,
};

struct instruction {
	int64_t displacement; /* of a direct branch, from the next instruction */
	enum branch_kind branch;
	enum instruction_trait trait;
	uint8_t size;
	uint8_t telling_size; /* of x86 code: how many of its first bytes decide all but the displacement */
};

/*
 * mode is the flags of a flow event, which are 0 for x86-64. Returns 0, -ENODATA if the
 * bytes end inside the instruction, -ENOSYS if they may be one that is newer than this program, or -EILSEQ if
 * they are none.
 */
int instruction_decode(const uint8_t *bytes, size_t size, unsigned mode, struct instruction *instruction);

/* Writes it, for x86 in AT&T syntax. Returns its size, or an error as above. */
int instruction_text(const uint8_t *bytes, size_t size, unsigned mode, uint64_t address, char *text,
		     size_t text_size);
