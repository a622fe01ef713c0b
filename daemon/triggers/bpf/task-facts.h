/* Who a task is, read in the kernel while it is still there. For BPF programs, and for the code that loads
 * them. */
#pragma once

#include <linux/types.h>

enum { FACTS_CGROUP_MAX = 512 }; /* a power of two */

struct task_facts {
	__u32 pid, tid;   /* in the daemon's PID namespace; 0 if it is outside */
	__u32 kernel_tid; /* as the kernel's log has it */
	__u32 uid;
	char comm[16];
	/* The folders of its v2 cgroup from the innermost up, each with a NUL. The size is 0 if they do not
	 * fit. */
	__u32 cgroup_size;
	char cgroup[FACTS_CGROUP_MAX + 256];
};

#ifdef __bpf__
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "daemon/triggers/bpf/kernel-types.h"

enum { PID_LEVELS_MAX = 8, CGROUP_DEPTH_MAX = 16 };

/* Set it to task_facts_namespace(). */
const volatile __u32 facts_namespace;

/* In the daemon's PID namespace. */
static __always_inline __u32 task_id(const struct task_struct *task)
{
	if (!facts_namespace)
		return BPF_CORE_READ(task, pid);

	const struct pid *pid = BPF_CORE_READ(task, thread_pid);
	const char *numbers = (const char *)__builtin_preserve_access_index(&pid->numbers);
	__u32 levels = BPF_CORE_READ(pid, level);

	for (__u32 level = 1; level <= levels && level < PID_LEVELS_MAX; level++) {
		const struct upid *number = (const void *)(numbers + level * bpf_core_type_size(struct upid));

		if (BPF_CORE_READ(number, ns, ns.inum) == facts_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

/* The verifier of Linux 6.1 forgets a bound that was tested on a copy of the value. */
static __always_inline char *place_in(char *names, __u64 offset)
{
	barrier_var(offset);
	return names + (offset & (FACTS_CGROUP_MAX - 1));
}

static __always_inline __u32 read_cgroup_names(char *names, const struct task_struct *task)
{
	const struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
	__u64 size = 0;

	for (int depth = 0; depth < CGROUP_DEPTH_MAX && cgroup && size < FACTS_CGROUP_MAX; depth++) {
		const struct cgroup_subsys_state *parent = BPF_CORE_READ(cgroup, self.parent);

		if (!parent) {
			*place_in(names, size) = '\0';
			return size + 1;
		}

		long length = bpf_probe_read_kernel_str(place_in(names, size), 256,
							BPF_CORE_READ(cgroup, kn, name));

		if (length <= 0)
			break;
		size += length;
		cgroup = BPF_CORE_READ(parent, cgroup);
	}
	return 0;
}

/* `facts` is too large for the stack. */
static __always_inline void task_facts_read(struct task_facts *facts, const struct task_struct *task)
{
	facts->pid = task_id(BPF_CORE_READ(task, group_leader));
	facts->tid = task_id(task);
	facts->kernel_tid = BPF_CORE_READ(task, pid);
	facts->uid = BPF_CORE_READ(task, real_cred, uid.val);
	BPF_CORE_READ_STR_INTO(&facts->comm, task, comm);
	facts->cgroup_size = read_cgroup_names(facts->cgroup, task);
}
#else
#include "daemon/snapshot/victim.h"

__u32 task_facts_namespace(void);
struct task_identity task_facts_identity(const struct task_facts *facts);
#endif
