# shellcheck shell=bash

scenario_pairs() {
	insmod "$MODULES/pesterer.ko"
	start_tracing --set RingSize=16M --set CPUs=1 --set Trace=kernel
	leave_cpu1_quiet
	start_workload taskset -c 1 bash -c 'echo ready; while :; do :; done'
	echo 1 >/sys/module/pesterer/parameters/pester
	snapshot_by_signal pairs
	rmmod pesterer
}
