#!/usr/bin/env bats
load ../lib/vm
load ../lib/combinations

@test "every combination of source, scope and options records or is refused with the reason" {
	scenario combinations
	judge_combinations $((4 * 3 * 16))
}
