#!/usr/bin/env bats
load ../lib/vm
load ../lib/combinations

@test "each source, scope and option records or is refused with the reason" {
	scenario combinations
	judge_combinations 6
}
