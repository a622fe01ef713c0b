#!/usr/bin/env bats
# What `recover` says of files that are no dump, and what the daemon says of a crash to come.
load ../lib/common

setup() {
	cd "$BATS_TEST_TMPDIR" || return
}

assert_refused() {
	run -1 lookback recover "$1" -o out.lbk
	[[ $output == "lookback: $1: "*"$2"* && ! -e out.lbk ]]
}

@test "a file that is no dump is refused with the cause" {
	: >empty
	echo text >text
	gzip -k text
	mkfifo pipe
	{ printf makedumpfile && head -c 5000 /dev/zero; } >flattened
	{ printf 'KDUMP   ' && head -c 100 /dev/zero; } >compressed
	assert_refused absent 'No such file'
	assert_refused empty 'it is empty'
	assert_refused text 'not a crash dump'
	assert_refused "$BUILD/lookback" 'not a crash dump'
	assert_refused pipe 'not a regular file'
	assert_refused text.gz 'compressed with gzip'
	assert_refused flattened 'cut off before the first page'
	assert_refused compressed 'cut off before the first page'
}

@test "recover does not write over its dump, and names a cache or a scratch folder that is missing" {
	{ printf makedumpfile && head -c 5000 /dev/zero; } >dump
	run -1 lookback recover dump -o dump
	(($(stat -c %s dump) == 5012))
	run -1 lookback recover dump -o out.lbk --cache absent
	[[ $output == *'--cache absent: No such file'* ]]
	TMPDIR=absent assert_refused dump 'cannot make a copy in absent'
	run -2 lookback recover dump
}

@test "the sweep fails on a folder that it cannot read" {
	prepare_daemon
	run -1 lookbackd "${DAEMON_ARGS[@]}" --recover absent
	[[ $output == *'cannot read absent: No such file'* ]]
	run -2 lookbackd "${DAEMON_ARGS[@]}" --recover . -- true
}

@test "the sweep tries a dump again that found no room, and not one that is damaged" {
	prepare_daemon
	mkdir crash
	{ printf makedumpfile && head -c 5000 /dev/zero; } >crash/dump.1
	TMPDIR=$PWD run -1 lookbackd "${DAEMON_ARGS[@]}" --set KeepFree=500T --recover crash
	[[ $output == *'has only'*'500 TiB must stay'*'will be tried again' ]]
	TMPDIR=absent run -1 lookbackd "${DAEMON_ARGS[@]}" --recover crash
	echo text >crash/vmcore
	TMPDIR=$PWD run -0 lookbackd "${DAEMON_ARGS[@]}" --set KeepFree=0 --recover crash
	[[ $output == *'cut off before the first page'* ]]
	run -0 lookbackd "${DAEMON_ARGS[@]}" --recover crash
	[[ -z $output ]]
}

@test "status says that a crash would lose a cache that is in memory" {
	require_recording
	SHARED_CACHE=$(mktemp -d -p /dev/shm)
	start_daemon --set Source=sampling
	run -0 lb status
	lb doctor --json >checks
	stop_daemon
	rm -r "$SHARED_CACHE"
	[[ $output == *'a crash    would lose the code of programs'* ]]
	jq -e '.checks[] | select(.name == "crash") | .result == "limited" and .remedy' checks
}

@test "no request can pass for a kernel crash" {
	require_recording
	start_daemon --set Source=sampling
	run -1 lb snapshot --reason kernel-crash
	[[ $output == *'kept for crashes'* && -z $(ls "$STORE") ]]
}
