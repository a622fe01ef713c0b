#!/usr/bin/env bats
# A snapshot carries the programs that ran, whatever became of them.
# shellcheck disable=SC2153 # start_workload sets WORKLOAD_PID
# shellcheck disable=SC2030,SC2031 # each test has its own WORKLOAD_PIDS

load ../lib/common
load ../lib/samples

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
}

# is_named_in PID OBJECT: some sample has a symbol in an object whose name ends so.
is_named_in() {
	lookback dump "$(lb snapshot)" --samples --pid "$1" --json |
		jq -se --arg name "$2" 'any(.[].stack[]?; (.object // "" | endswith($name)) and .symbol != null)'
}

@test "a process that lives a moment has names in a later snapshot" {
	cp "$(command -v hot-loop)" brief
	start_daemon
	# Each lives about 1 ms, so only some are sampled.
	for _ in $(seq 300); do
		./brief 0.001 >/dev/null
	done
	lookback dump "$(lb snapshot)" --samples --comm brief >samples
	grep -q hot_function samples
}

@test "a PIE with a dlopened library, started and deleted before the daemon, has names" {
	cp "$BUILD"/tests/workloads/{library-user,late-library.so} .
	start_workload ./library-user ./late-library.so
	rm library-user late-library.so
	start_daemon
	wait_until is_sampled_in "$WORKLOAD_PID" library_function
	wait_until is_sampled_in "$WORKLOAD_PID" call_library
	wait_until is_named_in "$WORKLOAD_PID" "[vdso]"
}

@test "a forked child has its parent's code, and after an exec its own" {
	start_daemon
	# The subshell spins in this shell's code until it is told to go on.
	(
		trap - DEBUG
		until [[ -e go ]]; do :; done
		exec hot-loop
	) >/dev/null 3>&- &
	local child=$!
	WORKLOAD_PIDS+=("$child")
	wait_until is_named_in "$child" /bash
	touch go
	wait_until is_sampled_in "$child" hot_function
	is_named_in "$child" /bash
}

@test "a program that is renamed or deleted as soon as it runs has names" {
	cp "$(command -v hot-loop)" moved
	start_daemon
	./moved >/dev/null 3>&- &
	WORKLOAD_PIDS+=("$!")
	WAIT_INTERVAL=0 wait_until test "/proc/$!/exe" -ef moved
	mv moved deleted
	rm deleted
	wait_until is_sampled_in "$!" hot_function
}

@test "a program overwritten in place keeps the names that it had when it ran" {
	local first
	cp "$(command -v hot-loop)" program
	start_daemon
	start_workload ./program
	first=$WORKLOAD_PID
	wait_until is_sampled_in "$first" hot_function
	stop_workloads
	cp "$(command -v library-user)" program
	start_workload ./program "$BUILD/tests/workloads/late-library.so"
	wait_until is_sampled_in "$WORKLOAD_PID" call_library
	is_sampled_in "$first" hot_function
}

@test "a killed helper is replaced, and the last one dies with the daemon" {
	local helper
	start_daemon
	lb snapshot
	helper=$(pgrep -oP "$DAEMON_PID" -x lookback-copy)
	kill -KILL "$helper"
	cp "$(command -v hot-loop)" later
	start_workload ./later
	wait_until is_sampled_in "$WORKLOAD_PID" hot_function

	helper=$(pgrep -oP "$DAEMON_PID" -x lookback-copy)
	kill -KILL "$DAEMON_PID"
	wait "$DAEMON_PID" || true
	DAEMON_PID=
	wait_until test ! -e "/proc/$helper/exe"
}
