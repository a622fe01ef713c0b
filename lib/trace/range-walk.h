/* Reads back the instructions of an executed range. */
#pragma once

#include "lib/symbols/symbols.h"
#include "lib/trace/instruction.h"

struct range_walk {
	struct recording *recording;
	struct symbolizer *symbolizer;
	const struct flow_event *range;
	int32_t pid;
	uint32_t done; /* instructions; starts at 0 */

	/* The current one. */
	uint64_t address;
	uint8_t bytes[INSTRUCTION_MAX];
	uint8_t size;
};

/* Returns 1, 0 at the end, or -EILSEQ if no version of the code at walk->address fits the range. */
int range_walk_next(struct range_walk *walk);

/*
 * Whether x86 code leads from this address back to it without a conditional or indirect branch. Intel PT
 * sends no packet in such a loop, so only an interrupt there shows it, and nothing how often it ran.
 */
bool is_in_silent_loop(struct recording *recording, struct symbolizer *symbolizer, int32_t pid,
		       uint64_t address, uint64_t time, unsigned mode);
