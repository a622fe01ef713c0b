# shellcheck shell=bash
# shellcheck source=../lib/kernel-changes.bash
source "$SOURCE_ROOT/tests/lib/kernel-changes.bash"
# shellcheck source=../lib/cpu1-windows.bash
source "$SOURCE_ROOT/tests/lib/cpu1-windows.bash"

scenario_patches() {
	echo RingSize=1M >lookbackd.conf
	# shellcheck disable=SC2034 # launch_daemon uses it
	DAEMON_WRAPPER=(env "LD_PRELOAD=$BUILD/tests/workloads/late-poke.so" "POKE_IF_EXISTS=$PWD/poke-now")
	start_daemon --config "$PWD/lookbackd.conf" --set Source=intel_pt --set Trace=kernel
	prepare_ftrace
	WAIT_INTERVAL=2 wait_until has_caught_up

	open_window
	change_static_key
	change_static_call
	change_ftrace
	change_kprobe
	change_optimised_kprobe
	close_window inside

	echo 1 >/proc/sys/kernel/sched_schedstats
	echo function >"$TRACING/current_tracer"
	open_window
	exercise_kernel
	# The preloaded library switches the statistics off as the daemon starts to read kernel text.
	: >poke-now
	close_window outside
	cp /proc/sys/kernel/sched_schedstats "$OUT/outside/schedstats"
	echo nop >"$TRACING/current_tracer"
	: >"$TRACING/set_ftrace_filter"
}
