/* The running kernel's memory, by address. Holes read as zeros. Reading is thread-safe. */
#pragma once

#include "common/elf/kernel-types.h"

#define KCORE_PATH "/proc/kcore"

struct kcore;

int kcore_open(const char *path, struct kcore **result);
/* -EFAULT if no one segment has the whole range. */
int kcore_read(const struct kcore *kcore, uint64_t address, void *bytes, size_t size);
/* Of a structure at this address. 0 if it cannot be read. */
uint64_t kcore_value(const struct kcore *kcore, uint64_t structure, struct member member);
/* Whether lockdown is why it cannot be opened. */
bool kcore_is_locked_down(void);
void kcore_free(struct kcore *kcore);
DEFINE_CLEANUP(struct kcore *, kcore_free)
