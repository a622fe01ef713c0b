#!/usr/bin/env bats
# `lookback selftest` on a CPU that drops packets.

load ../lib/vm
load ../lib/selftest

@test "selftest counts overflows, and does not blame the branches that they hide" {
	scenario selftest_overflow
	assert_facts alone.json '.result == "passed" and .overflows > 10 and .gaps.overflow == .overflows' \
		'.branches | .wrong == 0 and .missing > 0 and .excused == .missing and .right + .missing == .expected'
}
