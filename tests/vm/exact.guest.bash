# shellcheck shell=bash

scenario_five_snapshots() {
	local n
	record_truth
	start_tracing
	start_workload bash -c 'echo ready; while :; do ls /etc >/dev/null; mixed-work 20; sleep 0.2; done'
	for n in 1 2 3 4 5; do
		((n < 5)) || keep_truth
		fill_rings
		snapshot_by_signal "$n"
	done
}

scenario_no_return_compression() {
	trace_mixed_work --set ReturnCompression=no
}

scenario_cycle_accurate() {
	trace_mixed_work --set CycleAccurate=yes
}

# Even an idle CPU writes timing packets here, so the ring has room for the time between the two.
scenario_two_triggers() {
	leave_cpu1_quiet
	record_truth
	start_tracing --set Trace=user --set RingSize=32M --set CPUs=1
	taskset -c 1 mixed-work 3000
	snapshot_by_signal first
	keep_truth
	snapshot_by_signal second
}
