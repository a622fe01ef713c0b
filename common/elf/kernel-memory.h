/* Follows the structures of a running or a crashed kernel. Any pointer may be wild, and any list endless. */
#pragma once

#include "common/elf/kernel-part.h"
#include "common/elf/kernel-types.h"

struct kernel_memory {
	/* Returns 0, or a negative errno unless it has all of the range. */
	int (*read)(void *source, uint64_t address, void *bytes, size_t size);
	void *source;
	bool live; /* it changes as it is read */
};

/* Of a structure at this address. 0 if it cannot be read, or is more than a number. */
uint64_t kernel_memory_value(const struct kernel_memory *memory, uint64_t structure, struct member member);

/*
 * Visits each list_head of a ring but `head` itself, until a visit returns other than 0, and returns that.
 * -ENODATA if the ring breaks off, or in live memory changes: what the visits read is then not to be trusted.
 * -E2BIG if it has more than `limit`.
 */
int kernel_list_walk(const struct kernel_memory *memory, uint64_t head, size_t limit,
		     int (*visit)(void *context, uint64_t node), void *context);

/* Of struct bpf_ksym. */
struct bpf_symbol_members {
	struct member node, name, start, end;
};

/* Returns false, and leaves all sizes 0, if this kernel lacks any. */
bool kernel_find_bpf_symbol(const struct btf *types, struct bpf_symbol_members *members);
/* Walks bpf_kallsyms likewise: programs, trampolines and dispatchers. A part lasts for the call. */
int kernel_bpf_walk(const struct kernel_memory *memory, uint64_t head,
		    const struct bpf_symbol_members *members,
		    int (*visit)(void *context, const struct kernel_part *part), void *context);
