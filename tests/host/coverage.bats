#!/usr/bin/env bats
# What a running daemon says of its rings. tests/unit/test-coverage.c has every kind of hole.
# shellcheck disable=SC2016 # jq's variables

load ../lib/common

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
}

teardown() {
	local status=0
	stop_workloads
	stop_daemon || status=$?
	[[ ! ${GROUP-} ]] || rmdir "$GROUP"
	return "$status"
}

# So that the rest of the machine cannot lap the rings.
make_cgroup() {
	local root
	root=$(findmnt -nt cgroup2 -o TARGET | head -1)
	[[ $root ]] || cannot_run "no cgroup2 is mounted"
	GROUP=$(mktemp -d "$root/lookback-test-XXXXXX") || cannot_run "no cgroup can be made"
}

switch_ring_size() {
	lb status --json | jq '.cpus[0].switch_ring_size'
}

has_switch_rings_below() {
	(($(switch_ring_size) < $1))
}

@test "a reload that restarts the switch rings is a hole, and lends no task the time before it" {
	make_cgroup
	printf '%s\n' SampleFrequency=9 WaitStacks=no Trace=user "CGroup=$GROUP" >config
	start_daemon --set Source=sampling --config config
	start_workload hot-loop
	echo "$WORKLOAD_PID" >"$GROUP/cgroup.procs"
	size=$(switch_ring_size)
	echo "MemoryMax=$(lb status --json | jq '.memory.used - 1')" >>config
	kill -HUP "$DAEMON_PID"
	wait_until has_switch_rings_below "$size"
	lb snapshot -o after.lbk

	lookback check --json after.lbk >report
	jq -e '.complete == false and (.holes | map(select(.kind != "names") | [.kind, .cause]) | unique) ==
		[["switches", "reload"]]' report
	jq -e 'all(.cpus[].coverage; .samples.from < .switches.from)' report
	lookback timeline --json after.lbk | jq -e --slurpfile report report '
		[.cpus, $report[0].cpus] | transpose | all(.[1].coverage.switches.from as $from |
			.[0].switch_window.from == $from and all(.[0].runs[]; .from >= $from))'
	lookback show after.lbk | sed -n 2p | grep '^incomplete: samples .*, switches .* (reload)'
}

@test "a command whose waits are few is complete, and one cut to size says how little is left" {
	prepare_daemon
	lookbackd "${DAEMON_ARGS[@]}" --set Source=sampling --set Trace=user -- sh -c 'sleep 0.01; sleep 0.01'
	lookback check --json "$STORE"/*.lbk | jq -e '.complete and .holes == [] and (.coverage | keys) ==
		["names", "samples", "switches", "waits"]'

	start_daemon --set Source=sampling --set SampleFrequency=2000 --set WaitStacks=no --set Trace=user
	start_workload hot-loop
	wait_until is_cut_to_size
	lookback calls --json cut.lbk | jq -e --slurpfile report report '.span.from == $report[0].coverage.samples.from'
}

# And by so much that what is left begins after the last CPU's ring was opened.
is_cut_to_size() {
	lb snapshot --size 16K -o - >cut.lbk
	lookback check --json cut.lbk >report
	tar -xOf cut.lbk manifest.json | jq -e --slurpfile report report '
		((.trigger.time | tonumber) + $report[0].coverage.samples.from) as $stated | [.cpus[].streams.samples] |
		any(.before == "size") and all(.before == "size" or (.from | tonumber) < $stated)'
}
