#!/usr/bin/env bats
# What a running daemon says of its rings. tests/unit/test-coverage.c has every kind of hole.
# shellcheck disable=SC2016 # jq's variables

load ../lib/common

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
}

switch_ring_size() {
	lb status --json | jq '.cpus[0].switch_ring_size'
}

has_switch_rings_below() {
	(($(switch_ring_size) < $1))
}

@test "a reload that restarts the switch rings is a hole, and lends no task the time before it" {
	printf '%s\n' SampleFrequency=9 WaitStacks=no >config
	start_daemon --set Source=sampling --config config
	start_workload hot-loop
	size=$(switch_ring_size)
	echo "MemoryMax=$(lb status --json | jq '.memory.used - 1')" >>config
	kill -HUP "$DAEMON_PID"
	wait_until has_switch_rings_below "$size"
	lb snapshot -o after.lbk

	lookback check --json after.lbk >report
	jq -e '.complete == false and (.holes | map([.kind, .cause]) | unique) == [["switches", "reload"]]' report
	jq -e 'all(.cpus[].coverage; .samples.from < .switches.from)' report
	lookback timeline --json after.lbk | jq -e --slurpfile report report '
		[.cpus[].runs[0].from] == [$report[0].cpus[].coverage.switches.from]'
	lookback show after.lbk | sed -n 2p | grep -x 'incomplete: samples .*, switches .* (reload)'
}

@test "a command whose waits are few is complete, and one cut to size says how little is left" {
	prepare_daemon
	lookbackd "${DAEMON_ARGS[@]}" --set Source=sampling -- sh -c 'sleep 0.01; sleep 0.01'
	lookback check --json "$STORE"/*.lbk | jq -e '.complete and .holes == [] and (.coverage | keys) ==
		["names", "samples", "switches", "waits"]'

	start_daemon --set Source=sampling --set SampleFrequency=2000 --set WaitStacks=no
	start_workload hot-loop
	wait_until is_cut_to_size
	lookback calls --json cut.lbk | jq -e --slurpfile report report '.span.from == $report[0].coverage.samples.from'
}

is_cut_to_size() {
	lb snapshot --size 16K -o - >cut.lbk
	lookback check --json cut.lbk >report
	tar -xOf cut.lbk manifest.json | jq -e 'any(.cpus[].streams.samples; .before == "size")'
}
