#!/usr/bin/env bats
# Generated code is named from /tmp/perf-PID.map, if that is surely the process's own.
# shellcheck disable=SC2153 # start_workload sets WORKLOAD_PID

load ../lib/common

OTHER_USER=12345

setup() {
	require_recording
	[[ $(uname -m) == x86_64 ]] || skip "the workload generates x86-64 code"
	unshare -mpf true || cannot_run "cannot create namespaces"
	cd "$BATS_TEST_TMPDIR" || return
	mkdir -m 1777 tmp
	cp "$(command -v jit)" tmp/
	start_daemon --set Source=sampling
}

# start_jit [COMMAND...]: runs the workload under COMMAND, with ./tmp as its /tmp. Sets MAP.
start_jit() {
	start_workload unshare -m sh -c 'mount --bind tmp /tmp && exec "$@" /tmp/jit jit-spin' sh "$@"
	MAP=$(echo tmp/perf-*.map)
}

# Takes a snapshot, and lists in the file `names` the symbols, or null, of the samples in generated code.
is_sampled() {
	SNAPSHOT=$(lb snapshot)
	lookback dump "$SNAPSHOT" --samples --comm jit-spin --json |
		jq -r '.stack[]? | select(.object == "//anon") | .symbol' | sort -u >names
	[[ -s names ]]
}

assert_named() {
	wait_until is_sampled && grep -qx "$1" names && run -1 grep -vx -e "$1" -e jit_outer names
}

assert_snapshot_lacks() {
	tar -xOf "$SNAPSHOT" --zstd >members
	run -1 grep -c "$1" members
}

assert_map_is_not_copied() {
	wait_until is_sampled
	[[ $(<names) == null ]]
	assert_snapshot_lacks jit_inner
	lb status --json | jq -e '.code.copying.helpers_replaced == 0'
}

@test "samples in generated code have its names, and later lines win" {
	start_jit setpriv --reuid $OTHER_USER
	assert_named jit_inner
	sed -n 's/jit_inner/LazyCompile:~recompiled file.js:1/p' "$MAP" >line
	# Without O_CREAT, which fs.protected_regular may forbid here.
	dd if=line of="$MAP" oflag=append conv=notrunc,nocreat
	assert_named 'LazyCompile:~recompiled file.js:1'
}

@test "the map is found by the pid that the process sees" {
	start_jit unshare -pf --kill-child
	[[ $MAP == tmp/perf-1.map ]]
	run assert_named jit_inner
	# unshare blocks gentler signals while it waits.
	kill -KILL "$WORKLOAD_PID"
	((status == 0))
}

@test "another user's map is not copied" {
	start_jit
	chown $OTHER_USER "$MAP"
	assert_map_is_not_copied
}

@test "a symbolic link to another user's file is not copied" {
	start_jit setpriv --reuid $OTHER_USER
	install -m 600 "$MAP" tmp/secret
	ln -sf secret "$MAP"
	chown -h $OTHER_USER "$MAP"
	assert_map_is_not_copied
}

@test "a hard link to another user's file is not copied" {
	start_jit setpriv --reuid $OTHER_USER
	install -m 600 "$MAP" tmp/secret
	ln -f tmp/secret "$MAP"
	assert_map_is_not_copied
}

@test "a hard link that anybody could have made to a file of the process's user is not copied" {
	start_jit
	ln "$MAP" tmp/secret
	assert_map_is_not_copied
}

@test "a map from before the process is not copied" {
	start_jit
	touch -d '1 hour ago' "$MAP"
	assert_map_is_not_copied
}

@test "a FIFO is not read" {
	start_jit
	rm "$MAP"
	mkfifo "$MAP"
	assert_map_is_not_copied
}

@test "a huge map is not copied" {
	start_jit
	truncate -s 100G "$MAP"
	assert_map_is_not_copied
}

@test "malformed lines are not copied, and cost only themselves" {
	local start size
	start_jit
	read -r start size _ < <(grep jit_inner "$MAP")
	printf '%s\n' "root:x:0:0:malformed" "$start" "$start $size" "$start $size " "$start -$size malformed" \
		"$start 0 malformed" "$start ffffffffffffffff malformed" "${start}z $size malformed" \
		"ffffffffffffffffff $size malformed" "" >>"$MAP"
	printf '\0\377\n%s %s malformed, without an end' "$start" "$size" >>"$MAP"
	assert_named jit_inner
	assert_snapshot_lacks root:x:0:0:malformed
}
