#!/usr/bin/env bats
# No mapped file stalls or crashes the daemon, or costs other programs their names.
# shellcheck disable=SC2153 # start_workload sets WORKLOAD_PID

load ../lib/common
load ../lib/samples

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
}

# snapshot_warns FILE CAUSE
snapshot_warns() {
	tar -xOf "$(lb snapshot)" manifest.json |
		jq -e --arg text "the code of $PWD/$1 is missing: $2" 'any(.warnings[]?; . == $text)'
}

# A program that the daemon has not seen before.
start_bystander() {
	cp "$(command -v hot-loop)" bystander
	start_workload ./bystander
	BYSTANDER=$WORKLOAD_PID
}

group_has_ended() {
	! pgrep --pgroup "$1" --runstates R,S,D
}

# Only the filesystem's end, with the workloads, can free a helper that it holds.
assert_clean_exit() {
	local helper helpers
	helpers=$(pgrep -P "$DAEMON_PID")
	stop_daemon
	stop_workloads
	for helper in $helpers; do
		wait_until group_has_ended "$helper"
	done
	[[ ! -e $SOCKET && -z $(find "$STORE" "$CACHE" -type f ! -name '*.lbk' ! -name '*.zst' ! -name memos) ]]
}

assert_unharmed() {
	start_bystander
	wait_until is_sampled_in "$BYSTANDER" hot_function
	lb status --json | jq -e '.recording and .snapshots.failed == 0 and .code.copying.helpers_replaced == 0'
	assert_clean_exit
}

# run_library_from_faulty_fs FAULT: its section headers lie behind padding that is never loaded.
run_library_from_faulty_fs() {
	[[ -w /dev/fuse ]] || cannot_run "this user cannot use /dev/fuse"
	truncate -s 256K padding
	objcopy --add-section .padding=padding "$BUILD/tests/workloads/late-library.so" library.so
	mkdir faulty
	start_mount_namespace
	start_workload "${INSIDE[@]}" faulty-fs "$PWD/faulty" "$PWD/library.so" "$PWD/victim" "$1"
	start_workload "${INSIDE[@]}" library-user "$PWD/faulty/library.so"
}

# Starts a daemon that is the faulty filesystem's victim from its first moment.
start_victim() {
	# shellcheck disable=SC2016,SC2034 # the new shell expands them; start_daemon uses it
	DAEMON_WRAPPER=(sh -c 'echo $$ >victim; exec "$@"' sh)
	start_daemon "$@"
}

times_struck() {
	cat tmp.* | grep -cx struck
}

survives_hang() {
	start_victim --set CodeWait=1s
	run_library_from_faulty_fs "$1"
	wait_until times_struck
	start_bystander
	lb status
	lb snapshot
	wait_until grep -F "reading $PWD/faulty/library.so timed out" "$DAEMON_LOG"
	wait_until snapshot_warns faulty/library.so "reading it took too long"
	wait_until is_sampled_in "$BYSTANDER" hot_function
	# No second helper is lost to the same file.
	(($(times_struck) == 1))
	assert_clean_exit
}

# run_damaged NAME OFFSET BYTES: runs code in a copy of a program that has those bytes there.
run_damaged() {
	cp "$(command -v hot-loop)" "$1"
	printf %b "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
	start_workload mapped-spin "$1"
	wait_until is_sampled_in "$WORKLOAD_PID" "$1"
	kill "$WORKLOAD_PID"
}

@test "a program with a sparse terabyte behind it has names" {
	cp "$(command -v hot-loop)" padded
	truncate -s 1T padded
	start_daemon
	start_workload ./padded
	wait_until is_sampled_in "$WORKLOAD_PID" hot_function
	assert_unharmed
}

@test "a sparse terabyte of code is refused by name" {
	truncate -s 1T huge
	start_daemon
	start_workload mapped-spin huge
	wait_until snapshot_warns huge "it is over the size limit"
	assert_unharmed
}

@test "a library that is truncated while it is read is missing, as changed" {
	start_victim
	run_library_from_faulty_fs shrink
	wait_until snapshot_warns faulty/library.so "it was changed after it was mapped"
	assert_unharmed
}

@test "a filesystem that hangs in stat costs only its own file" {
	survives_hang hang-stat
}

@test "a filesystem that hangs in read costs only its own file" {
	survives_hang hang-read
}

@test "SIGTERM ends a daemon whose helper hangs" {
	start_victim
	run_library_from_faulty_fs hang-open
	wait_until times_struck
	lb status
	assert_clean_exit
}

@test "a restart names a file that it remembers without opening it" {
	run_library_from_faulty_fs hang-open
	start_daemon
	wait_until is_sampled_in "$WORKLOAD_PID" library_function
	stop_daemon
	start_victim
	wait_until is_sampled_in "$WORKLOAD_PID" library_function
	run ! times_struck
}

@test "the code of a malformed ELF file is copied all the same" {
	local far='\xff\xff\xff\xff\xff\xff\xff\x7f'
	start_daemon
	run_damaged bad-class 4 '\x07'
	run_damaged bad-segment-table 32 "$far"
	run_damaged bad-section-table 40 "$far"
	run_damaged bad-segment-count 56 '\xff\xff'
	run_damaged bad-section-count 60 '\xff\xfe\xff\xff'
	run_damaged bad-segments 64 "$(for _ in {1..56}; do printf %s "$far"; done)"
	tar -xOf "$(lb snapshot)" manifest.json | jq -e 'all(.warnings[]?; contains("/bad-") | not)'
	assert_unharmed
}

# The read never ends by itself, and its timeout would cost a helper.
@test "a file that is still being read is let go once its last program has exited" {
	start_victim
	run_library_from_faulty_fs stall-read
	wait_until times_struck
	kill "$WORKLOAD_PID"
	wait_until "${INSIDE[@]}" umount "$PWD/faulty"
	lb status --json | jq -e '.code.copying.helpers_replaced == 0'
}
