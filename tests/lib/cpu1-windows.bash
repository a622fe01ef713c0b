# shellcheck shell=bash
# For scenarios in which one daemon traces CPU 1 alone and works on CPU 0, so that a window holds a workload
# whole, however long the daemon takes over it.

# shellcheck source=kernel-changes-loaded.bash
source "$SOURCE_ROOT/tests/lib/kernel-changes-loaded.bash"

RELOADS=0

# on_cpu CPU COMMAND...: the command may be a function.
on_cpu() (
	taskset -pc "$1" "$BASHPID" >/dev/null
	"${@:2}"
)

is_at_rest() {
	local status
	status=$(daemon-status "$SOCKET") && [[ ! $status =~ \"(reading_kernel|rescanning)\":\ ?true ]]
}

let_recorder_copy() {
	WAIT_INTERVAL=1 on_cpu 0 wait_until is_at_rest
}

# trace_cpu1 [--set KEY=VALUE]...
# shellcheck disable=SC2120 # scenarios pass some
trace_cpu1() {
	leave_cpu1_quiet
	echo RingSize=1M >lookbackd.conf
	start_daemon --config "$PWD/lookbackd.conf" --set Source=intel_pt --set Trace=kernel --set CPUs=1 "$@"
	let_recorder_copy
}

has_reloaded() {
	(($(grep -c reloaded "$DAEMON_LOG" || true) == RELOADS))
}

# Another size gives a new, empty ring, so that the window and the truth start here.
open_window() {
	RELOADS=$((RELOADS + 1))
	echo "RingSize=$((RELOADS % 2 ? 32 : 64))M" >lookbackd.conf
	record_truth
	kill -HUP "$DAEMON_PID"
	WAIT_INTERVAL=0.1 wait_until has_reloaded
}

# close_window NAME: leaves the snapshot "window" and its truth in $OUT/NAME.
close_window() {
	mkdir "$OUT/$1"
	OUT=$OUT/$1 keep_truth
	OUT=$OUT/$1 snapshot_by_signal window
}

# in_window NAME COMMAND...
in_window() {
	open_window
	on_cpu 1 "${@:2}"
	close_window "$1"
}

daemon_is_stopped() {
	local file
	for file in "/proc/$DAEMON_PID"/task/*/stat; do
		[[ $(<"$file") == *') T '* ]] || return
	done
}

# The daemon learns of what the command did only afterwards.
behind_daemons_back() (
	trap 'kill -CONT "$DAEMON_PID"' EXIT
	kill -STOP "$DAEMON_PID"
	wait_until daemon_is_stopped
	# shellcheck disable=SC2317 # the command calls it
	let_recorder_copy() { :; }
	"$@"
)
