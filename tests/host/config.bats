#!/usr/bin/env bats
# The configuration, as the daemon reads it.

load ../lib/common
load ../lib/control

setup() {
	prepare_daemon
	CONFIG=$BATS_TEST_TMPDIR/lookbackd.conf
}

# refused MESSAGE [ARG...]
refused() {
	run ! timeout 30 lookbackd "${DAEMON_ARGS[@]}" "${@:2}"
	((status == 1 || status == 2))
	[[ $output == *"$1"* ]]
	[[ ! -e $SOCKET ]]
}

@test "a bad value and an unknown key name the file, the line and the key" {
	printf '[Recorder]\n# a comment\nRingSize=plenty\n' >"$CONFIG"
	refused "$CONFIG:3: RingSize=plenty: expected a size" --config "$CONFIG"
	printf '\nMaxFile=3\n' >"$CONFIG"
	refused "$CONFIG:2: MaxFile: unknown key" --config "$CONFIG"
	refused "--set: Trace=all: expected both, kernel or user" --set Trace=all
}

@test "a file that was asked for must exist" {
	refused "cannot read $CONFIG: No such file" --config "$CONFIG"
}

@test "a bad value cannot steer the terminal" {
	printf 'Trace=\033[2J\n' >"$CONFIG"
	refused 'Trace=\x1b[2J' --config "$CONFIG"
}

@test "CRLF, a byte order mark, spaces and every spelling of a size are read alike" {
	require_recording
	for text in 'MemoryMax=400M\n' '\xef\xbb\xbf[Recorder]\r\nMemoryMax=400m\r\n' '  MemoryMax = "400 MiB"  '; do
		printf '%b' "$text" >"$CONFIG"
		start_daemon --config "$CONFIG"
		[[ $(lb status --json | jq .memory.max) == $((400 << 20)) ]]
		[[ $(lb status) == *" of 400 MiB"* ]]
		stop_daemon
	done
}

@test "a failed reload keeps the old settings" {
	require_recording
	echo MaxFiles=2 >"$CONFIG"
	start_daemon --config "$CONFIG"
	printf 'MaxFiles=1\nRingSize=plenty\n' >"$CONFIG"
	kill -HUP "$DAEMON_PID"
	wait_until grep -qF "$CONFIG:2: RingSize=plenty" "$DAEMON_LOG"
	take_snapshots 3
	[[ $(stored_numbers) == "2 3" ]]
}

@test "a limit that has lost its unit or its line deletes nothing at a reload" {
	require_recording
	echo MaxUse=0 >"$CONFIG"
	start_daemon --config "$CONFIG"
	take_snapshots 1
	for slip in 'MaxUse=500|with its unit' '|MaxUse= is gone'; do
		echo "${slip%|*}" >"$CONFIG"
		kill -HUP "$DAEMON_PID"
		wait_until grep -q "keeping the old settings: .*${slip#*|}" "$DAEMON_LOG"
	done
	take_snapshots 1
	[[ $(stored_numbers) == "1 2" ]]
}

@test "a reload applies the file, and --set still beats it" {
	require_recording
	: >"$CONFIG"
	start_daemon --config "$CONFIG" --set MaxUse=0
	printf 'MaxFiles=2\nMaxUse=64K\n' >"$CONFIG"
	kill -HUP "$DAEMON_PID"
	wait_until grep -qi reloaded "$DAEMON_LOG"
	take_snapshots 3
	[[ $(stored_numbers) == "2 3" ]]
}
