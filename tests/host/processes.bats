#!/usr/bin/env bats
# A small version of the soak test of the same name.

load ../lib/common
load ../lib/samples
load ../lib/processes

@test "after 2,000 processes of 100 executables the budgets hold, nothing is pinned, and a snapshot is right" {
	weather_storm 100 2000 $((64 * MIB)) $((16 * MIB))
}
