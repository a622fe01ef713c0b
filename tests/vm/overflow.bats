#!/usr/bin/env bats
# The CPU drops packets after every 8192 bytes, and so at the start, in the middle and at the end of a ring.
load ../lib/vm

@test "every overflow is a counted gap and no error" {
	scenario overflows
	# An overflow waits for the end of a block, which adds a few bytes to the period.
	# shellcheck disable=SC2016 # jq's variables
	assert_full_rings full 'all(.gaps[]; .cause == "overflow")' '
		.gaps as $gaps | all(.cpus[]; .cpu as $cpu | ([$gaps[] | select(.cpu == $cpu)] | length) as $count |
			$count >= (.decoded_bytes / 8224 | floor) and $count <= (.decoded_bytes / 8192 | ceil))'
}

@test "between overflows no branch is wrong and none is lost" {
	scenario overflows
	judge_branches full
}
