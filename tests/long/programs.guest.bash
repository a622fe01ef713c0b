# shellcheck shell=bash

scenario_started_before() {
	start_workload taskset -c 1 library-user "$BUILD/tests/workloads/late-library.so"
	sed -n 's/-.*\[vdso\]$//p' "/proc/$WORKLOAD_PID/maps" >"$OUT/vdso"
	record_truth
	start_tracing
	leave_cpu1_quiet
	keep_truth
	snapshot_by_signal running
}

scenario_short_lived() {
	# A file that no earlier scenario has put in the cache.
	cp "$BUILD/tests/workloads/mixed-work" short-lived
	echo "$RANDOM" >>short-lived
	leave_cpu1_quiet
	start_tracing --set Trace=user --set RingSize=32M --set CPUs=1
	taskset -c 1 ./short-lived 1
	snapshot_by_signal first
	snapshot_by_signal later
}
