# shellcheck shell=bash
# shellcheck source=../lib/cpu1-windows.bash
source "$SOURCE_ROOT/tests/lib/cpu1-windows.bash"

scenario_known() {
	echo RingSize=1M >lookbackd.conf
	start_daemon --config "$PWD/lookbackd.conf" --set Source=intel_pt
	# Once before, so that the daemon has no code to copy inside the window.
	known-calls
	let_recorder_copy
	open_window
	rm -r /out/truth
	known-calls
	snapshot_by_signal machine
	mv "$OUT/machine/snapshot.lbk" "$OUT/machine.lbk"
	stop_daemon
	for trace in both user; do
		lookbackd "${DAEMON_ARGS[@]}" --set Source=intel_pt --set "Trace=$trace" --set RingSize=32M -- known-calls
		export_newest "$trace"
		mv "$OUT/$trace/snapshot.lbk" "$OUT/$trace.lbk"
	done
}
