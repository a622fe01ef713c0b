#!/usr/bin/env bats
# Intel PT narrowed to a privilege level, address ranges, a cgroup or a command.
load ../lib/vm

assert_exact() {
	assert_report "$1"
	judge_branches "$1"
	count_branches "$1"
}

@test "Trace=kernel records the kernel exactly, and nothing else" {
	scenario kernel_only
	assert_full_rings full
	assert_exact full
	assert_some_branch 'comm == "mixed-work" && to_name == "pipe_write"'
	assert_no_branch '!in_kernel'
}

@test "Trace=user records programs exactly, and nothing else" {
	scenario user_only
	assert_full_rings full
	assert_exact full
	assert_some_branch 'comm == "mixed-work" && to_name == "step_add"'
	assert_no_branch 'in_kernel'
}

@test "AddressFilter records a symbol and a range exactly, and nothing else" {
	scenario address_filter
	assert_exact full
	assert_some_branch 'from_name == "pipe_write"'
	assert_some_branch 'from_name == "pipe_read"'
	assert_no_branch 'from_name != "pipe_write" && from_name != "pipe_read"'
}

@test "CGroup records its tasks exactly, and no others" {
	scenario cgroup
	assert_full_rings full
	assert_exact full
	assert_some_branch 'comm == "mixed-work" && to_name == "step_add"'
	assert_no_branch 'comm == "hot-loop" && !in_kernel || from_name == "hot_function"'
}

@test "a command is recorded exactly, and alone, up to its exit" {
	scenario command
	assert_exact exit
	assert_some_branch 'comm == "mixed-work" && to_name == "step_add"'
	assert_some_branch 'comm == "mixed-work" && to_name == "do_exit"'
	assert_no_branch 'comm == "hot-loop" && !in_kernel || from_name == "hot_function"'
}

@test "a command is recorded without privileges where the kernel allows it" {
	scenario unprivileged_command
	assert_exact exit
	assert_some_branch 'comm == "mixed-work" && to_name == "step_add"'
	assert_no_branch 'in_kernel'
}
