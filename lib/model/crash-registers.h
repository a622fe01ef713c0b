/* The general registers of x86-64 or arm64, in the order of `struct trigger_cause`. */
#pragma once

#include "common/format/manifest.h"

/* All zeros is none. */
struct crash_registers {
	size_t count;   /* X86_REGISTERS or ARM64_REGISTERS */
	uint64_t known; /* a bit for each */
	uint64_t values[ARM64_REGISTERS];
};

static inline bool crash_register_is_known(const struct crash_registers *registers, size_t index)
{
	return registers->known >> index & 1;
}

const char *crash_register_name(size_t count, size_t index);
