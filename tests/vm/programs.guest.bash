# shellcheck shell=bash

scenario_started_before() {
	leave_cpu1_quiet
	start_workload taskset -c 1 library-user "$BUILD/tests/workloads/late-library.so"
	sed -n 's/-.*\[vdso\]$//p' "/proc/$WORKLOAD_PID/maps" >"$OUT/vdso"
	record_truth
	start_tracing
	keep_truth
	snapshot_by_signal running
}

scenario_short_lived() {
	leave_cpu1_quiet
	# A file that no earlier scenario has put in the cache.
	cp "$BUILD/tests/workloads/mixed-work" short-lived
	echo "$RANDOM" >>short-lived
	start_tracing --set Trace=user
	taskset -c 1 ./short-lived 1
	snapshot_by_signal first
	snapshot_by_signal later
}
