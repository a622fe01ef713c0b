/* Values as people type them. Each returns 0, -EINVAL or -ERANGE, and ignores blanks around the value. */
#pragma once

#include "common/base/util.h"

enum { CPUS_MAX = 8192 };

struct cpu_mask {
	uint64_t words[CPUS_MAX / 64];
};

static inline bool cpu_mask_has(const struct cpu_mask *mask, int cpu)
{
	return cpu >= 0 && cpu < CPUS_MAX && (mask->words[cpu / 64] >> (cpu % 64) & 1);
}

static inline void cpu_mask_add(struct cpu_mask *mask, int cpu)
{
	mask->words[cpu / 64] |= 1ULL << (cpu % 64);
}

/* Decimal, or hexadecimal after 0x. */
int parse_u64(const char *text, uint64_t *value);
/* yes/no, true/false, on/off, 1/0, in any case. */
int parse_bool(const char *text, bool *value);
/* 4096, 4M, 4m, 4MB, 4MiB, 4 MiB, 1.5G: all in powers of 1024. */
int parse_size(const char *text, uint64_t *bytes);
/* 200us, 1.5ms, 30s, 5min, 1h; a unit is needed, except for 0. */
int parse_duration(const char *text, uint64_t *nanoseconds);
/* 0-3,8 or 0-3 8. The empty text is the empty set. */
int parse_cpu_list(const char *text, struct cpu_mask *mask);
/* Exactly 2 * size digits. */
int parse_hex(const char *text, uint8_t *bytes, size_t size);
