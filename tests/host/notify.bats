#!/usr/bin/env bats
# What the daemon tells the service manager.
# shellcheck disable=SC2030,SC2031,SC2034 # each test has its own DAEMON_WRAPPER, which launch_daemon uses

load ../lib/common

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
	touch messages
	start_workload notify-listener notify messages
	DAEMON_WRAPPER=(env -u WATCHDOG_PID -u WATCHDOG_USEC "NOTIFY_SOCKET=$PWD/notify")
}

has_heard() {
	[[ $(grep -E '^(READY|RELOADING|STOPPING|WATCHDOG|END)=' messages | xargs) == "$1" ]]
}

has_been_fed() {
	(($(grep -cx WATCHDOG=1 messages) >= $1))
}

@test "readiness means that it records, and a reload and the stop are announced" {
	launch_daemon
	wait_until has_heard READY=1
	lb status --json | jq -e .recording
	kill -HUP "$DAEMON_PID"
	wait_until has_heard "READY=1 RELOADING=1 READY=1"
	stop_daemon
	wait_until has_heard "READY=1 RELOADING=1 READY=1 STOPPING=1"
}

@test "a start that fails never reports readiness" {
	run ! start_daemon --set Store=/dev/null/store
	NOTIFY_SOCKET=$PWD/notify systemd-notify --no-block END=1
	wait_until has_heard END=1
}

@test "the watchdog is fed again and again" {
	DAEMON_WRAPPER+=(WATCHDOG_USEC=150000)
	start_daemon
	wait_until has_been_fed 5
}
