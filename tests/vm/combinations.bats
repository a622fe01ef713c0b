#!/usr/bin/env bats
load ../lib/vm
load ../lib/combinations

@test "every source and scope, with and without options, records or is refused with the reason" {
	scenario combinations
	judge_combinations 26
}
