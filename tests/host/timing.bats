#!/usr/bin/env bats
# Function triggers change nothing that a program does, and time its calls however they end.

load ../lib/common
load ../lib/samples
load ../lib/triggers

WORKLOADS=$BATS_TEST_DIRNAME/../workloads

setup() {
	cd "$BATS_TEST_TMPDIR" || return
}

# start_timing PROGRAM FUNCTION...: each trigger is named for its function.
start_timing() {
	local function
	require_recording
	for function in "${@:2}"; do
		printf '[Trigger %s]\nType=function\nProgram=%s\nFunction=%s\nSlowerThan=500ms\n' \
			"${function//[._]/-}" "$PWD/$1" "$function"
	done >conf
	start_daemon --config "$PWD/conf" --set CodeWait=100ms
	wait_until status_is 'all(.triggers[]; .state != "arming")'
}

# is_timed_unharmed PROGRAM FUNCTION...: it prints what it does unwatched, and one call of each function is slow.
is_timed_unharmed() {
	cp "$1" unwatched
	./unwatched >expected &
	local unwatched=$!
	start_timing "$@"
	wait "$unwatched"
	status_is "[.triggers[] | select(.state == \"armed\")] | length == $# - 1"
	"./$1" >printed
	[[ -s expected ]]
	diff expected printed
	wait_until status_is 'all(.triggers[]; .state == "off" or .fired > 0)'
	lb status --json | jq -c '.triggers[]'
	status_is 'all(.triggers[]; .state == "off" or (.fired == 1 and .suppressed == 0))'
}

build_odd_functions() {
	cc -I "$WORKLOADS/../.." -o odd "$WORKLOADS"/odd-functions.[cS]
}

@test "a stripped C++ program that throws, jumps, swaps and grows its stack is timed unharmed" {
	strip -o program "$BUILD/tests/workloads/unruly-calls"
	is_timed_unharmed program throws catches jumps swaps grows tail_calls goes_cold switches looks_back \
		ends_in_library waits_in_library
	[[ $(print-probes program never_comes_back) == *"always ends in a jump to another function"* ]]
	trigger_is throws '.why == null'
	trigger_is ends-in-library '.why | test("by a tail call to a library, may be timed only up to there")'
	assert_shown "$(saved_by ends-in-library)" '.trigger.detail | startswith("ends_in_library took at least ")'
	assert_shown "$(saved_by tail-calls)" '.trigger.detail | test("^tail_calls took [0-9]")' \
		'.trigger.cause.since <= -700e6'
}

@test "a Go program that panics, recovers and moves its stack is timed unharmed" {
	GOCACHE=$PWD/go-cache go build -o program "$WORKLOADS/unruly-calls.go"
	is_timed_unharmed program main.panics main.recovers main.grows
}

@test "a loop to the entry, a conditional tail call and a return from a cold part are timed" {
	build_odd_functions
	is_timed_unharmed odd loops leaves_if has_cold_part
}

@test "what cannot be probed safely is refused, with the reason" {
	build_odd_functions
	start_timing odd hides_table starts_oddly holds_table
	trigger_is hides-table '.state == "failed" and (.why | test("hides_table cannot be timed: .* may be code or data"))'
	trigger_is starts-oddly '.state == "failed" and (.why | test("cannot safely probe the instruction at starts_oddly"))'
	trigger_is holds-table '.state == "armed"'
	[[ $(./odd) == @(c3c3c3c3|d65f03c0) ]]
	stop_daemon

	start_daemon --set Trigger.call.Type=function --set "Trigger.call.Program=$PWD/odd" \
		--set Trigger.call.Function=starts_oddly
	wait_until trigger_is call '.state == "failed" and (.why | test("starts_oddly cannot be probed"))'
}

# roles_are FUNCTION ROLES: those of its probes in ./odd, in the order of their addresses.
roles_are() {
	[[ $(print-probes odd "$1" | grep -v : | sort | cut -d ' ' -f 3- | paste -sd ,) == "$2" ]]
}

refuses() {
	[[ $(print-probes odd "$1") == "$1: $1 cannot be timed: "*"$2"* ]]
}

@test "odd functions of x86-64 and arm64 get the same probes and refusals" {
	for compiler in aarch64-linux-gnu-gcc x86_64-linux-gnu-gcc; do
		"$compiler" -shared -nostdlib -o odd "$WORKLOADS/odd-functions.S"
		roles_are loops entry,tail-jump,return
		roles_are leaves_if tail-entry,tail-jump,return,entry,tail-jump,return
		roles_are has_cold_part return,entry
		roles_are holds_table entry,return
		roles_are jumps_away 'entry last-sight,return-site'
		refuses hides_table "may be code or data"
		refuses starts_oddly "cannot safely probe"
		refuses only_jumps "always ends in a jump to another function"
		refuses never_returns "never returns"
		refuses runs_on "runs on past its end"
		refuses has_no_size "says where it ends"
	done
	refuses overlaps "instructions overlap"
	refuses misplaced "starts in the middle of an instruction"
}

@test "what arm64's kernel would not probe is refused" {
	aarch64-linux-gnu-gcc -shared -nostdlib -o odd "$WORKLOADS/odd-functions.S"
	for instruction in literal yield msr; do
		refuses "starts_with_$instruction" "cannot safely probe"
	done
	roles_are starts_with_signing entry,return
}

# A library's file offsets are its addresses.
@test "each probe in the C library is where objdump sees such an instruction" {
	library=$(cc -print-file-name=libc.so.6)
	mapfile -t functions < <(nm -D --defined-only --without-symbol-versions "$library" | awk '$2 == "T" && NR % 4 == 0 { print $3 }')
	objdump -d --no-show-raw-insn "$library" >listing
	print-probes "$library" "${functions[@]}" >probes
	awk 'NR == FNR { code[$1] = $0; before[$1] = last; last = $0; next }
		$1 ~ /:$/ { next }
		{ text = code[$2 ":"] }
		/ return-site/ && before[$2 ":"] !~ /\t(call|bl)[\t ]/ { print; wrong = 1 }
		!text || (/ return$/ && text !~ /ret/) || (/ (tail-jump|last-sight)/ && text !~ /[\t ](j|b|[ct]bn?z)/) { print; wrong = 1 }
		END { exit wrong }' listing probes
	(($(grep -c ' entry' probes) > ${#functions[@]} * 9 / 10))
}

# addresses_of FUNCTION: those of its versions in ./libc.so.6.
addresses_of() {
	nm -D --without-symbol-versions libc.so.6 | awk -v name="$1" '$3 == name { sub(/^0*/, "", $1); print $1 }' | sort -u
}

@test "each version of a function is probed, and what an IFUNC may choose" {
	require_recording
	# A copy, so that no other program meets the probes.
	cp "$(cc -print-file-name=libc.so.6)" .
	for function in realpath pthread_cond_wait; do
		assert_same <(addresses_of $function) <(print-probes libc.so.6 $function | awk '/ entry/ { print $2 }' | sort)
	done
	cat >calls.c <<-'C'
		#include <stdlib.h>
		#include <string.h>
		int main(int argc, char **argv) { return !memcpy(realpath(".", NULL), argv[0], argc); }
	C
	cc -fno-builtin -o calls calls.c
	functions=(realpath)
	[[ $(uname -m) != x86_64 ]] || functions+=(memcpy)
	for function in "${functions[@]}"; do
		printf '[Trigger %s]\nType=function\nProgram=%s\nFunction=%s\n' "$function" "$PWD/libc.so.6" "$function"
	done >conf
	start_daemon --config "$PWD/conf"
	LD_LIBRARY_PATH=$PWD ./calls
	for function in "${functions[@]}"; do
		assert_shown "$(saved_by "$function")" '.trigger.cause.task.comm == "calls"'
	done
}

@test "a program that is written over the probed one runs without its probes" {
	cp "$BUILD/tests/workloads/incident" program
	start_timing program serve_request
	trigger_is serve-request '.state == "armed"'
	build_odd_functions
	cat odd >program
	# The writer was held up until then.
	[[ -z $(find "/proc/$DAEMON_PID/fd" -lname '*bpf-prog') ]]
	wait_until trigger_is serve-request '.state == "failed"'
}

@test "a trigger keeps no mount busy, and lets go of its filesystem" {
	mkdir mount
	start_mount_namespace
	"${INSIDE[@]}" mount -t tmpfs programs "$PWD/mount"
	"${INSIDE[@]}" cp "$BUILD/tests/workloads/incident" "$PWD/mount"
	# shellcheck disable=SC2034 # start_daemon uses it
	DAEMON_WRAPPER=("${INSIDE[@]}")
	start_timing mount/incident serve_request
	trigger_is serve-request '.state == "armed"'
	"${INSIDE[@]}" umount "$PWD/mount"
	wait_until trigger_is serve-request '.state == "failed"'
	[[ -z $(find "/proc/$DAEMON_PID/fd" -lname '*/incident') ]]
}
