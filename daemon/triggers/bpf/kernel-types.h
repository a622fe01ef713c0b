/* The fields of the kernel's types that our programs read. libbpf finds where they lie in the running kernel.
 */
#pragma once

#include <linux/types.h>

/* Among a task's flags: a signal is ending it. */
enum { PF_SIGNALED = 0x400 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
	unsigned inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned level;
	struct upid numbers[1];
};

struct kernfs_node {
	const char *name;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

typedef struct {
	unsigned val;
} kuid_t;

struct cred {
	kuid_t uid;
};

struct signal_struct {
	int group_exit_code;
};

struct k_sigaction {
	struct {
		void (*sa_handler)(int);
		unsigned long sa_flags;
		struct {
			unsigned long sig[1];
		} sa_mask;
	} sa;
};

struct sighand_struct {
	struct k_sigaction action[1];
};

struct thread_info {
	__u32 cpu;
};

struct task_struct {
	struct thread_info thread_info;
	int pid, exit_code;
	char comm[16];
	struct task_struct *group_leader, *real_parent;
	struct pid *thread_pid;
	const struct cred *real_cred;
	struct signal_struct *signal;
	struct sighand_struct *sighand;
	struct {
		unsigned long sig[1];
	} blocked;
	unsigned long sas_ss_sp, sas_ss_size;
	unsigned flags;
	struct css_set *cgroups;
};

/* Before Linux 5.16. */
struct task_struct___own_cpu {
	unsigned cpu;
};

struct kernel_siginfo {
	int si_code;
};

struct oom_control {
	struct task_struct *chosen;
};

struct trace_event_raw_mark_victim {
	int pid;
};

struct trace_event_raw_signal_deliver {
	int sig, code;
	unsigned long sa_handler;
};

#pragma clang attribute pop
