#!/usr/bin/env bats
# A journal that is too small for what happens: a small version of the soak test of the same name, and the ways in
# which names are still lost.
# shellcheck disable=SC2016 # the command expands them

load ../lib/common
load ../lib/samples
load ../lib/processes
load ../lib/triggers

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
}

# lacks_names CAUSE PID: a new snapshot is not complete, for this reason among others.
lacks_names() {
	SNAPSHOT=$(lb snapshot) &&
		lookback show "$SNAPSHOT" --json | jq -e --arg cause "$1" --argjson pid "$2" \
			'.complete == false and any(.holes[]; .kind == "names" and .cause == $cause and .pid == $pid)'
}

@test "400 workers with addresses of their own keep their names, also when trimmed" {
	serve before exec 400
	jq -e '.journal.compactions > 0' status
	lookback show "$SNAPSHOT" --json | jq -e 'all(.holes[]; .cause != "journal-full")'
	lookback trim "$SNAPSHOT" -o trimmed.lbk
	assert_same <(lookback dump "$SNAPSHOT" --samples --comm worker) <(lookback dump trimmed.lbk --samples --comm worker)
}

@test "a program that churns its mappings loses its own past, and no other's" {
	local bystander
	start_daemon --set JournalSize=2M
	start_workload hot-loop
	bystander=$WORKLOAD_PID
	wait_until is_sampled_in "$bystander" hot_function
	stop_workloads
	protect-storm 100 40000 3>&- &
	wait $!
	lacks_names journal-full $!
	is_sampled_in "$bystander" hot_function
}

@test "a program whose mappings do not fit loses them, and the file says whose they are" {
	start_daemon --set JournalSize=1M
	start_workload hot-loop
	protect-storm 20000 60000 3>&- &
	wait $!
	status_is '.code.journal | .sheds > 0 and .resets == 0'
	lacks_names journal-full $!
	wait_until is_sampled_in "$WORKLOAD_PID" hot_function
}

@test "where not even the processes fit, the file is not complete, and names return when they do" {
	mkdir libraries
	cp "$BUILD/tests/workloads/leaf-library.so" libraries/0.so
	# A command, so that the rest of the machine takes no room.
	start_daemon --set JournalSize=64K --set SnapshotOnExit=no -- \
		sh -c 'many-workers fork 700 "$PWD/libraries" 1 & echo $! >server; wait; exec hot-loop'
	wait_until status_is '.code.journal.resets > 0'
	wait_until lacks_names lost null
	kill "$(<server)"
	wait_until is_sampled_in "$(pgrep -P "$DAEMON_PID" -x 'sh|hot-loop')" hot_function
	kill "$(pgrep -P "$DAEMON_PID" -x hot-loop)"
	wait "$DAEMON_PID" || true
	DAEMON_PID=
}
