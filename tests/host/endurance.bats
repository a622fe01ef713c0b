#!/usr/bin/env bats
# Floods of requests, and what status says of rings that record nothing. tests/soak/endurance.bats goes on.

load ../lib/common
load ../lib/control
load ../lib/triggers

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
}

peak_memory() {
	awk '$1 == "VmHWM:" { print $2 }' "/proc/$DAEMON_PID/status"
}

has_signal_file_after() {
	local newest
	newest=$(lb list --json | jq -r '[.snapshots[] | select(.reason == "signal")][-1].path')
	(($(tar -xOf "$newest" manifest.json | jq -r .trigger.wall_time) > $1))
}

@test "10,000 signals and 200 clients at once are all answered, in bounded memory" {
	ASAN_OPTIONS=${ASAN_OPTIONS-}:quarantine_size_mb=1 start_daemon --set MaxFiles=0
	wait_until has_caught_up
	take_snapshots 2
	before=$(peak_memory)
	for ((i = 0; i < 200; i++)); do
		printf 'url=http://localhost/v1/snapshots\noutput=answer.%d\n' "$i"
	done >requests
	curl -sS --noproxy '*' --unix-socket "$SOCKET" -X POST -K requests --parallel --parallel-immediate \
		--parallel-max 200 -w '%{http_code}\n' >codes 2>errors &
	clients=$!
	# shellcheck disable=SC2016 # bats would slow this loop down a hundredfold
	bash -c 'for ((i = 1; i < 10000; i++)); do kill -USR2 "$1"; done' flood "$DAEMON_PID"
	wait "$clients"

	[[ $(grep -cxE '200|429' codes) == 200 ]]
	[[ $(jq -s 'map(select(.path or (.error | startswith("rate limit: ")))) | length' answer.*) == 200 ]]
	jq -r '.path // empty' answer.* | sort -u | xargs zstd -qt
	# It is served after every signal that waits, so the next one starts a file of its own.
	lb snapshot --reason last
	last=$(date +%s%N)
	kill -USR2 "$DAEMON_PID"
	wait_until has_signal_file_after "$last"
	# One request at a time may have a spare copy of the rings, which count twice in `used`.
	(($(peak_memory) - before < 32 * 1024 + $(lb status --json | jq .memory.used) / 2 / 1024))
}

@test "a disk that turns read-only fails the snapshot, and recording goes on" {
	prepare_daemon
	mkdir "$STORE"
	unshare --mount mount -t tmpfs none "$STORE" || cannot_run "needs a mount namespace"
	# shellcheck disable=SC2016,SC2034 # the inner shell expands it; launch_daemon reads it
	DAEMON_WRAPPER=(unshare --mount sh -c 'mount -t tmpfs none "$STORE" && exec "$@"' sh)
	start_daemon
	nsenter --target "$DAEMON_PID" --mount mount -o remount,ro "$STORE"
	run -1 lb snapshot
	[[ $output == *"Read-only file system"* ]]
	status_is '.recording and .snapshots.failed == 1'
	nsenter --target "$DAEMON_PID" --mount mount -o remount,rw "$STORE"
	take_snapshots 1
}

@test "a ring whose head never moves shows in status" {
	(($(nproc) > 1)) || cannot_run "needs two CPUs"
	# shellcheck disable=SC2034 # launch_daemon reads it
	DAEMON_WRAPPER=(taskset -c 0)
	start_daemon --set Source=sampling --set SnapshotOnExit=no -- incident hog
	wait_until status_is '[.cpus[:2][].state] == ["recording", "stalled"]'
	lb status | grep stalled
	stop_daemon 2>/dev/null || ((DAEMON_STATUS == 128 + 15))
}

@test "a pause lasts until resume or its time, and keeps the samples" {
	start_daemon
	first=$(lb snapshot)
	lb pause
	status_is '.paused and .resumes_in_ms == null and .recording'
	kill -HUP "$DAEMON_PID"
	wait_until grep -q reloaded "$DAEMON_LOG"
	status_is .paused
	lb resume
	status_is '.paused | not'
	[[ $(api /v1/pause -d '{"milliseconds": 300}' | jq .paused) == true ]]
	wait_until status_is '.paused | not'
	[[ $(api /v1/pause -d '{"milliseconds": -1}' | jq -r .error) == "milliseconds must be"* ]]
	second=$(lb snapshot)
	[[ $(tar -xOf "$first" manifest.json | jq .cpus[0].started_at) == \
		$(tar -xOf "$second" manifest.json | jq .cpus[0].started_at) ]]
}
