#!/usr/bin/env bats
# What snapshots with Intel PT claim agrees with the workload's own log, also where a CPU went and came.

load ../lib/vm

assert_agrees() {
	scenario "$1"
	cat mishaps
	"$SOURCE_ROOT/tests/lib/judge-claims" inside.log outside.log ./*.lbk >agreed
	sed 's/^/# agreed: /' agreed >&3
	jq -e '([.runs, .switches, .waits] | min >= 10) and .calls > 0' agreed
}

@test "snapshots of the machine agree with the log" {
	assert_agrees machine
}

@test "snapshots of a cgroup agree with the log" {
	assert_agrees cgroup
}

@test "snapshots of a command agree with the log" {
	assert_agrees command
}
