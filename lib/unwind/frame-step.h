/* From one frame's registers to its caller's, by the rules that libdw gives. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/unwind/registers.h"

/* The bytes that a sample has of a stack, from its stack pointer up. */
struct stack_copy {
	uint64_t start;
	const uint8_t *bytes;
	size_t size;
};

enum frame_result {
	FRAME_CALLER,      /* caller->pc is a return address */
	FRAME_INTERRUPTED, /* the frame was a signal's, so that is the next instruction to run */
	FRAME_OUTERMOST,
	FRAME_UNKNOWN, /* it needs a register or stack bytes that the sample lacks */
};

enum frame_result frame_step(Dwarf_Frame *rules, const struct stack_copy *stack, const struct registers *own,
			     struct registers *caller);
/* Whether an arm64 function has its return address in the link register, and not on its stack. */
bool frame_returns_by_link(Dwarf_Frame *rules);

/* What a function has done about the chain of frame pointers, at one of its instructions. */
enum frame_record {
	RECORD_UNKNOWN,
	RECORD_MADE,      /* the chain goes on with its caller */
	RECORD_NONE,      /* the frame pointer is still some caller's */
	RECORD_OF_SIGNAL, /* likewise; a handler returns here, though no call precedes it */
	RECORD_REUSED,    /* it has saved the frame pointer, and may keep anything in that register */
	RECORD_OUTERMOST,
};

enum frame_record frame_record_of(Dwarf_Frame *rules, uint16_t machine);

/* Like frame_step(), for code that has done nothing to the stack since it was called. */
enum frame_result frame_step_from_entry(const struct stack_copy *stack, const struct registers *own,
					struct registers *caller);
