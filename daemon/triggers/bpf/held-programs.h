/* Programs whose events are to stop no trace for now, since no snapshot would follow. */
#pragma once

#include "daemon/triggers/bpf/task-facts.h"

struct held_program {
	__u32 uid;
	char comm[16];
};

#ifdef __bpf__
#include <stdbool.h>

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, struct held_program);
	__type(value, __u64); /* until when, on CLOCK_MONOTONIC */
} held SEC(".maps");

static __always_inline struct held_program program_of(const struct task_struct *task)
{
	struct held_program program = {.uid = BPF_CORE_READ(task, real_cred, uid.val)};

	BPF_CORE_READ_STR_INTO(&program.comm, task, comm);
	return program;
}

static __always_inline bool program_is_held(const struct held_program *program)
{
	const __u64 *until = bpf_map_lookup_elem(&held, program);

	return until && *until > bpf_ktime_get_ns();
}
#else
/* The time is on the perf clock. One that has passed lets it go. */
void held_program_set(int map, uint32_t uid, const char *comm, uint64_t until);
#endif
