/* Which function an address is in, and what part that function plays in calls. */
#pragma once

#include "common/base/hashmap.h"
#include "lib/calls/calls.h"

struct spot {
	const struct function *function;
	bool at_start;
};

enum { SPOT_CACHE_BITS = 15 };

struct cached_spot {
	uint64_t address;
	int32_t pid;
	struct time_span span;
	struct spot spot;
};

struct functions {
	struct recording *recording;
	struct symbolizer *symbolizer;
	struct known_function **all;
	size_t count, capacity;
	struct hashmap by_key;
	struct hashmap files;  /* their labels, by image and path */
	struct hashmap wholes; /* by the index of a cold part */
	struct cached_spot *cache;
	const struct function *untraced_kernel, *guest;
	const struct function *skipped; /* for callers that a sample lacks */
	const struct function *gaps[2]; /* by in_kernel: for the calls, if any, that were made in a gap */
	bool out_of_memory;             /* answers since then are untraced_kernel */
};

int functions_init(struct functions *functions, struct recording *recording, struct symbolizer *symbolizer);
void functions_done(struct functions *functions);

/* The kernel's code is the same in every process. */
static inline int32_t owner_of(const struct functions *functions, int32_t pid, uint64_t address)
{
	return is_kernel_address(functions->recording, address) ? KERNEL_PID : pid;
}

static inline struct cached_spot *spot_cache_slot(const struct functions *functions, int32_t owner,
						  uint64_t address)
{
	return &functions->cache[(address + ((uint64_t)owner << 40)) * 0x9e3779b97f4a7c15 >>
				 (64 - SPOT_CACHE_BITS)];
}

void spot_cache_fill(struct functions *functions, struct cached_spot *slot, int32_t pid, uint64_t address,
		     uint64_t time);

static inline struct spot spot_at(struct functions *functions, int32_t pid, uint64_t address, uint64_t time)
{
	int32_t owner = owner_of(functions, pid, address);
	struct cached_spot *slot = spot_cache_slot(functions, owner, address);

	if (unlikely(slot->address != address || slot->pid != owner || time < slot->span.from ||
		     time >= slot->span.until))
		spot_cache_fill(functions, slot, owner, address, time);
	return slot->spot;
}

/* Decoding pushes the slots out of the CPU's cache, and waiting for them would be a third of a replay. */
static inline void spot_expect(const struct functions *functions, int32_t pid, uint64_t address)
{
	const struct cached_spot *slot =
		spot_cache_slot(functions, owner_of(functions, pid, address), address);

	__builtin_prefetch(slot);
	__builtin_prefetch(&slot->spot.at_start);
}

/* For the target of a call, which starts a function even where nothing else says so. */
const struct function *function_called(struct functions *functions, int32_t pid, uint64_t address,
				       uint64_t time);
/* For a scope that is inlined in the host. */
const struct function *function_inlined(struct functions *functions, const struct function *host,
					const struct source_scope *scope);
const struct function *function_by_index(const struct functions *functions, size_t index);

/* Of the kernel's entry points and handlers: "page fault", "execve". Else NULL. */
const char *function_event(const struct function *function);
/* What a call of it is, if that is all that is known. */
enum call_kind function_kind(const struct function *function);
