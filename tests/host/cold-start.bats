#!/usr/bin/env bats
# Programs that are gone, with their files, before the daemon has had time to copy them. A stopped helper stands for
# one that has much to do, and little of the CPU.
# shellcheck disable=SC2153 # start_workload sets WORKLOAD_PID
# shellcheck disable=SC2016 # $stack is jq's

load ../lib/common
load ../lib/samples
load ../lib/triggers

# The code of the kernel and of the rest of the machine would only take time.
LITTLE_CODE=(--set Source=sampling --set Trace=user --set WaitStacks=no --set MaxObject=256K)

setup() {
	require_recording
	chrt --fifo 1 true || cannot_run "this user cannot run real-time threads"
	unshare --mount true || cannot_run "this user cannot make a mount namespace"
	cd "$BATS_TEST_TMPDIR" || return
	ulimit -c 0
	mkdir box
	# On one CPU, the daemon's real-time threads run before the program does, however busy the machine is.
	ONE_CPU=(taskset -c "$(awk -F '[\t,-]' '$1 == "Cpus_allowed_list:" { print $2 }' /proc/self/status)")
}

# stall_daemon [ARG]...: starts it with an empty cache, and stops its helper until `kill -CONT "$HELPER"`.
stall_daemon() {
	# shellcheck disable=SC2034 # start_daemon uses it
	DAEMON_WRAPPER=("${ONE_CPU[@]}")
	start_daemon "${LITTLE_CODE[@]}" --set SampleFrequency=999 "$@"
	HELPER=$(wait_until pgrep -oP "$DAEMON_PID" -x lookback-copy)
	kill -STOP "$HELPER"
}

holds_nothing() {
	(($(find "/proc/$(pgrep -P "$DAEMON_PID" -x lookback-hold)/fd" -mindepth 1 | wc -l) <= 4))
}

# crash_is_named COMMAND...: it runs a copy of `incident`.
crash_is_named() {
	printf '[Trigger process-crash]\nEnabled=yes\n' >conf
	stall_daemon --config "$PWD/conf"
	wait_until trigger_is process-crash '.state == "armed"'
	run "${ONE_CPU[@]}" "$@"
	kill -CONT "$HELPER"
	assert_faulting_store "$(saved_by process-crash)"
}

@test "a program that crashes at once and is deleted has its code" {
	crash_is_named sh -c 'cp "$(command -v incident)" doomed && ./doomed crash; rm doomed'
}

@test "so does one that takes its mount namespace with it" {
	crash_is_named unshare --mount sh -c 'mount -t tmpfs none box && cp "$(command -v incident)" box && exec box/incident crash'
}

@test "programs and libraries that ran before the daemon, and go right after its start, have names" {
	local pid
	start_workload unshare --mount sh -c 'mount -t tmpfs none box && cp "$1"/library-user "$1"/late-library.so box &&
		exec box/library-user box/late-library.so' sh "$BUILD/tests/workloads"
	pid=$WORKLOAD_PID
	stall_daemon
	wait_until has_run_since "$pid" "$(ticks_of "$pid")"
	stop_workloads
	kill -CONT "$HELPER"
	is_sampled_in "$pid" library_function
	grep -q call_library samples
}

ticks_of() {
	awk '{ print $14 }' "/proc/$1/stat"
}

has_run_since() {
	(($(ticks_of "$1") >= $2 + 5))
}

# run_briefly COMMAND...: for some dozens of samples. Sets WORKLOAD_PID.
run_briefly() {
	start_workload "${ONE_CPU[@]}" "$@"
	wait_until has_run_since "$WORKLOAD_PID" 0
	kill "$WORKLOAD_PID"
	wait "$WORKLOAD_PID" || true
}

@test "a file that waits to be copied is in the way of no umount, and is let go afterwards" {
	local large first
	cp "$(command -v hot-loop)" old
	start_mount_namespace
	"${INSIDE[@]}" mount -t tmpfs none "$PWD/box"
	"${INSIDE[@]}" cp "$PWD/old" "$PWD/box/large"
	"${INSIDE[@]}" truncate -s 12M "$PWD/box/large"
	stall_daemon
	run_briefly "${INSIDE[@]}" "$PWD/box/large"
	large=$WORKLOAD_PID
	"${INSIDE[@]}" umount "$PWD/box"
	run_briefly ./old
	first=$WORKLOAD_PID
	rm old
	kill -CONT "$HELPER"
	is_sampled_in "$large" hot_function
	is_sampled_in "$first" hot_function
	wait_until holds_nothing
}

@test "nor is the root of a chroot in another namespace" {
	start_mount_namespace
	"${INSIDE[@]}" mount -t tmpfs none "$PWD/box"
	"${INSIDE[@]}" cp "$(command -v no-frames-static)" "$PWD/box/program"
	stall_daemon
	run_briefly "${INSIDE[@]}" chroot "$PWD/box" /program
	"${INSIDE[@]}" umount "$PWD/box"
	kill -CONT "$HELPER"
}

@test "what was held of a file lends no names to its next version" {
	local first
	start_mount_namespace
	"${INSIDE[@]}" mount -t tmpfs none "$PWD/box"
	"${INSIDE[@]}" cp "$(command -v hot-loop)" "$PWD/box/program"
	stall_daemon
	run_briefly "${INSIDE[@]}" "$PWD/box/program"
	first=$WORKLOAD_PID
	"${INSIDE[@]}" cp "$(command -v library-user)" "$PWD/box/program"
	start_workload "${INSIDE[@]}" "$PWD/box/program" "$BUILD/tests/workloads/late-library.so"
	wait_until has_run_since "$WORKLOAD_PID" 0
	kill -CONT "$HELPER"
	is_sampled_in "$first" hot_function
	is_sampled_in "$WORKLOAD_PID" call_library
}

@test "a killed holder is replaced" {
	local holder
	start_daemon "${LITTLE_CODE[@]}"
	holder=$(pgrep -P "$DAEMON_PID" -x lookback-hold)
	kill -KILL "$holder"
	wait_until has_exited "$holder"
	wait_until pgrep -P "$DAEMON_PID" -x lookback-hold
}
