#!/usr/bin/env bats
# Changes of the rings while a CPU is stuck. The scenarios themselves wait for the watchdog and a signal.

load ../lib/vm

@test "a reload and a pause wait for a stuck CPU, and status and snapshots do not" {
	scenario reload
	jq -e '.recording and .source == "intel_pt" and .sample_frequency == 99 and (.paused | not)' stuck.json
	assert_report stuck '[.cpus[] | [.cpu, .unfrozen]] == [[1, false], [2, true]]'
	jq -e '.cpus[1].state == "unresponsive"' frozen.json
}

@test "a new cgroup's events get stuck at such a CPU, and status tells of the state before" {
	scenario cgroup
	jq -e '.recording and .cgroup.state == "pending" and any(.warnings[]; test("as they were before"))' stuck.json
}
