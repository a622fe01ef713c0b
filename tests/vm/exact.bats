#!/usr/bin/env bats
# Intel PT snapshots against the branches that the CPUs really took.
load ../lib/vm

assert_rotated_snapshot() {
	scenario five_snapshots
	assert_full_rings "$1" 'all(.gaps[]; .cause == "paused")'
	judge_branches "$1"
	count_branches "$1"
	assert_some_branch 'comm == "mixed-work" && from_name == "mixed_round" && to_name == "step_add"'
	assert_some_branch 'comm == "mixed-work" && in_kernel && to_name == "pipe_write"'
}

@test "the first of five snapshots decodes alone, exactly and with names" {
	assert_rotated_snapshot 1
}

@test "so does the second" {
	assert_rotated_snapshot 2
}

@test "so does the third" {
	assert_rotated_snapshot 3
}

@test "so does the fourth" {
	assert_rotated_snapshot 4
}

@test "so does the fifth" {
	assert_rotated_snapshot 5
}

@test "without return compression the decode is exact" {
	scenario no_return_compression
	assert_full_rings full '.gaps == []'
	judge_branches full
}

@test "without return compression libipt gives the same branches" {
	scenario no_return_compression
	# Two exact decodes of equal length are the same stretch of the truth.
	ours=$(judge_branches full)
	run -0 judge_branches full --decoder libipt
	[[ $output == "$ours" ]]
}

@test "with CYC packets the decode is exact" {
	scenario cycle_accurate
	(($(decode full dump --packets | grep -ciw cyc) > 10000))
	assert_full_rings full '.gaps == []'
	judge_branches full
}

@test "of two triggers in a row, the second still has all that the first had" {
	scenario two_triggers
	for name in first second; do
		assert_report "$name"
		judge_branches "$name"
		count_branches "$name"
		counts+=("$(branches_where 'cpu == 1 && comm == "mixed-work"')")
	done
	echo "branches of the workload: ${counts[*]}"
	((counts[0] > 100000 && counts[1] == counts[0]))
}

@test "a snapshot says how long each CPU took to stop, and how long it went untraced" {
	scenario five_snapshots
	assert_report 1 'all(.cpus[]; .freeze_delay > 0 and .untraced > 0 and .freeze_delay == .trace_window.until)'
}
