#include "daemon/sideband/kernel-layout.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include "common/base/io.h"

static bool mitigation_says(const char *vulnerability, const char *word)
{
	char line[256];

	return read_line(line, sizeof(line), "/sys/devices/system/cpu/vulnerabilities/%s", vulnerability) >=
		       0 &&
	       strstr(line, word);
}

static void find_tasks(const struct btf *types, struct kernel_layout *layout)
{
	struct task_members *task = &layout->task;
	const struct member_query members[] = {
		{"task_struct.tgid", &task->pid},
		{"task_struct.pid", &task->tid},
		{"task_struct.group_leader", &task->leader},
		{"task_struct.thread_pid", &task->thread_pid},
		{"task_struct.cgroups", &task->css_set},
		{"pid.level", &task->pid_level},
		{"pid.numbers", &task->pid_numbers},
		{"upid", &task->upid},
		{"upid.nr", &task->upid_number},
		{"css_set.dfl_cgrp", &task->css_set_cgroup},
		{"cgroup.self", &task->cgroup_self},
		{"cgroup.self.parent", &task->cgroup_parent},
		{"cgroup.kn", &task->cgroup_node},
		{"cgroup.root", &task->cgroup_root},
		{"cgroup_root.hierarchy_id", &task->hierarchy_id},
		{"kernfs_node.id", &task->node_id},
		{"kernfs_node.name", &task->node_name},
		{0},
	};
	int iterator = kernel_find_members(types, members)
			       ? 0
			       : btf__find_by_name_kind(types, "bpf_iter_task", BTF_KIND_FUNC);

	layout->task_iterator = (uint32_t)MAX(iterator, 0);
}

void kernel_layout_read(struct kernel_layout *layout)
{
	const struct member_query programs[] = {
		{"bpf_prog.type", &layout->bpf_program.type},
		{"bpf_prog.bpf_func", &layout->bpf_program.entry},
		{"bpf_prog.jited_len", &layout->bpf_program.size},
		{"bpf_prog_pack.list", &layout->bpf_program.pack_node},
		{"bpf_prog_pack.ptr", &layout->bpf_program.pack_memory},
		{0},
	};

	libbpf_set_print(NULL);

	struct btf *types = btf__parse_raw("/sys/kernel/btf/vmlinux");

	/* Retpolines leave no indirect branch to need one. */
	layout->has_its_thunks = mitigation_says("indirect_target_selection", "thunks") &&
				 !mitigation_says("spectre_v2", "Retpolines");
	if (!kernel_find_module_texts(types, layout->module_texts))
		memset(layout->module_texts, 0, sizeof(layout->module_texts));
	kernel_find_bpf_symbol(types, &layout->bpf_symbol);
	if (kernel_find_members(types, programs))
		memset(&layout->bpf_program, 0, sizeof(layout->bpf_program));
	find_tasks(types, layout);
	btf__free(types);
}
