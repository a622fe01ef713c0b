#!/usr/bin/env bats
# Names for a stripped program, from debug files and from nothing that only looks like one.
# shellcheck disable=SC2153 # start_workload sets WORKLOAD_PID

load ../lib/common
load ../lib/symbols

STACK='main > ledger::report::audit > ledger::Book::settle > shop::Cart::total'

snapshot_has_stack() {
	lb snapshot -o - >"$SNAPSHOT" &&
		lookback dump "$SNAPSHOT" --samples --pid "$WORKLOAD_PID" --json 2>/dev/null |
		jq -se --arg path "$RAN_AS" 'any(.[]; [.stack[:4][] | select(.object == $path)] | length == 4)' >/dev/null
}

setup_file() {
	require_recording
	RAN_IN=$(realpath "$BATS_FILE_TMPDIR")/bin
	export RAN_IN RAN_AS=$RAN_IN/program SNAPSHOT=$BATS_FILE_TMPDIR/snapshot.lbk
	mkdir "$RAN_IN"
	strip -o "$RAN_AS" "$PROGRAM"
	start_daemon
	start_workload "$RAN_AS"
	export RAN_PID=$WORKLOAD_PID
	wait_until snapshot_has_stack
	teardown
}

teardown_file() {
	teardown
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	rm -rf "$RAN_IN"
	mkdir "$RAN_IN" symfs
	export DEBUGINFOD_CACHE_PATH=$PWD/debuginfod-cache
}

# Leaves the program's samples in the file `samples`, and the warnings in `warnings`.
dump() {
	timeout 60 lookback dump "$SNAPSHOT" --samples --pid "$RAN_PID" --symfs symfs "$@" >samples 2>warnings
}

assert_named() {
	dump
	grep -q ' shop::Cart::total+0x' samples
	[[ ! -s warnings ]]
}

# assert_unnamed [WARNING]
assert_unnamed() {
	dump --json
	jq -se --arg path "$RAN_AS" '[.[].stack[] | select(.object == $path)] |
		length > 0 and all(.symbol | . == null or endswith("@plt"))' samples
	[[ $(<warnings) == "${1:+lookback: ignored $1}" ]]
}

# serve FILE: makes ./server a debuginfod server that has FILE for the program.
serve() {
	install -D "$1" "server/buildid/$PROGRAM_ID/debuginfo"
}

@test "a stripped program has addresses, and no warning, where there is no debug file" {
	assert_unnamed
	strip -o "$RAN_AS" "$PROGRAM"
	assert_unnamed
}

@test "C++ and both kinds of Rust names are demangled, and JSON keeps the symbols" {
	install_debug_file "$PROGRAM"
	lookback show "$SNAPSHOT" --pid "$RAN_PID" --symfs symfs >shown
	grep -F "$STACK" shown
	dump --json
	jq -se 'any(.[]; [.stack[] | [.symbol, .demangled]] | indices([
		["_ZNK4shop4Cart5totalEj", "shop::Cart::total(unsigned int) const"],
		["_ZN6ledger4Book6settle17h0123456789abcdefE", "ledger::Book::settle"],
		["_RNvNtCs1234_6ledger6report5audit", "ledger::report::audit"],
		["main", null]]) != [])' samples
}

@test "a debug file is found in each of its places" {
	local path
	objcopy --only-keep-debug "$PROGRAM" debug
	for path in "$(by_build_id)" {,symfs}{"$RAN_AS"{,.debug},"$RAN_IN"/.debug/program{,.debug}} \
		symfs/usr/lib/debug"$RAN_AS"{,.debug}; do
		echo "$path"
		install -D debug "$path"
		assert_named
		rm "$path"
	done
	assert_unnamed
}

@test "the unstripped program names its stripped copy" {
	cp "$PROGRAM" "$RAN_AS"
	assert_named
}

@test "mini debug info names the program that carries it" {
	objcopy --only-keep-debug "$PROGRAM" mini
	objcopy --strip-debug mini
	xz mini
	objcopy --strip-all --add-section .gnu_debugdata=mini.xz "$PROGRAM" "$RAN_AS"
	assert_named
}

@test "debuginfod is asked only when DEBUGINFOD_URLS is set" {
	serve "$PROGRAM"
	assert_unnamed
	[[ ! -e $DEBUGINFOD_CACHE_PATH ]]
	DEBUGINFOD_URLS=file://$PWD/server assert_named
}

@test "a silent debuginfod server is announced, and given up after one wait" {
	start_workload "$SOURCE_ROOT/tests/lib/silent-server" url
	no_proxy='*' DEBUGINFOD_URLS=$(<url) DEBUGINFOD_TIMEOUT=2 dump
	[[ -s samples && $(wc -l <warnings) == 2 ]]
	grep 'waiting for debug files from debuginfod' warnings
	grep 'gave up on debuginfod: it is too slow' warnings
}

@test "what debuginfod sends is checked like any other file" {
	serve "$PROGRAM-forged"
	DEBUGINFOD_URLS=file://$PWD/server assert_unnamed \
		"$DEBUGINFOD_CACHE_PATH/$PROGRAM_ID/debuginfo: it has the same build id, but other code"
}

@test "a rebuilt program gives addresses and a warning" {
	cp "$PROGRAM-rebuilt" "$RAN_AS"
	assert_unnamed "$RAN_AS: it is of another build"
}

@test "a rebuilt program does not hide the right debug file" {
	install -D "$PROGRAM-rebuilt" "symfs$RAN_AS"
	objcopy --only-keep-debug "$PROGRAM" "$RAN_AS.debug"
	assert_named
}

@test "a program with a forged build id is refused, and so is its debug file" {
	cp "$PROGRAM-forged" "$RAN_AS"
	assert_unnamed "$RAN_AS: it has the same build id, but other code"
	rm "$RAN_AS"
	install_debug_file "$PROGRAM-forged"
	assert_unnamed "$(by_build_id): it has the same build id, but other code"
}

@test "a program that differs in one byte of code is refused" {
	local text
	text=$(objdump -h "$PROGRAM" | awk '$2 == ".text" { print $6 }')
	cp "$PROGRAM" "$RAN_AS"
	printf '\xf4' | dd of="$RAN_AS" bs=1 seek=$((16#$text)) conv=notrunc status=none
	assert_unnamed "$RAN_AS: it has the same build id, but other code"
}

@test "a FIFO, a folder or a cut-off file in the program's place costs only the names" {
	mkfifo "$RAN_AS"
	assert_unnamed "$RAN_AS: it is not a regular file"
	rm "$RAN_AS"
	mkdir "$RAN_AS"
	assert_unnamed "$RAN_AS: it is not a regular file"
	rmdir "$RAN_AS"
	head -c 3000 "$PROGRAM" >"$RAN_AS"
	assert_unnamed "$RAN_AS: it is not an ELF file, or is cut off"
}

@test "a --symfs that is no folder is an error" {
	run -1 lookback show "$SNAPSHOT" --symfs missing
	[[ $output == 'lookback: --symfs missing: No such file or directory' ]]
}
