/* Whose code a CoreSight trace ran, and which version of it, when its time may be known only roughly. */
#pragma once

#include "lib/model/code.h"

/* Trace names threads, and code belongs to processes. All zeros is an empty one. */
struct thread_owners {
	struct thread_owner *items;
	size_t count, capacity;
};

int thread_owners_init(struct thread_owners *owners, const struct recording *recording);
/* The pid is TASK_UNKNOWN for a thread that no record names. */
struct task_id thread_owners_find(const struct thread_owners *owners, int32_t tid, uint64_t time);
void thread_owners_done(struct thread_owners *owners);

struct code_question {
	int32_t pid;
	uint64_t from, until; /* it ran between these, both included */
	bool soon;            /* right after `from`, or as soon as there was code */
};

/* Reads up to `size` bytes that are the same whenever they may have run. If there are none, *gap says why. */
size_t coresight_read_code(struct recording *recording, const struct code_question *question,
			   uint64_t address, uint8_t *bytes, size_t size, struct gap *gap);
