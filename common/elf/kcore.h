/* A kernel's memory by address, from /proc/kcore or a copy. Holes read as zeros. Reading is thread-safe. */
#pragma once

#include <elf.h>

#include "common/elf/kernel-memory.h"

#define KCORE_PATH "/proc/kcore"

struct kcore {
	int fd;
	uint16_t machine;
	size_t count;
	Elf64_Phdr segments[]; /* those of PT_LOAD, by address */
};

int kcore_open(const char *path, struct kcore **result);
/* Takes over the descriptor, also when it fails. */
int kcore_from_fd(int fd, struct kcore **result);
/* -EFAULT if no one segment has the whole range. */
int kcore_read(const struct kcore *kcore, uint64_t address, void *bytes, size_t size);
/* Of a structure at this address. 0 if it cannot be read. */
uint64_t kcore_value(const struct kcore *kcore, uint64_t structure, struct member member);
/* Of the running kernel. */
struct kernel_memory kcore_memory(const struct kcore *kcore);
void kcore_free(struct kcore *kcore);
DEFINE_CLEANUP(struct kcore *, kcore_free)
