# shellcheck shell=bash
# modules: none
# shellcheck source=../lib/crash-guest.bash
source "$SOURCE_ROOT/tests/lib/crash-guest.bash"

PATH=/out/release/programs:$PATH

scenario_daemon() {
	start_daemon --set Source=sampling --set SampleFrequency=499
	WAIT_INTERVAL=2 wait_until has_caught_up
	fill_rings
	snapshot_by_signal sampled
	stop_daemon

	start_tracing
	fill_rings
	snapshot_by_signal traced
	wait_until has_caught_up
	fill_rings
	echo c >/proc/sysrq-trigger
}

after_crash_daemon() {
	save_flattened
}
