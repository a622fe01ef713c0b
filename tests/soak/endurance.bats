#!/usr/bin/env bats
# Many kills, many snapshots, and long waits.

load ../lib/common
load ../lib/control
load ../lib/samples

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
}

@test "a file whose copy timed out is copied once its filesystem has been left alone" {
	start_daemon --set Source=sampling --set Trace=user --set WaitStacks=no --set MaxObject=256K
	wait_until has_caught_up
	# As one that gets no CPU.
	kill -STOP "$(pgrep -oP "$DAEMON_PID" -x lookback-copy)"
	cp "$BUILD/tests/workloads/late-library.so" library.so
	start_workload library-user "$PWD/library.so"
	wait_until grep 'timed out' "$DAEMON_LOG"
	WAIT_LIMIT=120 wait_until has_caught_up
	pid=$WORKLOAD_PID
	stop_workloads
	rm library.so
	is_sampled_in "$pid" library_function
}

@test "200 kills at random moments leave no damaged file under a final name, and no litter" {
	RANDOM=7
	for ((round = 0; round < 200; round++)); do
		launch_daemon --set MaxFiles=5 --set DefaultTriggers=yes
		# Every fifth is killed while it starts.
		((round % 5 == 0)) || wait_until daemon_has_settled
		# shellcheck disable=SC2016 # the inner shell expands it
		((round % 5 == 0)) || start_workload sh -c 'echo ready; while kill -USR2 "$DAEMON_PID"; do sleep 0.01; done 2>&1'
		sleep "0.$(printf %03d $((RANDOM % 300)))"
		kill -KILL "$DAEMON_PID"
		wait "$DAEMON_PID" || (($? == 137))
		stop_workloads
		find "$STORE" -name '*.lbk' -exec zstd -qt {} +
	done
	start_daemon --set MaxFiles=5
	wait_until has_caught_up
	take_snapshots 1
	stop_daemon
	[[ -z $(find "$STORE" -mindepth 1 ! -name '*.lbk') && -z $(find "$CACHE" -name '*.partial') ]]
	[[ $(find "$STORE" -name '*.lbk' | wc -l) == 5 ]]
	for file in "$STORE"/*.lbk; do
		lookback check "$file"
	done
}

descriptors() {
	find "/proc/$DAEMON_PID/fd" -mindepth 1 | wc -l
}

has_descriptors() {
	(($(descriptors) <= $1))
}

private_memory() {
	awk '$1 == "RssAnon:" { print $2 }' "/proc/$DAEMON_PID/status"
}

# From one client, so that the journal does not fill with new processes.
request_many() {
	for ((i = 0; i < $1; i++)); do
		printf 'url=http://localhost/v1/snapshots\n'
	done | curl -fsS --noproxy '*' --unix-socket "$SOCKET" -X POST -K - >/dev/null
	wait_until has_caught_up
}

@test "descriptors and memory are flat over 2,000 snapshots" {
	start_daemon --set MaxFiles=3 --set DefaultTriggers=yes --set ExecOnSnapshot=/bin/true --set JournalSize=1M
	request_many 300
	open=$(descriptors) memory=$(private_memory)
	request_many 2000
	echo "# descriptors $open => $(descriptors); private memory $memory => $(private_memory) KiB" >&3
	wait_until has_descriptors "$open"
	(($(private_memory) - memory < 4096))
	lb status --json | jq -e '.snapshots | .taken >= 2300 and .failed == 0'
}
