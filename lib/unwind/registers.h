/* A frame's registers, numbered as DWARF does for its architecture. */
#pragma once

#include "common/format/perf-record.h"

enum { REGISTERS_MAX = 32 };

struct architecture {
	uint16_t machine; /* EM_* */
	uint8_t word_size, count, stack_pointer;
	uint32_t callee_saved;
	uint64_t address_mask; /* a return address may be signed in the bits above it */
};

struct registers {
	const struct architecture *architecture;
	uint64_t pc, values[REGISTERS_MAX];
	uint32_t known; /* a bit for each */
};

/* `machine` is uname's word for the recorded machine. Returns false if the sample has none that can be used.
 */
bool registers_of_sample(const char *machine, const struct perf_sample *sample, struct registers *registers);

static inline bool registers_get(const struct registers *registers, uint64_t number, uint64_t *value)
{
	if (number >= REGISTERS_MAX || !(registers->known >> number & 1))
		return false;
	*value = registers->values[number];
	return true;
}

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
	registers->values[number] = value;
	registers->known |= 1U << number;
}
