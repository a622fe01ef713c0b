#!/usr/bin/env bats
# The stacks of tasks that go to sleep: what they name, and how many are taken.

load ../lib/common

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
	STARTED=$SECONDS
}

# Leaves the file in $SNAPSHOT.
record_server() {
	start_daemon --set Source=sampling "$@"
	start_workload sleepy-server
	wait_until grep -q '^State:.S' "/proc/$WORKLOAD_PID/status"
	SNAPSHOT=$(lb snapshot)
}

# The groups of the server's waits that end in the sleep, each with `calls`, outermost first.
sleeps() {
	lookback calls --waits --json --pid "$WORKLOAD_PID" "$1" |
		jq '[.waits[] | .calls = ([.stack[].symbol // "?"] | reverse | join(" > ")) |
			select(.calls | contains("nanosleep"))]'
}

is_planted_sleep() {
	jq -e --arg calls "$1" 'length == 1 and (.[0] | .count == 4 and .longest >= 20e6 and .total >= 80e6 and
		.longest < .total and (.ongoing | not) and .task.comm == "sleepy-server" and (.calls | contains($calls)))'
}

@test "a sleep in a request loop is named with its whole stack, also after trimming" {
	record_server --set Unwind=dwarf
	sleeps "$SNAPSHOT" | is_planted_sleep 'main > handle_request > flush_log > '
	run -0 lookback calls --waits --pid "$WORKLOAD_PID" "$SNAPSHOT"
	[[ $output =~ \ 4\ .*sleepy-server/$WORKLOAD_PID\ .*'main > handle_request > flush_log > ' ]]

	# One instant of the longest sleep chooses all of it, and no other.
	instant=$(sleeps "$SNAPSHOT" | jq '.[0].start + 1000000')ns
	lookback calls --waits --json --pid "$WORKLOAD_PID" --from "$instant" --until "$instant" "$SNAPSHOT" |
		jq -e --argjson all "$(sleeps "$SNAPSHOT")" '.waits | map([.count, .total]) == [[1, $all[0].longest]]'

	lookback trim "$SNAPSHOT" -o whole.lbk
	assert_same <(sleeps "$SNAPSHOT") <(sleeps whole.lbk)
	lookback trim "$SNAPSHOT" --cpu "$(lookback dump --samples --json "$SNAPSHOT" | jq -s '.[0].cpu')" -o part.lbk
	run -1 lookback calls --waits part.lbk
	[[ $output == *'no stacks of waits, which trimming to some CPUs drops' ]]
}

@test "by default, a function's report has its sleeps, and a wait that has not ended is marked" {
	record_server
	sleeps "$SNAPSHOT" | is_planted_sleep 'main > handle_request > '
	run -0 lookback calls "$SNAPSHOT" handle_request --pid "$WORKLOAD_PID"
	[[ $output == *asleep:*'main > handle_request > '*nanosleep* && $output != *pause* ]]
	lookback calls --json "$SNAPSHOT" handle_request --pid "$WORKLOAD_PID" |
		jq -e '[.waits[] | select(any(.stack[]; .symbol // "" | contains("nanosleep"))) | .count] == [4]'
	# The kernel's function, since glibc 2.41 makes the system call in one that has no name.
	pause=$(lookback calls --waits --json "$SNAPSHOT" --pid "$WORKLOAD_PID" |
		jq -er 'first(.waits[].stack[].symbol // "" | select(endswith("sys_pause")))')
	lookback calls --waits --json "$SNAPSHOT" "$pause" --pid "$WORKLOAD_PID" |
		jq -e '[.waits[] | [.count, .ongoing, .longest + .start]] == [[1, true, 0]]'
}

@test "WaitStacks=no takes none, and the reader says how to get them" {
	start_daemon --set Source=sampling --set WaitStacks=no
	SNAPSHOT=$(lb snapshot)
	run -0 tar -tf "$SNAPSHOT"
	[[ $output == */samples* && $output != */waits* ]]
	run -1 lookback calls --waits "$SNAPSHOT"
	[[ $output == *WaitStacks=yes ]]
	run -2 lookback calls --waits --syscalls "$SNAPSHOT"
}

switches_of() {
	awk '/ctxt_switches/ { sum += $2 } END { print sum }' "/proc/$1/status"
}

# is_bounded PID LIMIT: the process has switched ten times as often as LIMIT allows, yet in the last 2 s the
# busiest CPU took some stacks, and at most twice what it allows.
is_bounded() {
	local count snapshot
	(($(switches_of "$1") > 10 * (SECONDS - STARTED + 2) * $2)) || return
	snapshot=$(lb snapshot) && count=$("$SOURCE_ROOT/tests/lib/count-waits" "$snapshot" 2) || return
	echo "$count stacks, of $(switches_of "$1") switches in $((SECONDS - STARTED)) s"
	((count > 0 && count <= 2 * 2 * $2))
}

says_thinned() {
	lookback check --json "$(lb snapshot)" | jq -e '.complete == false and any(.holes[]; .kind == "waits")'
}

@test "a storm of switches is thinned out to WaitFrequency" {
	start_daemon --set Source=sampling --set WaitFrequency=200
	start_workload ping-pong
	WAIT_INTERVAL=0.5 wait_until is_bounded "$WORKLOAD_PID" 200
	says_thinned
}

@test "so is one among the children of a recorded command" {
	# shellcheck disable=SC2016 # the inner shell expands it
	start_daemon --set Source=sampling --set WaitFrequency=1000 --set SnapshotOnExit=no -- \
		sh -c 'ping-pong & echo $! >pid; wait'
	wait_until test -s pid
	WORKLOAD_PID=$(<pid)
	WORKLOAD_PIDS+=("$WORKLOAD_PID")
	WAIT_INTERVAL=0.5 wait_until is_bounded "$WORKLOAD_PID" 1000
	says_thinned
	# Otherwise the SIGTERM of teardown may reach the command, whose status the daemon then has.
	stop_workloads
	wait_until has_exited "$DAEMON_PID"
}
