#!/usr/bin/env bats
# Programs whose code is hard to catch.
load ../lib/vm

@test "a PIE program started before the daemon decodes, with its late library and the vDSO" {
	scenario started_before
	assert_report running '.gaps == []'
	judge_branches running
	count_branches running
	assert_some_branch 'comm == "library-user" && from_name == "call_library" && to_name == "library_function"'
	# The functions of the vDSO are in its first page.
	vdso=$(<vdso)
	assert_some_branch "comm == \"library-user\" && to ~ /^${vdso%000}...\$/ && to_name ~ /clock_gettime/"
}

@test "a process that is gone at once has its symbols in later snapshots" {
	scenario short_lived
	for name in first later; do
		assert_report "$name"
		count_branches "$name"
		(($(branches_where 'comm == "short-lived" && from_name == "main" && to_name == "mixed_round"') == 1))
		(($(branches_where 'comm == "short-lived" && to_name ~ /^step_/ && from_name == "mixed_round"') == 64))
	done
}
