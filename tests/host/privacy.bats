#!/usr/bin/env bats
# What a sampled snapshot, and a file that is passed on, must not hold.

load ../lib/common
load ../lib/secrets

setup() {
	cd "$BATS_TEST_TMPDIR" || return
}

# Each keeper has been sampled, and has slept, with its frame pointer on the secret.
has_seen_keepers() {
	SNAPSHOT=$(lb snapshot)
	lookback dump --samples --json "$SNAPSHOT" | jq -se '[.[] | select(.cut) | .task.comm] |
		contains(["plain", "exec-heap", "exec-all", "exec-stack"])' >/dev/null &&
		lookback calls --waits --json "$SNAPSHOT" --comm plain | grep -q nanosleep
}

record_keepers() {
	require_recording
	command -v secret-keeper >/dev/null || skip "the workload is for x86-64"
	start_daemon --set Source=sampling
	start_keepers
	WAIT_INTERVAL=0.5 wait_until has_seen_keepers
}

@test "programs' secrets are in no snapshot of the machine, no trim or export, and no cache file" {
	record_keepers
	pass_on "$SNAPSHOT" whole
	pass_on "$SNAPSHOT" chosen --comm exec-stack
	assert_nowhere "$SECRET" "$STORE" "$CACHE" whole chosen
	assert_nowhere "$CONSTANT" "$STORE" "$CACHE" whole chosen
	assert_private "$SNAPSHOT" names code
	lookback show "$SNAPSHOT" | grep -x "private data: names and paths, programs' code"
}

@test "what a file of format 1 holds of a program's data passes into no trim and no export" {
	local old=$SOURCE_ROOT/tests/data/format-1-leaks.lbk
	tar -xf "$old"
	[[ $(files_with "$SECRET" cpu*/samples) && $(files_with "$SECRET" code) ]]
	assert_private "$old" names code caller-words stack-bytes
	lookback show --json "$old" | jq -e .has_stack_bytes

	pass_on "$old" whole
	lookback export "$old" --format perf --samples -o whole/perf-samples
	lookback dump --samples "$old" >whole/dump
	assert_nowhere "$SECRET" whole
	assert_private whole/trim names code
	grep -F '[cut]' whole/dump
}

@test "choosing a task leaves the others out of a trim and of every export alike, and keeps its waits" {
	require_recording
	cp "$(command -v hot-loop)" bystander-program
	start_daemon --set Source=sampling
	start_workload ./bystander-program
	start_workload sleepy-server
	wait_until grep -q '^State:.S' "/proc/$WORKLOAD_PID/status"
	cp "$(command -v bash)" bystander-asker
	# shellcheck disable=SC2016 # the inner shell expands it
	./bystander-asker -c 'kill -USR2 "$0"; read -r _' "$DAEMON_PID" < <(wait_until compgen -G "$STORE/*.lbk")
	SNAPSHOT=$(compgen -G "$STORE/*.lbk")

	pass_on "$SNAPSHOT" whole
	[[ $(files_with bystander whole/{trim,perfetto,svg,perf/data} | wc -l) == 4 ]]
	pass_on "$SNAPSHOT" chosen --pid "$WORKLOAD_PID"
	assert_nowhere bystander chosen

	lookback calls --waits --json "$SNAPSHOT" --pid "$WORKLOAD_PID" >expected
	jq -e 'any(.waits[]; .count == 4 and (.ongoing | not))' expected
	diff expected <(lookback calls --waits --json chosen/trim)
}
