# shellcheck shell=bash
# shellcheck source=../lib/kernel-changes.bash
source "$SOURCE_ROOT/tests/lib/kernel-changes.bash"

has_ring_size() {
	[[ $(lb status --json) =~ \"ring_size\":\ ?$(($1 << 20)) ]]
}

# begin_window MEBIBYTES: another size gives new, empty rings, so that the window and the truth start here.
begin_window() {
	echo "RingSize=$1M" >lookbackd.conf
	record_truth
	kill -HUP "$DAEMON_PID"
	wait_until has_ring_size "$1"
}

end_window() {
	mkdir "$OUT/$1" "$OUT/$1/window"
	mv /out/truth "$OUT/$1"
	lb snapshot -o "$OUT/$1/window/snapshot.lbk"
}

scenario_patches() {
	echo RingSize=1M >lookbackd.conf
	# shellcheck disable=SC2034 # launch_daemon uses it
	DAEMON_WRAPPER=(env "LD_PRELOAD=$BUILD/tests/workloads/late-poke.so" "POKE_IF_EXISTS=$PWD/poke-now")
	start_daemon --config "$PWD/lookbackd.conf" --set Source=intel_pt --set Trace=kernel
	prepare_ftrace
	WAIT_INTERVAL=2 wait_until has_caught_up

	begin_window 32
	change_static_key
	change_static_call
	change_ftrace
	change_kprobe
	change_optimised_kprobe
	end_window inside

	echo 1 >/proc/sys/kernel/sched_schedstats
	echo function >"$TRACING/current_tracer"
	begin_window 16
	exercise_kernel
	# The preloaded library switches the statistics off as the daemon starts to read kernel text.
	: >poke-now
	end_window outside
	cp /proc/sys/kernel/sched_schedstats "$OUT/outside/schedstats"
	echo nop >"$TRACING/current_tracer"
	: >"$TRACING/set_ftrace_filter"
}
