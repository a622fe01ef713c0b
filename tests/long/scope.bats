#!/usr/bin/env bats
# Intel PT of a service that is restarted, under the shipped unit, and of a machine from a PID namespace.
load ../lib/vm

steps_of() {
	branches_where "comm == \"$1\" && to_name == \"step_add\""
}

@test "a service is traced from before it first starts, and a restart costs none of its earlier trace" {
	local steps
	scenario restart
	jq -e '.source == "intel_pt" and .cgroup.state == "absent"' absent.json
	count_branches once
	steps=$(steps_of first)
	((steps > 0))
	assert_report thrice '.complete | not' 'any(.holes[]; .cause == "cgroup" and .kind == "trace")'
	count_branches thrice
	(($(steps_of first) == steps && $(steps_of second) > 0 && $(steps_of third) > 0))
}

@test "from a PID namespace, the trace of tasks outside is theirs and not idle's, and has no program's code" {
	scenario pid_namespace
	assert_report outside 'any(.gaps[]; .cause == "unknown-task")' 'all(.gaps[]; .cause != "unmapped")'
	decode outside timeline --json | jq -e '[.tasks[].task.comm] | contains(["idle", "(outside)"])'
	count_branches outside
	assert_some_branch 'comm == "(outside)" && to_name == "do_syscall_64"'
	assert_no_branch 'comm == "idle" && to_name == "do_syscall_64"'
	assert_no_branch 'comm == "(outside)" && to_name == "do_idle"'
	# The packets of an interrupt tell where it came from, without any code.
	assert_no_branch 'comm == "(outside)" && !in_kernel && (from_name != "[unknown]" || to_name !~ /^asm_/)'
}
