#!/usr/bin/env bats
# Where the control socket comes from, and whose it is.
# shellcheck disable=SC2030,SC2031,SC2034 # each test has its own DAEMON_WRAPPER, which launch_daemon uses

load ../lib/common

LIGHT=(--set Source=sampling --set Trace=user --set MaxObject=256K)

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
	prepare_daemon
	DAEMON_WRAPPER=(systemd-socket-activate -E ASAN_OPTIONS -E UBSAN_OPTIONS --listen "$SOCKET")
}

@test "an activated daemon answers its first client, and leaves the socket in place" {
	launch_daemon "${LIGHT[@]}" --set "Socket=$PWD/unused"
	wait_until grep -q Listening "$DAEMON_LOG"
	lb status --json | jq -e ".recording and .pid == $DAEMON_PID"
	[[ ! -e unused ]]
	stop_daemon
	[[ -S $SOCKET ]]
}

@test "a child inherits neither the activated socket nor word of it" {
	launch_daemon "${LIGHT[@]}" --set SnapshotOnExit=no -- sh -c 'env >environment; ls -l /proc/$$/fd >descriptors'
	wait_until grep -q Listening "$DAEMON_LOG"
	run daemon-status "$SOCKET"
	wait_until has_exited "$DAEMON_PID"
	grep -q 'descriptors$' descriptors
	run -1 grep -E 'socket:|LISTEN_' descriptors environment
}

@test "more than one activated socket is refused" {
	DAEMON_WRAPPER+=(--listen "$PWD/second")
	launch_daemon "${LIGHT[@]}"
	wait_until grep -q 'Listening.*second' "$DAEMON_LOG"
	run -1 lb status
	stop_daemon || true
	((DAEMON_STATUS == 1))
	grep -q "passed 2 sockets" "$DAEMON_LOG"
}

@test "the daemon's own socket goes to the group lookback" {
	unshare --mount true || cannot_run "cannot make a mount namespace"
	echo lookback:x:4242: >group
	# shellcheck disable=SC2016 # for the inner shell
	DAEMON_WRAPPER=(unshare --mount sh -c 'mount --bind group /etc/group && exec "$@"' sh)
	start_daemon "${LIGHT[@]}"
	[[ $(stat -c '%a %g' "$SOCKET") == "660 4242" ]]
}
