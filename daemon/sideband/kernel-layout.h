/* What must be known of the running kernel to find code and tasks in its memory. What its BTF lacks has a
 * size of 0. */
#pragma once

#include "common/elf/kernel-memory.h"

struct task_members {
	struct member pid, tid, leader, thread_pid, css_set; /* of task_struct */
	struct member pid_level, pid_numbers, upid, upid_number;
	struct member css_set_cgroup, cgroup_self, cgroup_parent, cgroup_node, cgroup_root, hierarchy_id;
	struct member node_id, node_name; /* of kernfs_node */
};

struct kernel_layout {
	bool has_its_thunks;
	struct module_text_members module_texts[MODULE_TEXTS];
	struct bpf_symbol_members bpf_symbol;
	struct {
		struct member type, entry, size;
		struct member pack_node, pack_memory;
	} bpf_program;
	struct task_members task;
	uint32_t
		task_iterator; /* the BTF id of bpf_iter_task(); 0 if it or one of those members is missing */
};

void kernel_layout_read(struct kernel_layout *layout);
